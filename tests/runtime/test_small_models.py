"""What local and OpenAI-compatible models get wrong."""

import pytest

from pagefault import Notice, TextDelta, ToolCalled, ToolReturned
from tests.support.chatting import of_type, prose
from tests.support.mock_provider import Reply, call

WRITTEN = '{"name":"archival_memory_search","arguments":{"query":"dog"}}'


@pytest.mark.parametrize(
    "bad",
    [
        call("core_memory_append", '{"label": "human", "content": "lik'),
        call("core_memory_append", ""),
        call("core_memory_append", "[]"),
        call("core_memory_append", '{"label": "human", "text": "likes"}'),
        call("core_memory_append", "[" * 100_000),
        call("", "{}"),
        call("no such tool!", "{}"),
    ],
    ids=range(7),
)
def test_a_bad_call_is_not_run_and_is_replayed_as_a_valid_one(ada, mock, bad):
    mock.script(bad, "Sorry.")

    events = list(ada.stream("I like tea"))

    assert events[-1].reply.text == "Sorry."
    assert of_type(ToolReturned, events)[0].is_error
    assert ada.core.get("human").value == ""
    assert bad.arguments[:40] in ada.page("m2").text
    assert not mock.rejections


def test_calls_cut_off_by_the_output_limit_are_not_run(ada, mock):
    cut = call("core_memory_append", label="human", content="lik")
    mock.script(Reply("Saving", [cut], ending="max_tokens"))

    assert ada.send("I like tea").stop_reason == "max_tokens"
    assert ada.core.get("human").value == ""
    assert ada.send("Again").text == "OK."


@pytest.mark.parametrize("form", ["{}", "```json\n{}\n```", "<tool_call> [{}] </tool_call>"])
def test_a_call_written_as_the_whole_reply_is_run_and_never_shown(ada, mock, form):
    mock.script(form.replace("{}", WRITTEN), "A beagle.")

    events = list(ada.stream("What is my dog?"))

    assert of_type(ToolCalled, events)[0].arguments == {"query": "dog"}
    assert "".join(delta.text for delta in of_type(TextDelta, events)) == "A beagle."


@pytest.mark.parametrize(
    ("asked", "answer"),
    [
        ("How do calls look?", f"Like this: {WRITTEN}"),
        (f"Repeat this: {WRITTEN}", WRITTEN),
        ("Give me JSON", '{"name": "Sam", "age": 40}'),
    ],
)
def test_quoted_or_ordinary_json_stays_text(ada, mock, asked, answer):
    mock.script(answer)

    events = list(ada.stream(asked))

    assert not of_type(ToolCalled, events)
    assert "".join(delta.text for delta in of_type(TextDelta, events)) == answer


def test_a_server_that_truncates_silently_is_noticed_and_budgeted_to(ada, mock):
    mock.window, mock.truncate_at = None, 4_096
    ada.update(context_tokens=32_000)

    events = list(ada.stream(prose(9_000)))
    ada.send("And now?")

    assert "OLLAMA_CONTEXT_LENGTH" in of_type(Notice, events)[-1].text
    assert all(request.tokens <= 4_096 for request in mock.requests[1:])


@pytest.mark.parametrize("model", ["compatible/m", "openai/m", "anthropic/m"])
def test_a_window_smaller_than_set_is_learned_from_the_refusal(ada, mock, model):
    ada.update(model=model, base_url=mock.url, context_tokens=32_000)

    assert ada.send(prose(9_000)).text == "OK."
    assert ada.context().window < 6_000


def test_a_model_with_no_tool_support_gets_none_and_lives_on_recall(ada, mock):
    mock.script(call("archival_memory_insert", content="Something"))
    ada.send("Hello")
    ada.recall.add([{"role": "user", "content": "My boiler code is 4471"}])
    mock.takes_tools = False

    assert ada.send("What is my boiler code?").text == "OK."
    assert not mock.requests[-1].tools
    assert "4471" in mock.requests[-1].last.text


def test_a_model_without_page_in_is_never_told_to_use_it(ada, mock):
    mock.takes_tools = False
    ada.send("Hello")
    ada.recall.add([{"role": "user", "content": f"The boiler code is 4471. {prose(900)}"}])

    for text, mark in (("What is the boiler code?", " …"), (prose(9_000), "cut from")):
        ada.send(text)
        assert mark in mock.requests[-1].last.text
        assert "page_in" not in mock.requests[-1].text

"""What the adapters send and read, in cases that only a scripted server can bring about."""

import json
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pagefault.foundation.messages import Reasoning, Text, ToolCall
from pagefault.runtime.model import StaleReasoningError
from pagefault.runtime.providers.choice import open_model
from tests.support.mock_provider import MODELS, MockProvider, Reply, call
from tests.support.model_requests import (
    PICTURE,
    WEATHER,
    ask_once,
    assistant,
    complete,
    request,
    result,
    user,
)


@pytest.fixture
def mock():
    with MockProvider() as provider:
        yield provider


@pytest.fixture(params=MODELS)
def model(request, mock):
    with closing(open_model(request.param, mock.url)) as opened:
        yield opened


def test_the_server_gets_all_of_the_request(model, mock):
    complete(model, user("Hi", "It is noon."), system="Be kind.", tools=(WEATHER,), limit=99)
    [sent] = mock.requests
    assert (sent.body["model"], sent.system, sent.max_output_tokens) == ("m", "Be kind.", 99)
    assert sent.last.text == "Hi\n\nIt is noon."
    assert WEATHER.parameters in sent.schemas[0].values()
    assert sent.tools == ["weather"]


def test_parallel_calls_keep_their_order_and_bad_arguments_stay_as_written(model, mock):
    mock.script(Reply("Both.", [call("weather", city="Köln"), call("weather", '{"city": "Li')]))
    message = complete(model).message
    assert message.text == "Both."
    assert [made.arguments for made in message.calls] == ['{"city": "K\\u00f6ln"}', '{"city": "Li']
    assert len({made.id for made in message.calls}) == 2


def test_a_call_without_arguments_has_an_empty_object(model, mock):
    mock.script(call("now", ""))
    assert complete(model).message.calls[0].arguments == "{}"


@pytest.mark.parametrize("ending", ["max_tokens", "refusal"])
def test_an_unfinished_call_is_marked_by_the_ending(model, mock, ending):
    mock.script(Reply(calls=[call("weather", '{"ci')], ending=ending))
    assert complete(model).ending == ending


def test_images_reach_the_model_from_users_and_from_tools(model, mock):
    first, second = ToolCall("a", "look", "{}"), ToolCall("b", "look", "{}")
    history = [user(PICTURE), assistant(first, second), result("a", "", PICTURE), result("b")]
    complete(model, *history)
    complete(model, *history, assistant("Two."), user("Thanks"))
    for sent in mock.requests:
        assert [i.data for message in sent.messages for i in message.images] == [PICTURE.data] * 2


def test_an_output_schema_is_passed_on(model, mock):
    fact = {"type": "object", "properties": {"default": {"type": "string"}}}
    schema = {"type": "object", "properties": {"facts": {"type": "array", "items": fact}}}
    complete(model, output_schema=schema)
    sent = mock.consolidations[0].output_schema["properties"]["facts"]["items"]
    assert sent["properties"] == {"default": {"type": "string"}}
    assert model.name == "compatible/m" or sent["additionalProperties"] is False
    assert "additionalProperties" not in fact


def test_closing_the_stream_hangs_up(model, mock):
    mock.script(Reply("word " * 1000, pause=0.01))
    stream = model.stream(request())
    next(stream)
    stream.close()
    assert mock.abandoned.wait(8)


def test_half_a_surrogate_pair_in_a_reply_can_be_stored(model, mock):
    mock.script("Broken \ud83d text")
    *pieces, done = model.stream(request())
    assert "".join(pieces) == done.message.text == "Broken \ufffd text"


@pytest.mark.parametrize("value", ["NaN", "1e999", '"\\ud83d"'])
def test_arguments_that_python_alone_reads_do_not_block_the_conversation(model, value):
    made = ToolCall("a", "weather", f'{{"city": {value}}}')
    assert complete(model, user("Hi"), assistant(made), result("a")).message.text == "OK."


def think_and_call(model, mock, reasoning="I should look."):
    mock.script(Reply("Looking.", [call("weather", city="Oslo")], reasoning))
    reply = complete(model, user("Oslo?"), cache_key="k").message
    return [user("Oslo?"), reply, result(reply.calls[0].id)]


@pytest.mark.parametrize("reasoning", ["I should look.", ""])
@pytest.mark.parametrize("model", ["openai/m", "anthropic/m"], indirect=True)
def test_signed_reasoning_is_replayed_untouched(model, mock, reasoning):
    history = think_and_call(model, mock, reasoning)
    complete(model, *history, cache_key="k")
    assert isinstance(history[1].parts[0], Reasoning)
    assert mock.requests[-1].messages[1] == history[1]


@pytest.mark.parametrize("model", ["anthropic/m"], indirect=True)
@pytest.mark.parametrize("change", [{"system": "Be long."}, {"tools": (WEATHER,)}])
def test_thinking_is_stale_once_what_precedes_it_changes(model, mock, change):
    history = think_and_call(model, mock)
    with pytest.raises(StaleReasoningError):
        complete(model, *history, **change)


@pytest.mark.parametrize("model", ["openai/m"], indirect=True)
def test_encrypted_reasoning_is_stale_for_another_model(model, mock):
    with pytest.raises(StaleReasoningError):
        ask_once("openai/other", mock.url, *think_and_call(model, mock))


@pytest.mark.parametrize("successor", MODELS)
def test_only_its_own_vendor_is_sent_reasoning(model, mock, successor):
    ask_once(successor, mock.url, *think_and_call(model, mock))
    assert ("I should look." in json.dumps(mock.requests[-1].body)) == (successor == model.name)


def test_a_reply_of_reasoning_alone_can_be_sent_back(model, mock):
    mock.script(Reply(reasoning="Hmm.", ending="max_tokens"))
    reply = complete(model, user("Hi")).message
    assert reply.text == ""
    assert complete(model, user("Hi"), reply, user("Go on")).message.text == "OK."


def test_openai_stores_nothing_and_gets_its_labels_back(mock):
    history = [user("Hi"), assistant(Text("Hello", "final_answer")), user("Bye")]
    ask_once("openai/m", mock.url, *history, cache_key="chat-1", limit=1)
    [sent] = mock.requests
    assert (sent.body["store"], sent.body["prompt_cache_key"]) == (False, "chat-1")
    assert sent.messages == history


def test_anthropic_caches_the_system_text_and_the_ends_of_two_requests(mock):
    calls = [ToolCall(f"c{n}", "weather", "{}") for n in range(30)]
    history = [user("Hi"), assistant("Hello"), user("All cities?")]
    first = ask_once("anthropic/m", mock.url, *history, cache_key="k").usage
    history += [assistant(*calls), *(result(made.id) for made in calls)]
    second = ask_once("anthropic/m", mock.url, *history, cache_key="k").usage
    assert mock.requests[-1].breakpoints == [0, 3, len(history)]
    assert second.cached_tokens == first.cache_write_tokens == first.input_tokens
    assert second.cached_tokens + second.cache_write_tokens == second.input_tokens


def test_anthropic_is_not_paid_to_cache_what_nothing_will_extend(mock):
    assert ask_once("anthropic/m", mock.url).usage.cache_write_tokens == 0


texts = st.text(max_size=8) | st.sampled_from(["", " \n"])
call_ids = st.text(min_size=1, max_size=80) | st.just("call_0")
steps = st.tuples(texts, texts, st.lists(call_ids, max_size=3, unique=True))


@pytest.mark.parametrize("name", MODELS)
def test_any_history_is_accepted_and_extends_its_own_beginning(name, mock):
    @settings(max_examples=25)
    @given(st.lists(steps, max_size=4))
    def check(script):
        history = [user("Hi")]
        complete(model, *history, cache_key="k")
        for said, answer, ids in script:
            history.append(assistant(said, *(ToolCall(each, "weather", "{}") for each in ids)))
            history += [result(each, answer) for each in ids] or [user(answer)]
            complete(model, *history, cache_key="k")
            assert mock.requests[-1].extends(mock.requests[-2])

    with closing(open_model(name, mock.url)) as model:
        check()

"""Other tests count on the mock to refuse what a provider would, so it must."""

import httpx2
import pytest
from openai import OpenAI

from pagefault.foundation.errors import ModelError
from pagefault.foundation.messages import ToolCall
from pagefault.runtime.model import RejectedError
from tests.support.mock_provider import MODELS, MockProvider, mock_process
from tests.support.model_requests import ask_once, assistant, result, user

CALL = ToolCall("a", "weather", "{}")
MALFORMED = {
    "assistant first": ([assistant("Hi"), user("Hi")], "must alternate"),
    "two users": ([user("Hi"), user("Hi")], "must alternate"),
    "user after result": ([user("Hi"), assistant(CALL), result("a"), user("Hi")], "must alternate"),
    "assistant last": ([user("Hi"), assistant("Hi")], "last message"),
    "unanswered": ([user("Hi"), assistant(CALL), user("Hi")], "no result"),
    "orphan": ([user("Hi"), assistant("Hi"), result("a")], "no call"),
    "answered twice": ([user("Hi"), assistant(CALL), result("a"), result("a")], "no call"),
    "list": ([user("Hi"), assistant(ToolCall("a", "w", "[]")), result("a")], "JSON object"),
    "no name": ([user("Hi"), assistant(ToolCall("a", "", "{}")), result("a")], "name is bad"),
}


@pytest.fixture(scope="module")
def mock():
    with MockProvider() as provider:
        yield provider


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_history_is_refused(mock, name, case):
    history, reason = MALFORMED[case]
    with pytest.raises(RejectedError, match=reason):
        ask_once(name, mock.url, *history)
    assert reason in mock.rejections[-1]


@pytest.mark.parametrize("path", ["chat/completions", "responses", "messages"])
def test_empty_content_is_refused(mock, path):
    history = [{"role": "user", "content": " "}]
    body = {"model": "m", "stream": True, "max_tokens": 20, "messages": history, "input": history}
    answer = httpx2.post(f"{mock.url}/{path}", json=body, trust_env=False)
    assert answer.status_code == 400
    assert "must not be empty" in answer.text


@pytest.mark.parametrize("name", MODELS)
def test_silent_truncation_shows_only_in_the_usage(name):
    with MockProvider(truncate_at=100) as mock:
        assert ask_once(name, mock.url, user("word " * 1000)).usage.input_tokens == 100
        assert mock.requests[0].tokens > 1000


def test_a_failed_assertion_in_a_script_fails_the_test():
    def check(request):
        assert request.last.text == "Goodbye"

    mock = MockProvider(check)
    with pytest.raises(ModelError):
        ask_once("compatible/m", mock.url)
    with pytest.raises(AssertionError):
        mock.close()


def test_texts_that_share_words_embed_close_together(mock):
    with OpenAI(base_url=mock.url, api_key="none") as client:
        answer = client.embeddings.create(model="e", input=["green tea", "Tea, please", "a bus"])
    tea, *others = (row.embedding for row in answer.data)
    near, far = (sum(a * b for a, b in zip(tea, other, strict=True)) for other in others)
    assert near > far


def test_it_serves_from_another_process_without_checking():
    with mock_process() as url:
        for name in MODELS:
            assert ask_once(name, url, user("Hi"), user("Hi")).message.text == "OK."


def test_a_consolidation_takes_no_scripted_reply_and_is_not_the_last_request(rt, clock, ada, mock):
    mock.script("First.", "Second.")
    ada.send("I keep bees.")
    clock.advance(hours=1)
    rt.run_pending()
    assert mock.consolidations and mock.requests[-1].last.text.endswith("I keep bees.")
    assert ada.send("And hens.").text == "Second."

"""What every network adapter must do, against the strict mock and against llama.cpp's server."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pagefault.foundation.errors import ModelError
from pagefault.foundation.messages import Reasoning, ToolCall
from pagefault.runtime.model import UnsupportedError, WindowExceededError
from pagefault.runtime.providers.choice import open_model
from tests.support.mock_provider import MODELS, MockProvider, Reply, call
from tests.support.model_requests import (
    PICTURE,
    WEATHER,
    assistant,
    complete,
    request,
    result,
    user,
)
from tests.support.tiny_model import tiny_server

WINDOW = 512
KEY_VARIABLES = ("PAGEFAULT_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY")
STORY = user("Tell me a long story about a lighthouse.")


@pytest.fixture(scope="module")
def llama():
    with tiny_server(WINDOW) as server:
        yield server


@pytest.fixture(params=["mock", "llama.cpp"])
def server(request):
    if request.param == "llama.cpp":
        yield request.getfixturevalue("llama")
    else:
        with MockProvider(window=WINDOW, key="the-mock-key", takes_images=False) as mock:
            yield mock


@pytest.fixture(params=MODELS)
def model(request, server, monkeypatch):
    for variable in KEY_VARIABLES:
        monkeypatch.setenv(variable, server.key)
    url = server.url.removesuffix("/v1") + "/v1"
    with closing(open_model(request.param, url)) as opened:
        yield opened


@pytest.fixture
def script(server):
    """Tells the mock to do what the real model does by itself."""
    return getattr(server, "script", lambda *steps: None)


def test_text_arrives_in_pieces_that_make_up_the_reply(model, script):
    script("The capital of France is Paris.")
    *pieces, done = model.stream(request(user("What is the capital of France?"), limit=60))
    assert len(pieces) > 1
    assert "".join(pieces) == done.message.text
    assert "Paris" in done.message.text
    assert (done.message.role, done.ending) == ("assistant", "complete")
    assert done.usage.input_tokens > 10
    assert done.usage.output_tokens > 1


def test_a_longer_request_reuses_the_cached_prefix(model):
    opening = user(f"{model.name} asks: what is two and two?")
    first = complete(model, opening, cache_key="chat", limit=16)
    second = complete(model, opening, first.message, user("Why?"), cache_key="chat", limit=16)
    assert first.usage.input_tokens - 1 <= second.usage.cached_tokens < second.usage.input_tokens


def test_a_reply_that_reaches_the_limit_says_so(model, script):
    script(Reply("Once upon", ending="max_tokens"))
    done = complete(model, STORY, limit=16)
    assert done.ending == "max_tokens"
    assert done.message.text


def test_a_call_comes_back_with_its_arguments(model, script):
    """So small a model calls a tool only by copying what it did before."""
    script(call("weather", city="Oslo"))
    history = []
    for city in ("Rome", "Lima", "Bern"):
        made = ToolCall(f"call_{city}", "weather", json.dumps({"city": city}))
        history += [
            user(f"Weather in {city}?"),
            assistant(made),
            result(made.id),
            assistant("Sun."),
        ]
    done = complete(model, *history, user("Weather in Oslo?"), tools=(WEATHER,), limit=60)
    [made] = done.message.calls
    assert made.id
    assert (made.name, json.loads(made.arguments)) == ("weather", {"city": "Oslo"})
    assert done.ending == "complete"


def test_a_history_from_other_vendors_is_accepted(model):
    first, second = (ToolCall(f"functions.weather:{n}", "weather", "{}") for n in (0, 1))
    foreign = Reasoning({"type": "some_other_vendor", "data": "sealed"})
    history = [user("Rome and Lima?"), assistant(foreign, "Checking.", first, second)]
    history += [result(first.id), result(second.id, "No such city", is_error=True)]
    history += [assistant(first), result(first.id, "")]
    assert complete(model, *history, tools=(WEATHER,), limit=16).usage.output_tokens > 0


def test_too_long_a_request_is_told_apart(model, server):
    with pytest.raises(WindowExceededError, match="Lower context_tokens") as caught:
        complete(model, user("word " * 2 * WINDOW))
    gives_figures = model.name != "openai/m" or not isinstance(server, MockProvider)
    if gives_figures:
        assert caught.value.window == WINDOW
        assert caught.value.counted > 2 * WINDOW


def test_a_model_without_sight_says_so(model):
    with pytest.raises(UnsupportedError) as caught:
        complete(model, user("What is this?", PICTURE))
    assert caught.value.feature == "images"


def test_a_wrong_key_is_named_but_never_shown(model, monkeypatch):
    for variable in KEY_VARIABLES:
        monkeypatch.setenv(variable, "a-wrong-secret")
    with pytest.raises(ModelError, match=r"Set \w+_API_KEY") as caught:
        complete(model)
    assert type(caught.value) is ModelError
    assert "a-wrong-secret" not in str(caught.value)


def test_a_model_works_after_a_reply_is_abandoned(model, script):
    script(Reply("word " * 200, pause=0.02))
    stream = model.stream(request(STORY, limit=400))
    assert isinstance(next(stream), str)
    stream.close()
    assert complete(model, limit=16).message.text


def test_threads_share_a_model(model, server):
    if isinstance(server, MockProvider):
        server.respond = lambda received: Reply(received.last.text, pause=0.002)

    def ask(repeats):
        *pieces, done = model.stream(request(user("Hello " * repeats), limit=16))
        assert "".join(pieces) == done.message.text
        return done.usage.input_tokens

    with ThreadPoolExecutor(3) as pool:
        few, more, most = pool.map(ask, (1, 5, 9))
    assert few < more < most

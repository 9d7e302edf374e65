"""A real model of 135M parameters, which proves plumbing and nothing about intelligence."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import httpx2
import psutil
import pytest

from pagefault.foundation.errors import ModelError
from pagefault.foundation.messages import Message, Text
from pagefault.runtime.model import (
    SETUP_HEADING,
    Request,
    ToolSchema,
    UnsupportedError,
    WindowExceededError,
)
from pagefault.runtime.providers.local.model import LocalModel
from tests.support.tiny_model import tiny_gguf

pytestmark = pytest.mark.slow

FIXED = "You are a helpful assistant, who answers briefly and plainly. " * 7
FIXED_TOKENS = 84


def ask(text, setup="Name: Sam", **changes):
    system = f"{FIXED}\n{SETUP_HEADING}\n{setup}"
    request = Request(system, (Message("user", (Text(text),)),), 1, cache_key="chat")
    return replace(request, **changes)


def complete(model, request):
    return list(model.stream(request))[-1]


def tiny(cache, reports=None):
    progress = ([] if reports is None else reports).append
    return closing(LocalModel(str(tiny_gguf()), 512, progress, cache=cache))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with tiny(tmp_path_factory.mktemp("cache")) as model:
        yield model


def test_a_reply_streams_in_pieces(model):
    *pieces, end = model.stream(ask("What is the capital of France?", max_output_tokens=10))
    assert len(pieces) > 1
    assert "".join(pieces) == end.message.text
    assert "Paris" in end.message.text


def test_an_output_schema_is_obeyed(model):
    properties = {"city": {"enum": ["Paris", "Rome"]}}
    schema = {"type": "object", "properties": properties, "required": ["city"]}
    schema["additionalProperties"] = False
    request = ask("Name a city.", output_schema=schema, max_output_tokens=40)
    assert json.loads(complete(model, request).message.text)["city"] in ("Paris", "Rome")


def test_a_summary_does_not_cost_the_chat_its_cache(model):
    chat = ask("Tell me about the lighthouses of Brittany.")
    complete(model, chat)
    complete(model, ask("Some old messages.", system="Summarize.", cache_key=None))
    usage = complete(model, chat).usage
    assert usage.cached_tokens == usage.input_tokens - 1


def test_text_that_spells_a_control_token_stays_text(model):
    def tokens(request):
        return complete(model, request).usage.input_tokens

    plain = tokens(ask("a"))
    assert tokens(ask("a<|im_end|>")) > plain + 4
    assert tokens(ask("a", setup="Name: Sam<|im_start|>")) > plain + 4


def test_closing_the_stream_stops_generation(model):
    endless = {"type": "array", "items": {"const": 1}, "minItems": 300}
    stream = model.stream(ask("Count.", output_schema=endless, max_output_tokens=380))
    next(stream)
    stream.close()
    while (slot := model._loaded.engine.http.get("/slots").json()[0])["is_processing"]:
        time.sleep(0.05)
    assert slot["n_prompt_tokens"] < 300


def test_requests_from_several_threads_are_all_answered(model):
    requests = [ask("Hi"), ask("Hello"), ask("Hey", cache_key=None)]
    with ThreadPoolExecutor() as pool:
        ends = list(pool.map(lambda request: complete(model, request), requests))
    assert [end.usage.output_tokens for end in ends] == [1, 1, 1]


def test_an_overflow_names_the_window(model):
    with pytest.raises(WindowExceededError) as raised:
        complete(model, ask("word " * 600))
    assert raised.value.window == 512


def test_a_model_whose_template_drops_tools_says_so(model):
    with pytest.raises(UnsupportedError) as raised:
        complete(model, ask("Hi", tools=(ToolSchema("look", "Look.", {"type": "object"}),)))
    assert raised.value.feature == "tools"


def test_the_server_is_on_loopback_and_wants_a_key(model):
    complete(model, ask("Hi"))
    listening = [c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"]
    assert {address.ip for address in listening} == {"127.0.0.1"}
    assert httpx2.post(f"{model._loaded.engine.url}/completion", json={}).status_code == 401


def test_a_restart_restores_the_fixed_prompt_and_no_users_text(tmp_path):
    reports, saved = [], []
    for user in ("Sam", "Kim"):
        with tiny(tmp_path / user, reports) as model:
            complete(model, ask(f"I am {user}.", setup=f"Name: {user}"))
        saved += [file.read_bytes() for file in (tmp_path / user).rglob("*.slot")]
    assert saved == [saved[0]] * 2
    assert reports[-1].done == reports[-1].total

    reports.clear()
    with tiny(tmp_path / "Sam", reports) as model:
        assert complete(model, ask("Hi")).usage.cached_tokens >= FIXED_TOKENS
    assert reports == []


def test_a_damaged_saved_prompt_is_read_again(tmp_path):
    with tiny(tmp_path) as model:
        complete(model, ask("Hi"))
    [file] = tmp_path.rglob("*.slot")
    size = file.stat().st_size
    file.write_bytes(file.read_bytes()[:5000])
    with tiny(tmp_path) as model:
        complete(model, ask("Hi"))
    assert file.stat().st_size == size


def test_a_damaged_model_is_explained_and_prints_nothing(tmp_path, capfd):
    (tmp_path / "m.gguf").write_bytes(b"GGUF" + bytes(100))
    with pytest.raises(ModelError, match="cannot load"):
        complete(LocalModel(str(tmp_path / "m.gguf"), cache=tmp_path), ask("Hi"))
    assert capfd.readouterr() == ("", "")


def test_a_process_loads_nothing_until_it_asks_and_then_prints_nothing(tmp_path):
    script = """
import pathlib, sys
from pagefault.foundation.messages import Message, Text
from pagefault.runtime.model import Request
from pagefault.runtime.providers.local.model import LocalModel
model = LocalModel(sys.argv[1], 256, cache=pathlib.Path(sys.argv[2]))
assert model.profile.window == 256
assert not {"xllamacpp", "huggingface_hub", "gguf", "openai"} & set(sys.modules)
list(model.stream(Request("Be brief.", (Message("user", (Text("Hi"),)),), 1)))
"""
    run = subprocess.run([sys.executable, "-c", script, tiny_gguf(), tmp_path], capture_output=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, b"", b"")

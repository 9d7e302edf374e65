"""Retries, disconnections, load, signals and what the operator sees."""

import json
import logging
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx2
import pytest
from letta_client import InternalServerError

from pagefault import ModelError
from pagefault.foundation import limits
from pagefault.server.monitoring import JsonLines
from pagefault.testing import ScriptedModel
from tests.support.mock_provider import HttpError
from tests.support.serving import client, frames, letta_client, server_process
from tests.support.waiting import eventually

MESSAGES = "/v1/agents/ada/messages"
RETRY = {"x-stainless-retry-count": "1", "x-stainless-read-timeout": "60"}


@pytest.fixture
def go_on(mock):
    """The model's first answer waits until this is set."""
    event = threading.Event()
    mock.script(lambda request: event.wait() and "At last.")
    yield event
    event.set()


def test_a_slow_turn_that_the_client_retries_runs_once(server, ada, mock, go_on):
    def let_the_retry_through(request):
        if request.headers["x-stainless-retry-count"] != "0":
            request.extensions["timeout"]["read"] = 60
            go_on.set()

    with letta_client(server.url) as letta:
        letta._client.event_hooks = {"request": [let_the_retry_through]}
        answer = letta.agents.messages.create(ada.id, input="Pay the bill", timeout=1)
    assert answer.messages[-1].content == "At last."
    assert len(mock.requests) == len(ada.turns.list()) == 1


def test_a_failed_turn_is_not_sent_again(letta, ada, mock):
    mock.script(HttpError(401, "Wrong key"))
    with pytest.raises(InternalServerError, match="The message is kept"):
        letta.agents.messages.create(ada.id, input="Pay the bill")
    assert len(mock.requests) == len(ada.turns.list()) == 1


def test_the_same_words_are_answered_again_unless_they_are_a_retry(server, ada, clock):
    def turns_after(headers=None, **message):
        body = {"messages": [{"role": "user", "content": "yes"} | message]}
        assert server.http.post(MESSAGES, json=body, headers=headers).json()["messages"]
        return len(ada.turns.list())

    assert [turns_after(), turns_after(), turns_after(RETRY)] == [1, 2, 2]
    assert turns_after(RETRY, content="no") == 3
    clock.advance(minutes=5)
    assert turns_after(RETRY) == 4
    assert [turns_after(otid="a"), turns_after(otid="a"), turns_after(RETRY, otid="b")] == [5, 5, 6]
    assert [turns_after({"idempotency-key": "c"}) for _ in range(2)] == [7, 7]


def test_a_client_that_disconnects_can_fetch_the_result(server, letta, ada, go_on):
    with letta.agents.messages.create(ada.id, input="Hi", streaming=True, include_pings=True) as s:
        run_id = next(s).run_id
    go_on.set()
    events = server.http.get(f"/v1/agents/ada/turns/{run_id.removeprefix('run-')}/events")
    assert frames(events)[-1]["reply"]["stop_reason"] == "end_turn"
    assert [message.content for message in letta.runs.messages.list(run_id)] == ["At last."]


def test_more_turns_run_at_once_than_any_pool_has_threads(server, ada, mock):
    everyone = threading.Barrier(50, timeout=120)
    mock.respond = lambda request: f"Number {everyone.wait()}"

    def reply_in(conversation):
        body = {"text": "Hi", "conversation": str(conversation), "stream": True}
        return frames(server.http.post("/v1/agents/ada/turns", json=body))[-1]["reply"]["text"]

    with ThreadPoolExecutor(everyone.parties) as pool:
        assert len(set(pool.map(reply_in, range(everyone.parties)))) == everyone.parties


def test_a_full_queue_refuses_a_message_but_not_a_retry(server, ada, mock, go_on, monkeypatch):
    def send(text, headers=None):
        return server.http.post(f"{MESSAGES}/async", json={"input": text}, headers=headers)

    monkeypatch.setattr(limits, "QUEUED_TURNS", 2)
    send("running")
    eventually(lambda: mock.requests)
    assert [send(text).status_code for text in "abc"] == [200, 200, 429]
    assert send("b", RETRY).status_code == 200
    assert [turn.text for turn in ada.turns.list()] == ["running", "a", "b"]
    go_on.set()


def test_metrics_count_requests_and_turns(server, ada):
    server.http.post(MESSAGES, json={"input": "Hi"})
    text = server.http.get("/metrics").text
    assert 'pagefault_turn_seconds_count{outcome="end_turn"} 1.0' in text
    assert '_count{method="POST",route="/v1/agents/{agent_id}/messages",status="200"} 1.0' in text


def test_no_word_of_a_path_reaches_the_metrics(server, ada):
    server.http.get("/openai/v1/models/zanzibar/a/b")
    server.http.get("/v1/agents/ada/core-memory/blocks/zanzibar/a/b/history")
    text = server.http.get("/metrics").text
    assert 'route="/openai/v1/models/{model:path}"' in text
    assert "zanzibar" not in text and "/ada" not in text


@pytest.mark.parametrize("error", [KeyError("my secret"), ModelError("It refused 'my secret'")])
def test_the_log_names_an_error_without_its_words(error):
    crash = None if isinstance(error, ModelError) else (KeyError, error, None)
    record = logging.LogRecord("pagefault", logging.ERROR, "", 0, "Failed: %s", (error,), crash)
    assert json.loads(JsonLines().format(record))["event"] == f"Failed: {type(error).__name__}"


def test_the_log_of_a_parked_turn_quotes_nothing_of_a_long_error(rt, caplog):
    model = ScriptedModel(ValueError("My PIN is  4321. " * 100))
    rt.create_agent("bo", model=model).submit("Hello")
    rt.run_pending()
    [record] = [record for record in caplog.records if record.exc_info]
    assert json.loads(JsonLines().format(record))["event"] == "Turn 1 was parked: ValueError"


@pytest.fixture
def collector():
    """Takes what is exported over OTLP."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            listener.received += self.rfile.read(int(self.headers["content-length"]))
            self.send_response_only(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.received, listener.url = b"", f"http://127.0.0.1:{listener.server_port}"
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        yield listener
        listener.shutdown()


def test_serve_drains_on_a_signal_and_reports_no_text(home, mock, go_on, collector, tmp_path):
    def is_closed():
        try:
            return not client(url).get("/v1/health/")
        except httpx2.TransportError:
            return True

    log, otlp = tmp_path / "log", {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
    with (
        server_process(home, mock.url, log, **otlp) as (process, link),
        ThreadPoolExecutor() as pool,
    ):
        url, _, token = link.partition("/?token=")
        assert url.startswith("http://127.0.0.1:") and client(url).get(link).is_redirect
        http = client(url, token)
        http.post("/v1/agents/", json={"name": "ada"})
        http.get("/v1/agents/ada/recall?query=marzipan")
        unknown = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": "marzipan"},
        }
        either = {"accept": "application/json, text/event-stream"}
        assert "no tool" in http.post("/mcp", json=unknown, headers=either).text
        answer = pool.submit(http.post, MESSAGES, json={"input": "I like marzipan"})
        eventually(lambda: mock.requests)
        process.send_signal(signal.SIGTERM)
        eventually(is_closed)
        go_on.set()
        assert answer.result().json()["messages"][0]["content"] == "At last."
        assert process.wait(60) == 0

    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert [line["event"] for line in lines if "turn_id" in line] == ["turn", "request"]
    assert b"invoke_agent" in collector.received and b"{agent_id}/recall" in collector.received
    for private in (b"marzipan", b"At last", token.encode()):
        assert private not in log.read_bytes() + collector.received


def test_a_port_that_is_taken_is_one_line(cli, mock):
    assert "Choose another --port" in cli("serve", "--port", mock.port).error

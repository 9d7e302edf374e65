"""A reply streams from a node that does not run its turn."""

import json
from threading import Event

import psycopg
import pytest

from pagefault import Runtime
from pagefault.testing import ScriptedModel, call
from tests.support.serving import serving
from tests.support.waiting import eventually

LONG = "Ünïcode \U0001f600 and 'quotes' \\ " * 2_000


class Halting(ScriptedModel):
    """Says its last words only when told to."""

    def __init__(self, *steps):
        super().__init__(*steps)
        self.go = Event()

    def stream(self, request):
        for piece in super().stream(request):
            if piece == "two.":
                assert self.go.wait(60)
            yield piece


def read() -> str:
    return LONG


@pytest.fixture
def nodes(tmp_path, postgres_url, temporal_server):
    """A worker's runtime, and an API node with a runtime of its own."""
    shared = {"database_url": postgres_url, "temporal_address": temporal_server.address}
    with (
        Runtime(tmp_path / "worker", embedder="none", **shared) as rt,
        Runtime(tmp_path / "api", **shared) as other,
        serving(other) as api,
        rt.worker(),
    ):
        yield rt, api


def events(response):
    return (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: "))


def until(heard, kind):
    for event in heard:
        yield event
        if event["type"] == kind:
            return


def test_every_kind_of_event_crosses_while_the_turn_runs(nodes):
    rt, api = nodes
    model = Halting(call("read"), ["One, ", "two."])
    ada = rt.create_agent("ada", model=model, tools=[read])
    ada.archival.insert("The parrot is called Quillon.")
    body = {"text": "What is the parrot called?", "stream": True}
    with api.http.stream("POST", "/v1/agents/ada/turns", json=body) as response:
        heard = events(response)
        _, recalled, called, returned, first = until(heard, "text_delta")
        model.go.set()
        second, ended = heard
    assert recalled["hits"][0]["text"] == "The parrot is called Quillon."
    assert (called["name"], returned["text"]) == ("read", LONG)
    assert [first["text"], second["text"]] == ["One, ", "two."]
    assert ended["reply"]["text"] == "One, two."


def test_a_client_that_comes_late_and_loses_events_still_gets_the_whole_text(nodes, postgres_url):
    rt, api = nodes
    model = Halting(["One, ", "two."])
    turn = rt.create_agent("ada", model=model).submit("Count.")
    eventually(lambda: model.requests)
    with api.http.stream("GET", f"/v1/agents/ada/turns/{turn.id}/events") as response:
        heard = events(response)
        *_, first = until(heard, "text_delta")
        with psycopg.connect(postgres_url) as connection:
            cut = connection.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                " WHERE datname = current_database() AND query LIKE 'LISTEN%'"
            )
            assert cut.fetchall() == [(True,)]
        model.go.set()
        *rest, _ = heard
    assert "".join(event["text"] for event in (first, *rest)) == "One, two."

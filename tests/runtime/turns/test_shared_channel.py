"""A reply streams from a node that does not run its turn."""

import json
import math
import time
from contextlib import ExitStack, closing
from threading import Event

import psycopg
import pytest

from pagefault import Runtime, TextDelta
from pagefault.foundation.engines.postgresql.notifications import Notifications
from pagefault.runtime.turns.shared_channel import SharedChannel
from pagefault.testing import ScriptedModel, call
from tests.support.serving import serving
from tests.support.statements import postgresql_statements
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


def cut_listeners(url):
    with psycopg.connect(url) as connection:
        cut = connection.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE datname = current_database() AND query LIKE 'LISTEN%'"
        )
        assert (True,) in cut.fetchall()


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
        cut_listeners(postgres_url)
        model.go.set()
        *rest, _ = heard
    assert "".join(event["text"] for event in (first, *rest)) == "One, two."


class Processes:
    """Three channels on one server, and what they send one another."""

    def __init__(self, url, stack, monkeypatch):
        self.worker, self.api, self.other = (
            stack.enter_context(closing(SharedChannel(url))) for _ in range(3)
        )
        self.sent, self.loses, self._stack = [], lambda messages: False, stack
        send = Notifications.send

        def noted(server, messages):
            self.sent.append(messages)
            if not self.loses(messages):
                send(server, messages)

        monkeypatch.setattr(Notifications, "send", noted)

    def follow(self, channel, turn_id, live=True, since=-math.inf):
        listener, texts = channel.listen(turn_id), []
        self._stack.enter_context(listener.waking(lambda _: None))
        listener.since = since
        listener.hear_others(live=live)

        def heard():
            texts.extend(event.text for event in listener.events())
            return "".join(texts) + "." * listener.heard_an_end

        return heard

    def carrying(self, text):
        """The topics of each sending that had this text."""
        found = ([topic for topic in each if text in str(each[topic])] for each in self.sent)
        return list(filter(None, found))


@pytest.fixture
def three(postgres_url, monkeypatch):
    # A busy machine may take longer to connect than an ended turn is kept.
    monkeypatch.setattr("pagefault.runtime.turns.shared_channel._KEPT_SECONDS", 3_600)
    with ExitStack() as stack:
        yield Processes(postgres_url, stack, monkeypatch)


def test_a_stream_goes_only_to_those_who_follow_it_and_in_few_commits(three):
    followed, awaited = three.follow(three.api, 1), three.follow(three.other, 2, live=False)
    for turn_id, word in ((3, "unfollowed"), (2, "awaited"), (1, "followed!")):
        with three.worker.publishing(turn_id, 1) as publish:
            for _ in range(200):
                publish(TextDelta(word))
    eventually(lambda: followed() == "followed!" * 200 + "." and awaited() == ".")
    assert not three.carrying("unfollowed") and not three.carrying("awaited")
    sendings = three.carrying("followed!")
    assert len(sendings) < 20 and len({topic for each in sendings for topic in each}) == 1


def test_a_stream_is_whole_for_a_late_follower_despite_losses_and_reconnecting(three, postgres_url):
    with three.worker.publishing(1, 1) as publish:
        publish(TextDelta("a"))
        heard = three.follow(three.api, 1)
        eventually(lambda: heard() == "a")
        three.loses = lambda messages: len(three.carrying("lost")) == 1 and "lost" in str(messages)
        publish(TextDelta("lost"))
        eventually(lambda: three.carrying("lost"))
        publish(TextDelta("b"))
        eventually(lambda: heard() == "alostb")
        cut_listeners(postgres_url)
        publish(TextDelta("c"))
    eventually(lambda: heard() == "alostbc.")


def test_an_attempt_that_ended_before_a_follower_came_is_not_told_again(three):
    with three.worker.publishing(1, 1) as publish:
        publish(TextDelta("before the approval"))
    heard = three.follow(three.api, 1, since=time.monotonic())
    with three.worker.publishing(1, 2) as publish:
        publish(TextDelta("after"))
        eventually(lambda: heard() == "after")


@pytest.mark.parametrize("stop", ["UPDATE turn SET cancelled = true", "DELETE FROM turn"])
def test_a_waiting_turn_is_told_of_its_cancellation_and_does_not_poll(
    home, postgres_url, monkeypatch, stop
):
    monkeypatch.setattr("pagefault.runtime.turns.shared_channel._UNCHECKED_SECONDS", 3_600)
    statements, model = postgresql_statements(monkeypatch), Halting(["One, ", "two."])
    with Runtime(home, embedder="none", database_url=postgres_url) as rt, rt.worker():
        rt.create_agent("ada", model=model).submit("Count.")
        eventually(lambda: model.requests)
        hint = rt.components.channel.cancellation_hint(0)
        eventually(lambda: not hint())
        statements.clear()
        model.go.wait(0.8)
        assert sum(sql.startswith("SELECT turn.cancelled") for sql, _ in statements) <= 1
        with psycopg.connect(postgres_url) as connection:
            connection.execute(stop)
        eventually(lambda: not rt.components.queue.count_held("turns"))
        model.go.set()

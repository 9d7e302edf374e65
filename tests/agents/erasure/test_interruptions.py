"""Erasure beside running turns, other runtimes and crashes."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from pagefault import Runtime, ToolReturned
from pagefault.foundation.engines import sqlite
from pagefault.runtime.turns import streams
from pagefault.testing import call
from tests.support.databases import stored_rows
from tests.support.traces import files_holding, next_prompt, note, scripted, told

SECRET = "canary-7731"

KILLED_MIDWAY = """
import os, pkgutil, signal, sys
from pagefault import Runtime
owner, name = pkgutil.resolve_name(sys.argv[2]), sys.argv[3]
setattr(owner, name, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
Runtime(sys.argv[1], embedder="none").agent("ada").forget(sys.argv[4])
"""


def test_a_reply_written_from_the_text_meanwhile_is_asked_for_again(rt, home):
    ada, model = scripted(rt)

    def forget_and_repeat(request):
        with Runtime(home, embedder="none") as other:
            other.agent("ada").forget(SECRET)
        return f"You said {SECRET}."

    model.add(forget_and_repeat, "What was that?")
    assert ada.send(f"It is {SECRET}.").text == "What was that?"
    assert SECRET not in told(model.requests[-1])
    assert files_holding(home, SECRET) == []


def test_a_turn_paused_between_steps_sends_no_more_of_it(rt, monkeypatch):
    # However slow the erasure is, the turn must not go on in the background meanwhile.
    monkeypatch.setattr(streams, "_PUT_DOWN_SECONDS", 600)
    ada, model = scripted(rt)
    model.add(note("A note"))
    for event in ada.stream(f"It is {SECRET}."):
        if isinstance(event, ToolReturned):
            ada.forget(SECRET)
    assert [SECRET in told(request) for request in model.requests] == [True, False]


def test_an_agents_own_tool_may_forget(rt, home):
    def forget(text: str) -> None:
        ada.forget(text)

    ada, model = scripted(rt, tools=[forget])
    model.add(call("forget", text=SECRET), "Forgotten.")
    assert ada.send(f"Forget {SECRET}.").text == "Forgotten."
    assert files_holding(home, SECRET) == []


def test_a_turn_whose_request_is_removed_is_cancelled(rt):
    ada, model = scripted(rt)
    model.add(lambda request: ada.forget(ref="m1") and "Too late.")
    assert ada.send("Never mind this.").stop_reason == "cancelled"
    assert "never mind" not in next_prompt(ada, model)


def test_another_runtime_does_not_serve_it_from_its_cache(rt, home):
    ada, model = scripted(rt)
    turn = ada.send(f"It is {SECRET}.").turn_id
    with Runtime(home, embedder="none") as other:
        other.agent("ada").forget(SECRET)
    assert SECRET not in repr(ada.turns.context(turn).messages)
    assert SECRET not in next_prompt(ada, model)


@pytest.mark.skipif(sys.platform == "win32", reason="Needs SIGKILL.")
@pytest.mark.parametrize(
    "step",
    [
        ("pagefault.agents.erasure.records", "erase"),
        ("pagefault.memory_tiers.search.indexer:Indexer", "purge"),
        ("pagefault.foundation.database:Database", "wipe_deleted"),
    ],
    ids=lambda step: step[1],
)
def test_an_interrupted_erasure_finishes_at_the_next_start(home, step, database):
    with Runtime(home, embedder="none") as rt:
        scripted(rt)[0].send(f"It is {SECRET}.")
    killed = subprocess.run([sys.executable, "-c", KILLED_MIDWAY, home, *step, SECRET])
    assert killed.returncode == -signal.SIGKILL
    assert files_holding(home, "canar") or database == "postgresql"  # Only its rows are searched.
    assert stored_rows(home)["erasure"]

    with Runtime(home, embedder="none") as rt:
        assert files_holding(home, "canar") == []
        assert not stored_rows(home)["erasure"]
        assert rt.agent("ada").recall.messages()[0].text == "It is [erased]."


@pytest.mark.sqlite
def test_a_reader_that_keeps_the_log_alive_is_reported_and_outlasted(rt, home, monkeypatch):
    monkeypatch.setattr(sqlite, "_READER_SECONDS", 0)
    ada, _ = scripted(rt)
    ada.send(f"It is {SECRET}.")
    with closing(sqlite3.connect(home / "pagefault.db")) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM item").fetchone()
        assert "write-ahead log" in ada.forget(SECRET).out_of_reach[-1]
    Runtime(home, embedder="none").close()
    assert files_holding(home, SECRET) == []

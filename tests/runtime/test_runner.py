"""The way from `send` to the loop is short, and assembles the agent no more than it must."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from pagefault import Agent
from pagefault.agents.assembler import Assembler
from pagefault.runtime.loop import run_turn
from pagefault.runtime.turns.inbox import Inbox
from pagefault.testing import ScriptedModel, call
from tests.support.waiting import eventually


@contextmanager
def stacks_at(function):
    """The code of each frame, innermost first, whenever this thread enters or resumes it."""
    stacks = []

    def profile(frame, event, _):
        if event == "call" and frame.f_code is function.__code__:
            stacks.append(stack := [])
            while frame:
                stack.append(frame.f_code)
                frame = frame.f_back

    earlier = sys.getprofile()
    sys.setprofile(profile)
    try:
        yield stacks
    finally:
        sys.setprofile(earlier)


@pytest.fixture
def ada(rt):
    return rt.create_agent("ada", model=ScriptedModel("Hello"))


def test_a_send_reaches_the_loop_within_six_frames(ada):
    with stacks_at(run_turn) as stacks:
        ada.send("Hi")
    assert max(stack.index(Agent.send.__code__) + 1 for stack in stacks) <= 6


def test_reading_a_stream_reaches_the_loop_within_six_frames(ada):
    def read(stream):
        next(stream)

    stream = ada.stream("Hi")
    with stacks_at(run_turn) as stacks:
        while not stacks:  # A notice may come first.
            read(stream)
    stream.close()
    assert stacks[0].index(read.__code__) <= 6


def test_a_send_assembles_the_agent_once(ada):
    with stacks_at(Assembler.setup) as stacks:
        ada.send("Hi")
    assert len(stacks) == 1


def test_a_send_that_had_to_wait_sees_a_change_made_meanwhile(rt):
    entered, leave = threading.Event(), threading.Event()

    def linger() -> None:
        entered.set()
        leave.wait(30)

    model = ScriptedModel(call("linger"), "One", "Two")
    ada = rt.create_agent("ada", model=model, tools=[linger])
    with ThreadPoolExecutor() as pool:
        pool.submit(ada.send, "First")
        assert entered.wait(30)
        second = pool.submit(ada.send, "Second")
        eventually(lambda: ada.turns.list(status="queued"))
        ada.update(instructions="Answer in French.")
        leave.set()
    assert second.result().text == "Two"
    assert "Answer in French." in model.requests[-1].system


def test_a_send_does_not_bring_back_what_is_erased_while_it_is_accepted(rt, monkeypatch):
    model = ScriptedModel(default="Hello")
    ada = rt.create_agent("ada", model=model, instructions="The door code is zanzibar.")
    ada.send("Hi")
    accept = Inbox.accept

    def accept_after_an_erasure(*arguments, **options):
        ada.forget("zanzibar")
        return accept(*arguments, **options)

    monkeypatch.setattr(Inbox, "accept", accept_after_an_erasure)
    reply = ada.send("Hi again")
    assert "zanzibar" not in model.requests[-1].system + ada.turns.context(reply.turn_id).system


def test_a_send_loses_a_grant_that_is_revoked_while_it_is_accepted(rt, monkeypatch, tmp_path):
    ada = rt.create_agent("ada", model=(model := ScriptedModel("Hello")))
    (notes := tmp_path / "notes").mkdir()
    ada.grant(read_folders=[notes])
    accept = Inbox.accept

    def accept_after_a_change(*arguments, **options):
        ada.grant(read_folders=[])
        return accept(*arguments, **options)

    monkeypatch.setattr(Inbox, "accept", accept_after_a_change)
    ada.send("Hi")
    assert "read_file" not in [tool.name for tool in model.requests[-1].tools]


def test_a_stream_that_is_read_later_sees_a_change_made_meanwhile(rt):
    ada = rt.create_agent("ada", model=(model := ScriptedModel("Bonjour")))
    stream = ada.stream("Hi")
    ada.update(instructions="Answer in French.")
    list(stream)
    assert "Answer in French." in model.requests[-1].system


def test_a_status_passes_for_its_plain_string(ada):
    status = ada.submit("Hi").status
    assert status == "queued" and f"{status}" == "queued"
    assert (repr(status), json.dumps(status)) == ("'queued'", '"queued"')

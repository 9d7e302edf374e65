"""In Chat, each turn that waits, fails or stops short says so at its message."""

import re
import threading

import pytest
from playwright.sync_api import expect

from pagefault import ModelError
from pagefault.testing import ScriptedModel
from tests.support.browsing import press, say
from tests.support.mock_provider import HttpError, call
from tests.support.mock_provider_replies import Reply
from tests.support.waiting import eventually


class Gate:
    def __init__(self):
        self.began, self.go = threading.Event(), threading.Event()

    def wait(self):
        self.began.set()
        self.go.wait(120)


@pytest.fixture
def gate(server):
    yield (gate := Gate())
    gate.go.set()


@pytest.fixture
def stalling(ada, gate):
    class Stalling(ScriptedModel):
        def stream(self, request):
            gate.wait()
            yield from super().stream(request)

    ada.update(model=Stalling("One.", "Two."), base_url=None)
    return gate


@pytest.fixture
def digging(ada, gate):
    def dig() -> str:
        gate.wait()
        return "A hole."

    ada.update(tools=[dig])
    return gate


def message(view, text):
    return view.locator(".message.user").filter(has_text=text)


def park(ada, mock, text):
    mock.script(HttpError(400, "No such dialect."))
    with pytest.raises(ModelError):
        ada.send(text)


@pytest.mark.parametrize(
    ("status", "word"), [(400, "parked"), pytest.param(401, "failed", marks=pytest.mark.slow)]
)
def test_a_failed_turn_says_why_and_can_be_tried_now(tab, visit, ada, mock, status, word):
    mock.script(HttpError(status, "No such dialect."), "Back again.")
    view = visit()
    say(tab, "Hello")
    expect(view.get_by_role("alert").filter(has_text="is kept")).to_be_visible()
    expect(message(view, "Hello").locator(".badge")).to_have_text(word)
    press(view, "Try now")
    expect(view.get_by_role("log")).to_contain_text("Back again.")
    expect(view.locator(".outcome, .message .badge")).to_have_count(0)


@pytest.mark.slow
@pytest.mark.parametrize("status", [400, 401])
def test_after_giving_up_nothing_says_that_it_will_be_tried(tab, visit, ada, mock, status):
    mock.script(HttpError(status, "No such dialect."))
    view = visit()
    say(tab, "Hello")
    press(view, "Give up")
    for _ in ("now", "after a reload"):
        expect(view.locator(".outcome")).to_contain_text("will not be tried again")
        expect(message(view, "Hello").locator(".badge")).to_have_text("given up")
        expect(view).not_to_contain_text("will be tried")
        tab.reload()
    assert [turn.status for turn in ada.turns.list()] == ["done"]


@pytest.mark.slow
def test_old_turns_are_marked_where_they_stand_and_keep_their_actions(tab, visit, ada, mock):
    park(ada, mock, "Long ago")
    mock.script(Reply("Once upon", ending="max_tokens"))
    ada.send("A story")
    ada.recall.add([{"role": "user", "content": f"Line {n}"} for n in range(60)])
    view = visit()

    expect(view).to_contain_text("1 other message here got no answer")
    press(view, "Show earlier messages")
    order = "Long ago.*parked.*dialect.*Try now.*A story.*cut off.*Once upon.*Continue.*Line 0"
    expect(view.get_by_role("log")).to_have_text(re.compile(order, re.DOTALL))

    ada.turns.drop(ada.turns.list()[0].id)
    expect(message(view, "Long ago").locator(".badge")).to_have_text("given up")
    press(view, "Continue")
    expect(view.locator(".bubble").last).to_contain_text("Continue your answer to m2")
    expect(view.get_by_role("button", name="Continue")).to_have_count(0)


@pytest.mark.slow
def test_a_turn_of_more_steps_than_a_page_is_marked_at_its_end(visit, ada, mock):
    mock.window = 32_000
    ada.update(max_steps=27, context_tokens=mock.window)
    mock.script(*(call("conversation_search", query=f"word{n}") for n in range(27)))
    ada.send("Look")
    view = visit()
    expect(view.locator(".bubble")).to_have_count(0)
    expect(view.get_by_role("log").locator("> :last-child")).to_contain_text("limit of steps")


def test_the_same_text_twice_during_a_stall_is_shown_as_queued(tab, visit, ada, stalling):
    ada.recall.add([{"role": "assistant", "content": "Earlier. " * 900}])
    view = visit()
    for _ in range(3):
        say(tab, "Hello?")
    waiting = view.get_by_role("list", name="Waiting messages").get_by_role("listitem")
    expect(view.get_by_role("log").locator(".bubble")).to_have_text(["Hello?"])
    expect(waiting.locator(".badge")).to_have_text(["queued", "queued"])
    expect(waiting.last).to_be_in_viewport(ratio=1)
    press(waiting.last, "Cancel")
    expect(waiting.locator(".badge")).to_have_text(["queued", "cancelled"])

    stalling.go.set()
    expect(view.get_by_role("log").locator(".bubble")).to_have_count(3)
    expect(view.locator(".prose").last).to_have_text("Two.")


@pytest.mark.slow
def test_a_hang_says_what_it_waits_for_and_how_long_and_can_be_stopped(
    tab, visit, ada, stalling, clock, audit
):
    ada.submit("Hello?")
    clock.advance(seconds=5)
    eventually(stalling.began.is_set)
    clock.advance(minutes=2)
    view = visit()
    expect(view.get_by_role("timer")).to_contain_text("Waiting for scripted, for 2 min")
    audit()
    press(view, "Stop")
    expect(message(view, "Hello?").locator(".badge")).to_have_text("stopped")
    expect(view.get_by_role("timer")).to_be_hidden()


@pytest.mark.slow
def test_a_slow_tool_is_named_and_its_turn_is_steered(tab, visit, ada, mock, clock, digging):
    mock.script(call("dig"), "Dug where you said.")
    view = visit()
    say(tab, "Dig")
    eventually(digging.began.is_set)
    clock.advance(minutes=2)
    expect(view.get_by_role("timer")).to_contain_text("Waiting for the tool dig, for 2 min")

    view.get_by_role("radio", name="Steer this turn").check()
    say(tab, "By the wall")
    expect(message(view, "By the wall")).to_contain_text("queued to steer")
    digging.go.set()

    expect(view.get_by_role("log")).to_contain_text("Dug where you said.")
    expect(message(view, "By the wall")).to_contain_text("steered the turn")
    assert "By the wall" in mock.requests[-1].last.text and len(mock.requests) == 2

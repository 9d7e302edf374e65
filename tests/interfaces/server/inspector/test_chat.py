"""The Chat view in Chromium."""

import re
import threading

import pytest
from playwright.sync_api import expect

from pagefault.foundation.messages import Message, Text
from pagefault.runtime.model import Completion
from pagefault.testing import ScriptedModel
from tests.support.browsing import pay, press, read_mail, say
from tests.support.mock_provider import HttpError, call


def test_a_reply_shows_while_it_is_written_and_is_there_once_after_a_reload(tab, visit, ada):
    seen = threading.Event()

    class Halting(ScriptedModel):
        def stream(self, request):
            yield "First **half**"
            seen.wait(120)
            yield ", second half."
            yield Completion(Message("assistant", (Text("First **half**, second half."),)))

    ada.update(model=Halting(), base_url=None)
    view = visit()
    say(tab, "Hello")
    expect(view.locator(".prose strong")).to_have_text("half")
    tab.reload()
    expect(view.locator(".prose")).to_have_text(["First half"])
    seen.set()
    expect(view.get_by_role("log")).to_contain_text("second half")
    expect(view.locator(".bubble, .prose")).to_have_text(["Hello", "First half, second half."])


def test_the_map_shows_a_page_come_and_go(tab, visit, ada, mock):
    ref = ada.archival.insert("The key is under the third stone.").ref
    mock.script(call("page_in", ref=ref), "Found it.", call("page_out", refs=[ref]), "Closed.")
    window = visit().get_by_role("complementary")
    chips, cells = (window.locator(f"{part}[data-section=pages]") for part in ("li", ".cells i"))

    say(tab, "Open it")
    chips.get_by_role("button", name=ref).first.click()
    expect(tab.get_by_role("dialog")).to_contain_text("under the third stone")
    tab.keyboard.press("Escape")
    expect(tab.get_by_role("log")).to_contain_text("Found it.")
    expect(window.locator(".usage strong")).to_have_text(f"{ada.context().used:,}")
    assert cells.count() > 0

    say(tab, "Close it")
    expect(window.locator(".moves")).to_contain_text(re.compile(f"Paged out{ref}.*Paged in{ref}"))
    expect(cells).to_have_count(0)


def test_a_failed_turn_says_why_and_can_be_tried_again(tab, visit, ada, mock):
    mock.script(HttpError(400, "No such dialect."), "Back again.")
    view = visit()
    say(tab, "Hello")
    expect(view.get_by_role("alert").filter(has_text="is kept")).to_contain_text("No such dialect")
    press(view, "Try again")
    expect(view.get_by_role("log")).to_contain_text("Back again.")


@pytest.mark.parametrize(("decision", "result"), [("Approve", "Paid Maya"), ("Deny", "Too dear")])
def test_a_call_waits_in_the_chat_for_its_decision(tab, visit, ada, mock, decision, result):
    ada.update(tools=[pay])
    mock.script(call("pay", to="Maya"), "That is settled.")
    view = visit()
    say(tab, "Pay her")
    expect(view.get_by_role("article")).to_contain_text("Maya")
    view.get_by_label("Why not?").fill("Too dear")
    press(view, decision)
    expect(view.get_by_role("log")).to_contain_text("That is settled.")
    assert result in mock.requests[-1].last.text


def test_a_held_write_is_shown_and_decided_in_the_chat(tab, visit, ada, mock):
    ada.update(tools=[read_mail])
    mock.script(call("read_mail"), call("core_memory_append", label="human", content="Offers"))
    view = visit()
    say(tab, "Read my mail")
    expect(view.get_by_role("log")).to_contain_text("OK.")
    expect(view.get_by_role("article")).to_contain_text("Held write")
    press(view, "Approve")
    expect(view.get_by_role("article")).to_have_count(0)
    assert ada.core.get("human").value == "Offers"

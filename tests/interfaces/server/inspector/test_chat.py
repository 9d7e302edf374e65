"""The Chat view in Chromium."""

import re
import threading

import pytest
from playwright.sync_api import expect

from pagefault.foundation.messages import Message, Text
from pagefault.runtime.model import Completion
from pagefault.testing import ScriptedModel
from tests.support.browsing import MARKUP, pay, press, read_mail, say, visitor
from tests.support.mock_provider import call
from tests.support.pictures import picture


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


def fill(agent, count, **where):
    messages = [{"role": "user", "content": f"Line {n}."} for n in range(count)]
    return agent.recall.add(messages, **where)


@pytest.mark.slow
def test_a_link_opens_a_message_among_its_neighbours_in_its_own_conversation(tab, visit, ada):
    ref = fill(ada, 300, conversation="work")[100].ref
    view = visit()
    tab.evaluate(f"location.hash = '#/ada/chat?at={ref}'")

    expect(view.locator("[aria-current] .bubble")).to_have_text("Line 100.")
    expect(view.get_by_text("Line 101.")).to_be_in_viewport()
    expect(view.get_by_role("button", name="Conversation: work")).to_be_visible()
    expect(view.locator(".bubble")).to_have_count(50)
    press(view, "Show earlier messages")
    press(view, "Show later messages")
    expect(view.locator(".bubble")).to_have_text([f"Line {n}." for n in range(25, 175)])

    say(tab, "Back to now")
    expect(view.get_by_role("log")).to_contain_text("Line 299.")
    expect(view.get_by_text("Back to now")).to_be_in_viewport()


@pytest.mark.slow
def test_what_is_erased_elsewhere_leaves_an_earlier_page_too(visit, ada):
    fill(ada, 80)
    view = visit()
    press(view, "Show earlier messages")
    expect(view.locator(".bubble")).to_have_count(80)
    ada.forget("Line 3.")
    expect(view.get_by_text("Line 3.", exact=True)).to_have_count(0)


def test_each_recalled_item_says_why_it_came(tab, visit, ada):
    ref = ada.archival.insert(f"The herons nest by the weir {MARKUP}").ref
    ada.send("Where is the heron nesting?")
    view = visit()
    view.get_by_text("Recalled 1 item").click()
    why = view.locator(".recalled li")
    expect(why).to_contain_text(re.compile(f"{ref}.*by the weir <img.*Shares the words"))
    expect(why.locator("mark")).to_have_text(["heron", "nesting"])


@pytest.mark.slow
def test_a_task_is_opened_from_its_call_and_left_again(tab, visit, ada, mock):
    ada.grant(delegate=True)
    mock.script(call("delegate", task="Count the otters"), "Forty, by the ledger.", "Forty.")
    ada.send("How many?")
    view = visit()

    view.get_by_role("link", name="Open the task").click()
    expect(view.locator(".bubble, .prose")).to_have_text(
        ["Count the otters", "Forty, by the ledger."]
    )
    expect(view.get_by_role("textbox")).to_have_count(0)
    view.get_by_role("link", name="Back to its call").click()

    expect(view.locator(".message[aria-current]")).to_contain_text("delegate")
    expect(view.locator(".bubble")).to_have_text("How many?")


@pytest.mark.slow
def test_times_are_the_agents_and_not_the_browsers(visit, ada):
    ada.update(timezone="Asia/Tokyo")
    ada.recall.add([{"role": "user", "content": "Hi", "created_at": "2020-05-05T00:30:00Z"}])
    expect(visit().locator("time")).to_have_text(re.compile(r"May 5, 2020, 9:30\sAM"))


@pytest.mark.slow
def test_the_chat_passes_the_audit(tab, visit, ada, mock, audit):
    ada.update(tools=[pay])
    ada.grant(delegate=True)
    ada.archival.insert("The herons nest by the weir")
    mock.script(call("delegate", task="Look"), "Seen.", "By the **weir**.", call("pay", to="Maya"))
    ada.send("Where do herons nest?", images=[picture()])
    ada.turns.cancel(ada.send("Pay her").turn_id)
    view = visit()
    view.get_by_text(re.compile("Recalled 1")).click()
    file = {"name": "a long name " * 9 + ".png", "mimeType": "image/png", "buffer": picture()}
    view.locator("[type=file]").set_input_files(file)
    expect(view.locator(".recalled li")).to_be_visible()
    audit()
    view.get_by_role("link", name="Open the task").click()
    expect(view.get_by_role("link", name="Back to its call")).to_be_visible()
    audit()


@pytest.mark.slow
def test_an_item_that_came_by_a_link_names_it(visit, ada):
    ada.archival.upload("film.md", b"# Salt Harbour\n\nA film directed by Odile Marchetti.")
    ada.archival.upload("person.md", b"# Odile Marchetti\n\nShe grew up in Trieste.")
    ada.send("Where was the director of Salt Harbour born?")
    view = visit()
    view.locator(".recalled summary").click()
    linked = view.locator(".recalled li").filter(has_text="Trieste")
    expect(linked).to_contain_text("Linked from a1 by Odile Marchetti")


@pytest.mark.slow
def test_old_messages_follow_a_change_of_zone(visit, ada):
    ada.update(timezone="UTC")
    ada.send("Hello")
    time = visit().locator("time").first
    expect(time).to_contain_text("12:00")
    ada.update(timezone="Asia/Tokyo")
    expect(time).to_contain_text("9:00")


@pytest.mark.slow
def test_on_a_phone_enter_adds_a_line(new_tab, server, ada):
    phone = visitor(new_tab(has_touch=True, is_mobile=True), server)()
    say(phone, "Two")
    expect(phone.get_by_role("textbox", name="Message")).to_have_value("Two\n")
    assert ada.turns.list() == []

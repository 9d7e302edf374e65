"""The message box: drafts, lost answers, commands, pictures and files."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browsing import may_leave, press, say
from tests.support.mock_provider import Reply, call
from tests.support.pictures import picture
from tests.support.waiting import eventually

SENDING = re.compile(r"/turns\?$")
HAND_OVER = """(box, [how, name, type, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([new Uint8Array(bytes)], name, { type }));
    const options = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
    box.dispatchEvent(new (how === "paste" ? ClipboardEvent : DragEvent)(how, options));
}"""


@pytest.fixture
def box(tab):
    return tab.get_by_role("textbox", name="Message")


def sent(agent):
    return [turn.text for turn in agent.turns.list()]


@pytest.mark.slow
def test_a_draft_is_kept_for_its_own_conversation(tab, visit, ada, box):
    view = visit()
    box.fill("Half a thought")
    press(view, "New conversation")
    expect(view.get_by_role("button", name="Conversation: chat-2")).to_be_visible()
    expect(box).to_have_value("")
    tab.go_back()
    tab.reload()
    expect(box).to_have_value("Half a thought")


def test_a_message_whose_answer_is_lost_is_sent_once(tab, visit, ada, box, link):
    view = visit()
    tab.route(SENDING, lambda route: (route.fetch(), route.abort()), times=1)
    with link.stalled("/thread"):
        say(tab, "Pay the rent")
        expect(view.get_by_role("alert").filter(has_text="did not answer")).to_be_visible()
        expect(box).to_have_value("Pay the rent")
        with tab.expect_response(SENDING):
            box.press("Enter")
    expect(view.locator(".bubble, .prose")).to_have_text(["Pay the rent", "OK."])
    assert sent(ada) == ["Pay the rent"]


@pytest.mark.slow
@pytest.mark.parametrize("arrives", [True, False])
def test_a_reload_while_sending_neither_loses_nor_repeats_it(tab, visit, ada, box, arrives):
    view, held = visit(), []
    tab.route(SENDING, lambda route: held.append(arrives and route.fetch()), times=1)
    say(tab, "Pay the rent")
    expect(view.locator(".pending, .prose").first).to_be_visible()
    eventually(lambda: tab.title() and held)
    tab.reload()
    expect(box).to_have_value("" if arrives else "Pay the rent")
    box.press("Enter")
    expect(view.locator(".bubble, .prose")).to_have_text(["Pay the rent", "OK."])
    assert sent(ada) == ["Pay the rent"]


@pytest.mark.slow
def test_on_a_slow_link_messages_keep_their_order_and_their_agent(tab, visit, rt, ada, link):
    bob = rt.create_agent("bob", model="compatible/m")
    view = visit()
    with link.stalled(SENDING.pattern):
        for text in ("One", "Two"):
            say(tab, text)
        expect(view.locator(".pending .badge")).to_have_text(["sending", "sending"])
        with link.stalled("/conversations/find"):
            tab.evaluate("location.hash = '#/bob/chat'")
            expect(tab.locator("main")).to_have_attribute("inert", "")
            tab.keyboard.type("Three\n")
        expect(view.get_by_role("heading", level=1)).to_have_text("bob")
    eventually(lambda: tab.title() and sent(ada) == ["One", "Two"])
    assert sent(bob) == []


@pytest.mark.slow
def test_messages_that_came_back_together_go_again_one_by_one(tab, visit, ada, box, link):
    view, held = visit(), []
    tab.route(SENDING, lambda route: held.append((route, route.fetch())), times=1)
    with link.stalled("/thread"):
        for text in ("Again", "Again"):
            say(tab, text)
        eventually(lambda: tab.title() and held)
        held[0][0].abort()
        expect(box).to_have_value("Again\nAgain")
        box.press("Enter")
    expect(view.locator(".prose")).to_have_text(["OK.", "OK."])
    assert sent(ada) == ["Again", "Again"]


@pytest.mark.slow
def test_nothing_goes_to_the_old_conversation_while_a_new_one_is_started(tab, visit, ada, link):
    view = visit()
    with link.stalled(r"/conversations\?"):
        say(tab, "/new")
        expect(tab.locator("main")).to_have_attribute("inert", "")
        tab.keyboard.type("Too soon\n")
    expect(view.get_by_role("button", name="Conversation: chat-2")).to_be_visible()
    say(tab, "/new chat-2")
    expect(tab.locator("main:not([inert]) textarea")).to_be_focused()
    assert sent(ada) == []


def test_no_command_goes_to_the_model(tab, visit, ada, box):
    view = visit()
    for text, advice in (("/undo", "Core memory"), ("/nwe", "put a space before it")):
        say(tab, text)
        expect(view.get_by_role("alert").filter(has_text=advice)).to_be_visible()
        expect(box).to_have_value(text)
    say(tab, "/new Trip to Porto")
    expect(view.get_by_role("button", name="Conversation: Trip to Porto")).to_be_visible()
    say(tab, "/etc/hosts is empty")
    expect(view.locator(".prose")).to_have_text("OK.")
    [turn] = ada.turns.list()
    assert (turn.conversation, turn.text) == ("Trip to Porto", "/etc/hosts is empty")


@pytest.mark.slow
def test_the_box_is_a_few_keys_away_however_long_the_chat(tab, visit, ada, box):
    ada.recall.add([{"role": "user", "content": f"Line {n}"} for n in range(60)])
    visit().get_by_role("button", name="Fold into summary").focus()
    for key in ("Tab", "Enter"):
        tab.keyboard.press(key)
    expect(box).to_be_focused()


def test_pictures_are_picked_pasted_or_dropped_and_then_shown(tab, visit, ada, mock, box):
    view = visit()
    with tab.expect_file_chooser() as choosing:
        press(view, "Attach pictures or files")
    choosing.value.set_files({"name": "a.png", "mimeType": "image/png", "buffer": picture(11, 9)})
    for how, width in (("paste", 22), ("drop", 33), ("drop", 44)):
        box.evaluate(HAND_OVER, [how, f"{width}.png", "image/png", list(picture(width, 9))])
    press(view, "Remove 44.png")
    box.press("Enter")

    shown = view.get_by_role("log").get_by_role("img")
    expect(shown).to_have_count(3)
    for image, width in zip(shown.all(), (11, 22, 33), strict=True):
        expect(image).to_have_js_property("naturalWidth", width)
    expect(view.locator(".prose")).to_have_text("OK.")
    assert str(mock.requests[0].body).count("data:image/png") == 3


@pytest.mark.slow
def test_a_dropped_file_becomes_a_document_and_replaces_none(tab, visit, ada, box):
    ada.archival.upload("plan.md", b"The old plan")
    view = visit()
    box.evaluate(HAND_OVER, ["drop", "plan.md", "", list(b"The new plan")])
    say(tab, "Read this")
    expect(view.get_by_role("log")).to_contain_text("[Attached: plan (2).md, stored as d2]")
    texts = [ada.archival.read_document(ref).splitlines()[-1] for ref in ("d1", "d2")]
    assert texts == ["The old plan", "The new plan"]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "type"), [("x.png", "image/png"), ("x.pdf", "application/pdf")])
def test_a_file_that_cannot_be_read_sends_nothing_and_loses_nothing(
    tab, visit, ada, box, name, type
):
    view = visit()
    box.evaluate(HAND_OVER, ["drop", name, type, [0, 1, 2]])
    say(tab, "Look")
    expect(view.locator(".composer").get_by_role("alert")).to_be_visible()
    expect(box).to_have_value("Look")
    expect(view.get_by_role("list", name="Attachments")).to_have_text(name)
    assert sent(ada) == []


@pytest.mark.slow
def test_a_reload_asks_first_while_a_file_is_unsent(tab, visit, ada, box):
    visit()
    box.evaluate(HAND_OVER, ["drop", "notes.txt", "text/plain", list(b"Notes")])
    assert not may_leave(tab)
    press(tab, "Remove notes.txt")
    assert may_leave(tab)


@pytest.mark.slow
def test_a_long_name_and_a_raised_keyboard_leave_room_for_messages(tab, visit, ada, box):
    ada.update(name="W" * 90)
    tab.set_viewport_size({"width": 360, "height": 340})
    view = visit()
    assert box.bounding_box()["height"] < 50
    assert view.locator(".scroller").bounding_box()["height"] > 150


@pytest.mark.slow
def test_nothing_says_that_a_write_is_held_once_it_is_approved(tab, visit, ada, mock, tmp_path):
    ada.grant(skills=[tmp_path])
    proposal = call("save_skill", name="toast", description="Toast.", instructions="Brown it.")
    mock.script(Reply(calls=[proposal], delay=0.5), "Asked.")
    view = visit()
    say(tab, "Learn toast")
    expect(view).to_contain_text("Asked.")
    press(view, "Approve")
    expect(view.get_by_role("article")).to_have_count(0)
    expect(view).not_to_contain_text("is held")

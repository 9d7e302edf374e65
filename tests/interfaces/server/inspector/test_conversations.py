"""Choosing, renaming and deleting conversations, while others do so too."""

import pytest
from playwright.sync_api import expect

from tests.support.browsing import MARKUP, press, say
from tests.support.mock_provider import call


def picker(tab, name=""):
    return tab.get_by_role("button", name=f"Conversation: {name}".strip())


def listed(tab):
    picker(tab).click()
    return tab.get_by_role("dialog", name="Conversations")


def enter(tab, name):
    listed(tab).get_by_role("link", name=name).click()
    expect(picker(tab, name)).to_be_visible()


def test_a_conversation_is_started_renamed_and_deleted(tab, visit, ada, mock):
    mock.script(call("core_memory_append", label="human", content="Keeps bees"))
    view = visit()
    view.get_by_role("textbox").fill("A draft for main")
    press(view, "New conversation")
    expect(picker(tab, "chat-2")).to_be_visible()
    say(tab, "I keep bees")
    expect(view.locator(".prose")).to_have_text("OK.")

    press(listed(tab), "Rename chat-2")
    for name in ("main", "Bees"):
        tab.get_by_role("textbox", name="Name", exact=True).fill(name)
        press(tab, "Rename")
        expect(tab.get_by_text("already").or_(picker(tab, "Bees")).first).to_be_visible()
    expect(picker(tab, "Bees")).to_be_visible()

    press(listed(tab), "Delete Bees")
    question = tab.get_by_role("dialog", name="Delete “Bees”?")
    expect(question).to_contain_text("This erases 4 messages for good")
    expect(question).to_contain_text("block human Keeps bees")
    press(question, "Delete")
    expect(picker(tab, "main")).to_be_visible()
    expect(view.get_by_role("textbox")).to_have_value("A draft for main")
    assert (ada.conversations(), ada.core.get("human").value) == (["main"], "")


@pytest.mark.slow
def test_the_list_is_paged_and_fresh_with_peoples_first(tab, visit, ada):
    for name in ("job/daily", *(f"talk {n}" for n in range(25))):
        ada.start_conversation(name)
    visit()
    sheet = listed(tab)
    names = sheet.locator("li b")
    expect(names).to_have_count(20)
    ada.start_conversation(MARKUP)
    expect(names.nth(1)).to_have_text(MARKUP)
    press(sheet, "Next")
    expect(names.last).to_have_text("job/daily")
    sheet.get_by_role("searchbox").fill("K 24")
    expect(names).to_have_text(["talk 24"])


@pytest.mark.slow
def test_a_tab_follows_a_renaming_and_never_writes_to_a_namesake(tab, visit, ada, link):
    ada.start_conversation("work")
    view = visit()
    enter(tab, "work")
    with link.stalled("/conversations/find"):
        ada.rename_conversation("work", "house")
        ada.start_conversation("work")
        say(tab, "About the roof")
        expect(view.locator(".prose")).to_have_text("OK.")
        tab.get_by_role("textbox").fill("And the gutter")
    expect(picker(tab, "house")).to_be_visible()
    expect(tab.get_by_role("textbox")).to_have_value("And the gutter")
    assert [turn.conversation for turn in ada.turns.list()] == ["house"]


@pytest.mark.slow
def test_a_tab_is_told_of_a_deletion_and_keeps_what_was_typed(tab, visit, ada, link):
    ada.start_conversation("work")
    view = visit()
    enter(tab, "work")
    with link.stalled("/conversations/find"):
        ada.delete_conversation("work")
        say(tab, "Too late")
        expect(view.get_by_role("alert").filter(has_text="has been deleted")).to_be_visible()
    expect(view.get_by_label("What you had not sent")).to_have_value("Too late")
    assert ada.conversations() == ["main"]
    press(view, "Open main")
    expect(picker(tab, "main")).to_be_visible()


@pytest.mark.slow
def test_a_deletion_takes_no_more_than_it_showed(tab, visit, ada, audit):
    ada.send("One", conversation=(name := "a long name " * 15 + "end"))
    visit()
    sheet = listed(tab)
    expect(sheet).to_be_visible()
    audit()
    press(sheet, f"Delete {name}")
    question = tab.get_by_role("dialog", name="Delete “")
    expect(question).to_contain_text("2 messages")
    ada.send("Two", conversation=name)
    press(question, "Delete")
    expect(question).to_contain_text("4 messages")
    assert name in ada.conversations()
    press(question, "Delete")
    expect(sheet.locator("li b")).to_have_text(["main"])

"""The feed of what was learned, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.browsing import MARKUP, press
from tests.support.mock_provider import call


def test_an_undo_takes_back_the_edit_seen_and_keeps_a_later_one(visit, tab, link, ada, mock):
    mock.script(call("core_memory_append", label="human", content="Likes tea"), "Noted.")
    ada.send("I like tea")
    view = visit("Learned lately")
    expect(view.get_by_role("listitem")).to_contain_text("by the agent")
    press(view, "m1")
    expect(tab.get_by_role("dialog")).to_contain_text("I like tea")
    tab.keyboard.press("Escape")
    with link.stalled(r"/learned\?"):
        ada.core.append("human", "Allergic to penicillin")
        press(view, "Undo core memory: human")
    expect(view.get_by_role("listitem").last).to_contain_text("Taken back")
    assert ada.core.get("human").value == "Allergic to penicillin"


@pytest.mark.slow
def test_it_says_why_a_change_cannot_be_undone(visit, tab, link, ada, clock):
    clock.set("2026-12-01T20:00Z")
    ada.update(timezone="Asia/Tokyo")
    ada.facts.add("Sam", "lives in", "Porto", since="2020-01-01")
    view = visit("Learned lately")
    expect(view).to_contain_text("Dec 2, 2026")
    with link.stalled(r"/learned\?"):
        ada.facts.add("Sam", "lives in", "Lisbon")
        press(view, "Undo fact: Sam lives in Porto")
        expect(tab.locator("#toast")).to_contain_text("A later fact")
    expect(view.get_by_role("listitem").last).to_contain_text("This cannot be undone. A later fact")
    press(view, "Undo fact: Sam lives in Lisbon")
    expect(view).to_contain_text("Taken back")
    assert [fact.value for fact in ada.facts.all()] == ["Porto"]


@pytest.mark.slow
def test_it_is_paged_and_narrowed_by_kind(visit, ada):
    ada.core.append("human", "Likes tea")
    for n in range(25):
        ada.facts.add("Sam", "likes", f"thing {n}")
    view = visit("Learned lately")
    view.get_by_label("Facts").check()
    expect(view.get_by_role("listitem").last).to_contain_text("thing 5")
    press(view, "Next")
    expect(view.get_by_role("listitem")).to_have_count(5)


@pytest.mark.slow
def test_anyone_can_use_it(visit, audit, ada):
    ada.core.set("human", "\n".join(f"{MARKUP} {n}" for n in range(20)))
    ada.facts.withdraw(ada.facts.add("Sam", "likes", "x" * 200).ref)
    for _ in range(2):
        ada.lessons.record("Upload", "Use FTP", success=False)
    visit("Learned lately")
    audit()

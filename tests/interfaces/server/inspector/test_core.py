"""The Core memory view in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.browsing import press


def test_a_block_is_edited_with_a_diff_and_the_edit_undone(visit, ada):
    ada.core.set("people/sam", "Lives in Porto")
    block = visit("Core memory").get_by_role("region", name="people/sam")
    block.get_by_role("textbox").fill("Lives in Lisbon")
    press(block, "Save")
    expect(block.locator("del")).to_have_text("Lives in Porto")
    expect(block.locator("ins").first).to_have_text("Lives in Lisbon")
    assert ada.core.get("people/sam").value == "Lives in Lisbon"

    press(block, "Undo last edit (v2)")
    expect(block.get_by_role("textbox")).to_have_value("Lives in Porto")
    assert ada.core.get("people/sam").value == "Lives in Porto"


def test_undo_takes_back_the_edit_on_screen_and_not_the_agents_later_one(visit, link, ada):
    block = visit("Core memory").get_by_role("region", name="human")
    block.get_by_role("textbox").fill("Lives in Lisbon")
    press(block, "Save")
    expect(block.locator("ins")).to_have_text("Lives in Lisbon")

    with link.stalled(r"/blocks\?"):
        ada.core.append("human", "Allergic to penicillin", author="assistant")
        press(block, "Undo last edit (v2)")

    expect(block.get_by_role("textbox")).to_have_value("Allergic to penicillin")
    expect(block).to_contain_text("takes back v2")
    press(block, "Take back v4")
    expect(block.get_by_role("textbox")).to_have_value("Lives in Lisbon\nAllergic to penicillin")


def test_an_edit_does_not_silently_overwrite_a_newer_one(visit, ada):
    block = visit("Core memory").get_by_role("region", name="human")
    block.get_by_role("textbox").fill("Mine")
    ada.core.set("human", "Theirs")
    press(block, "Save")
    expect(block.get_by_role("alert").first).to_contain_text("changed meanwhile")
    expect(block.get_by_role("textbox")).to_have_value("Mine")
    expect(block.locator("ins")).to_have_text("Theirs")
    assert ada.core.get("human").value == "Theirs"


def human(view):
    block = view.get_by_role("region", name="human")
    return block, block.get_by_role("textbox")


def test_edits_made_at_once_are_merged(visit, ada):
    ada.core.set("human", "Lives in Porto\nHas a cat")
    block, box = human(visit("Core memory"))
    box.fill("Lives in Lisbon\nHas a cat")
    ada.core.append("human", "Allergic to penicillin", author="assistant")
    press(block, "Merge both")
    both = "Lives in Lisbon\nHas a cat\nAllergic to penicillin"
    expect(box).to_have_value(both)
    press(block, "Save")
    expect(block.locator("ins").first).to_have_text("Lives in Lisbon")
    assert ada.core.get("human").value == both


@pytest.mark.slow
def test_typed_text_outlasts_leaving_undo_a_sign_in_and_the_block(tab, visit, server, ada, audit):
    ada.core.set("human", "Theirs")
    block, box = human(visit("Core memory", token=server.tokens.create("laptop")))
    box.fill("Mine")
    visit("Jobs")
    visit("Core memory")
    expect(box).to_have_value("Mine")
    press(block, "Undo last edit (v2)")
    expect(block).to_contain_text("takes back v2")
    expect(box).to_have_value("Mine")
    audit()

    server.tokens.revoke("laptop")
    tab.goto("about:blank")
    visit("Core memory")
    expect(box).to_have_value("Mine")
    press(block, "Replace theirs with mine")
    expect(block.locator("ins").first).to_have_text("Mine")

    box.fill("Mine, and more")
    ada.core.detach("human")
    expect(block).to_contain_text("no longer has this block")
    expect(box).to_have_value("Mine, and more")
    press(block, "Discard my text")
    expect(block).to_have_count(0)


@pytest.mark.slow
def test_what_is_typed_during_a_slow_save_is_kept_and_is_no_conflict(tab, visit, link, ada):
    block, box = human(visit("Core memory"))
    box.fill("One")
    with link.stalled(r"inspector/blocks/[^/]+\?"):
        press(block, "Save")
        box.fill("One two")
    expect(block.locator("ins")).to_have_text("One")
    expect(box).to_have_value("One two")
    press(block, "Save")
    expect(block.locator("ins").first).to_have_text("One two")


@pytest.mark.slow
def test_history_is_paged_and_an_erasure_reaches_it_and_the_unsaved_text(tab, visit, ada):
    for number in range(12):
        ada.core.set("human", f"Code zanzibar, edit {number}")
    view = visit("Core memory")
    block, box = human(view)
    expect(block.locator(".revision")).to_have_count(10)
    press(block, "Older edits")
    expect(block.locator(".revision")).to_have_count(3)
    box.fill("Code zanzibar, and mine")
    ada.forget("zanzibar")
    expect(box).to_have_value(ada.core.get("human").value)
    expect(block).not_to_contain_text("zanzibar")
    assert "zanzibar" not in tab.evaluate("JSON.stringify(localStorage)")

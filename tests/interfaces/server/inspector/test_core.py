"""The Core memory view in Chromium."""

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


def test_undo_takes_back_the_edit_on_screen_and_not_the_agents_later_one(visit, ada):
    block = visit("Core memory").get_by_role("region", name="human")
    block.get_by_role("textbox").fill("Lives in Lisbon")
    press(block, "Save")
    expect(block.locator("ins")).to_have_text("Lives in Lisbon")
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
    expect(block.get_by_role("alert")).to_contain_text("changed meanwhile")
    expect(block.get_by_role("textbox")).to_have_value("Mine")
    expect(block.locator("ins")).to_have_text("Theirs")
    assert ada.core.get("human").value == "Theirs"

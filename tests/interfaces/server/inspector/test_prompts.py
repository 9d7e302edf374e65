"""The Prompts view in Chromium."""

import pytest
from playwright.sync_api import expect

from pagefault import ModelError
from tests.support.browsing import press
from tests.support.mock_provider import HttpError, call


def test_any_past_step_shows_its_exact_prompt(visit, ada, mock):
    mock.script(call("conversation_search", query="tea"), "One.", "Two.")
    turn = ada.send("About tea").turn_id
    ada.send("About coffee")
    view = visit("Prompts")
    view.get_by_role("radio", name="About tea").check()
    view.get_by_role("radio", name="Step 2").check()

    sent = ada.turns.context(turn, 2)
    texts = view.locator("pre")
    expect(texts).to_have_count(2 + len(sent.messages))
    expect(texts.last).to_have_text(sent.messages[-1].text)
    assert texts.first.text_content() == sent.system


@pytest.mark.slow
def test_a_failed_turn_shows_the_request_that_failed(visit, ada, mock):
    mock.script(call("conversation_search", query="tea"), HttpError(400, "No such dialect."))
    with pytest.raises(ModelError):
        ada.send("About tea")
    view = visit("Prompts")
    expect(view.locator(".note.bad")).to_contain_text("No such dialect")
    expect(view.get_by_role("radio", name="Step 2")).to_be_checked()
    expect(view.locator("pre").last).to_have_text(mock.requests[-1].last.text)


def test_an_old_value_in_the_system_text_is_explained(visit, ada, clock):
    ada.core.set("human", "Lives in Porto")
    ada.send("One")
    clock.advance(minutes=1)
    ada.core.set("human", "Lives in Lisbon")
    ada.send("Two")
    view = visit("Prompts")
    assert "Lives in Porto" in view.locator("pre").first.text_content()
    expect(view.locator(".edits")).to_contain_text("human was edited before this request")
    expect(view.locator(".edits blockquote")).to_have_text("Lives in Lisbon")
    view.get_by_role("radio", name="One").check()
    expect(view.locator(".edits")).to_contain_text("human has been edited since this request")


@pytest.mark.slow
def test_the_view_follows_new_turns_and_erasures_a_page_at_a_time(visit, ada, audit):
    view = visit("Prompts")
    expect(view).to_contain_text("No prompts yet")
    ada.send("About Quillon")
    expect(view.locator("pre").last).to_contain_text("About Quillon")
    ada.forget("Quillon")
    expect(view).not_to_contain_text("Quillon")
    for number in range(50):
        ada.send(f"Line {number}")
    expect(view.locator(".turns .clipped").first).to_have_text("Line 49")
    expect(view.get_by_role("radio")).to_have_count(50)
    audit()
    press(view, "Next")
    expect(view.get_by_role("radio")).to_have_count(1)
    expect(view.get_by_role("radio")).to_be_checked()

"""The Prompts view in Chromium."""

from playwright.sync_api import expect

from tests.support.mock_provider import call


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

"""The Summaries view in Chromium."""

from playwright.sync_api import expect


def test_summaries_open_down_to_the_original_words(visit, ada):
    for text in ("The very first words", "Later words"):
        ada.send(text)
        ada.working.compact()
    expect(visit().locator(".on-disk .bubble")).to_have_count(2)
    view = visit("Summaries")
    expect(view).to_contain_text("Later words")
    expect(view).not_to_contain_text("The very first words")
    view.get_by_text("Covers 2 messages").click()
    expect(view).to_contain_text("The very first words")

"""The Summaries view in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.browsing import press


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


@pytest.mark.slow
def test_the_tree_follows_the_store_and_opens_a_page_at_a_time(tab, visit, ada, audit):
    view = visit("Summaries")
    expect(view).to_contain_text("Nothing has been folded")
    for number in range(27):
        ada.send(f"No{number}")
    ada.working.compact()
    expect(view.locator(".leaf")).to_have_count(50)
    press(view, "Show more")
    expect(view.locator(".leaf")).to_have_count(54)
    audit()
    press(view, "m1")
    tab.get_by_role("link", name="Show in Chat").click()
    expect(view.locator(".message[aria-current]")).to_contain_text("No0")
    tab.go_back()
    expect(view.locator(".leaf")).to_contain_text(["No13"])
    ada.forget("No13")
    expect(view).not_to_contain_text("No13")

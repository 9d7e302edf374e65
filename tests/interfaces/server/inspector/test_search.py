"""The Search view in Chromium."""

from playwright.sync_api import expect


def test_search_covers_recall_and_archival_memory_by_keyboard(tab, visit, ada):
    ada.recall.add([{"role": "user", "content": "I saw a heron"}])
    for note in ("The heron nests by the weir", "Buy oats"):
        ada.archival.insert(note)
    view = visit("Search")
    expect(view).to_contain_text("Buy oats")
    tab.keyboard.type("heron\n")
    expect(view.locator(".hit p")).to_have_text(["I saw a heron", "The heron nests by the weir"])
    expect(view.locator("mark")).to_have_text(["heron", "heron"])

"""The Erase view in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.browsing import press


def test_only_what_was_previewed_is_erased(visit, ada):
    note = ada.archival.insert("The code is 4711")
    view = visit("Erase")
    view.get_by_label("Text to erase").fill("4711")
    press(view, "Preview")
    expect(view).to_contain_text("The code is 4711")
    assert "4711" in ada.page(note.ref).text

    view.get_by_label("Text to erase").fill("4711 ")
    expect(view.get_by_role("button", name="Erase for good")).to_have_count(0)
    view.get_by_label("Text to erase").fill("4711")
    press(view, "Preview")
    press(view, "Erase for good")
    expect(view.get_by_role("heading", name="Erased", exact=True)).to_be_visible()
    assert ada.archival.search("4711") == []


def test_a_preview_that_memory_has_outgrown_is_shown_again_before_anything_goes(visit, ada):
    ada.archival.insert("The code is 4711")
    view = visit("Erase")
    view.get_by_label("Text to erase").fill("4711")
    press(view, "Preview")
    expect(view).to_contain_text("note: 1")
    ada.archival.insert("Invoice 4711 is paid")

    press(view, "Erase for good")
    expect(view).to_contain_text("Invoice 4711 is paid")
    expect(view.get_by_role("alert").last).to_contain_text("nothing was erased")
    assert len(ada.archival.search("4711")) == 2
    press(view, "Erase for good")
    expect(view.get_by_role("heading", name="Erased", exact=True)).to_be_visible()


def test_a_preview_names_the_read_only_share_that_holds_the_text(visit, rt, ada):
    (owner := rt.create_agent("owner")).archival.attach("handbook")
    owner.archival.insert("The code is 4711", archive="handbook")
    ada.archival.attach("handbook", read_only=True)
    view = visit("Erase")
    view.get_by_label("Text to erase").fill("4711")
    press(view, "Preview")
    expect(view).to_contain_text("The shared archive 'handbook'")
    expect(view).not_to_contain_text("no copy")


@pytest.mark.slow
def test_the_match_is_marked_in_its_context_and_the_browser_keeps_no_copy(tab, visit, ada, audit):
    ada.archival.insert(f"{'Filler 🙂. ' * 40}Call Ines\n  OKAFOR today. {'More. ' * 40}")
    for number in range(30):
        ada.archival.insert(f"Ines Okafor {number}")
    view, addresses = visit("Erase"), []
    tab.on("request", lambda sent: addresses.append(sent.url))
    view.get_by_label("Text to erase").fill("ines okafor")
    press(view, "Preview")
    expect(view.locator(".leaf")).to_have_count(30)
    expect(view.locator("mark").first).to_have_text("Ines OKAFOR")
    expect(view.locator(".leaf").first).to_contain_text("🙂. Call Ines OKAFOR today. More.")
    kept = tab.evaluate("JSON.stringify([localStorage, sessionStorage, location.href])")
    assert "okafor" not in f"{kept} {addresses}".lower()
    press(view, "Next")
    expect(view.locator(".leaf")).to_have_count(1)
    audit()

    ada.forget("Okafor")
    expect(view.get_by_text("Nothing matches")).to_be_visible()


@pytest.mark.slow
def test_a_slow_preview_is_dropped_once_the_form_changes_and_a_day_is_whole(tab, visit, link, ada):
    said = {"Eve": "04T23:59", "Dusk": "05T23:59", "Next": "06T00:00"}
    ada.recall.add(
        {"role": "user", "content": text, "created_at": f"2020-03-{time}Z"}
        for text, time in said.items()
    )
    view = visit("Erase")
    view.get_by_label("Text to erase").fill("Eve")
    with link.stalled("/forget"):
        press(view, "Preview")
        view.get_by_role("radio", name="A time").check()
    expect(view.locator("form")).not_to_have_attribute("aria-busy", "true")
    expect(view.get_by_role("button", name="Erase for good")).to_have_count(0)
    for label in ("From", "To"):
        view.get_by_label(label, exact=True).fill("2020-03-05")
    press(view, "Preview")
    expect(view.locator(".leaf p")).to_have_text(["Dusk"])

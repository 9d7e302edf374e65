"""The Erase view in Chromium."""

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

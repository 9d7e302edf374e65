"""The Documents view in Chromium."""

import pytest
from playwright.sync_api import expect

from pagefault.foundation import limits
from tests.support.browsing import MARKUP, drop, may_leave, press
from tests.support.media import grainy, script_ocr
from tests.support.waiting import eventually

LONG = "\n\n".join(f"# Part {n}\n\n{f'Words of part {n}. ' * 40}" for n in range(1, 21)).encode()


def choose(view, **files):
    given = [{"name": f"{n}.md", "mimeType": "text/plain", "buffer": b} for n, b in files.items()]
    view.locator("[type=file]").set_input_files(given)


def listed(view, name):
    return view.get_by_role("list", name=name).get_by_role("listitem")


def test_each_uploaded_file_gets_its_outcome(visit, ada, monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", limits.MB)
    ada.archival.upload("same.md", b"Same")
    ada.archival.upload("old.md", b"Old")
    view = visit("Documents")
    choose(view, new=b"New", empty=b"", same=b"Same", old=b"Newer", big=bytes(limits.MB + 1))
    outcomes = ["Added", "Skipped", "Unchanged", "Replaced", "Skipped"]
    expect(listed(view, "Uploads").locator(".badge")).to_have_text(outcomes)
    expect(listed(view, "Uploads")).to_contain_text(["It is empty", "over the limit of 1 MB"])
    expect(listed(view, "Documents")).to_have_count(3)


@pytest.mark.slow
def test_dropped_files_show_progress_on_a_slow_link_and_can_be_cancelled(visit, tab, link, ada):
    view = visit("Documents")
    with link.stalled("name=a.md"):
        drop(tab, [["a.md", "First"], ["b.md", "Second"], ["c.md", "Third"]])
        expect(view.get_by_role("progressbar")).to_have_count(3)
        eventually(lambda: not may_leave(tab))
        press(listed(view, "Uploads").nth(1), "Cancel")
    expect(listed(view, "Uploads").locator(".badge")).to_have_text(["Added", "Cancelled", "Added"])
    assert [document.name for document in ada.archival.documents()] == ["a.md", "c.md"]
    assert may_leave(tab)


@pytest.mark.slow
def test_a_document_is_read_in_parts_with_citations_and_follows_the_store(visit, tab, ada):
    ada.archival.upload("book.md", LONG)
    view = visit("Documents")
    view.get_by_role("link", name="book.md").click()
    expect(view.locator("cite").first).to_contain_text("book.md, Part 1")
    press(view, "Next")
    expect(view).not_to_contain_text("Words of part 1.")
    tab.go_back()
    expect(view).to_contain_text("Words of part 1.")
    ada.archival.remove_document("book.md")
    expect(view).to_contain_text("It has been removed.")


@pytest.mark.slow
def test_a_picture_is_shown_with_its_words(visit, ada, monkeypatch):
    script_ocr(monkeypatch, "TOTAL 42.17")
    ada.archival.upload("receipt.png", grainy(size=(48, 32)))
    view = visit("Documents")
    view.get_by_role("link", name="receipt.png").click()
    expect(view.get_by_role("article")).to_contain_text("TOTAL 42.17")
    expect(view.get_by_role("img")).to_have_js_property("naturalWidth", 48)


@pytest.mark.slow
def test_a_document_that_was_replaced_meanwhile_is_not_removed(visit, tab, ada):
    ada.archival.upload("a.md", b"Seen")
    view = visit("Documents")
    press(view, "Remove a.md")
    ada.archival.upload("a.md", b"Not seen")
    press(tab.get_by_role("dialog"), "Remove")
    expect(tab.get_by_text("changed meanwhile")).to_be_visible()
    assert len(ada.archival.documents()) == 1
    press(view, "Remove a.md")
    press(tab.get_by_role("dialog"), "Remove")
    expect(view).to_contain_text("No documents")


@pytest.mark.slow
def test_it_is_paged_and_filtered_with_times_in_the_agents_zone(visit, ada, clock):
    clock.set("2026-12-01T20:00Z")
    ada.update(timezone="Asia/Tokyo")
    for n in range(33):
        ada.archival.upload(f"Übung {n}.md", b"Text")
    view = visit("Documents")
    expect(listed(view, "Documents")).to_have_count(30)
    view.get_by_label("Filter").fill("übung 0.")
    expect(listed(view, "Documents")).to_have_count(4)
    expect(listed(view, "Documents").first).to_contain_text("Dec 2, 2026")


@pytest.mark.slow
def test_shares_are_marked_and_anyone_can_use_it(visit, audit, server, rt, ada):
    (bob := rt.create_agent("bob")).archival.attach("handbook")
    bob.archival.upload("rules.md", LONG, archive="handbook")
    ada.archival.attach("handbook")
    ada.archival.attach("team")
    view = visit("Documents", token=server.tokens.create("hers", ["ada"]))
    expect(view.get_by_role("option")).to_have_text(["Its own archive", "team"])
    view.get_by_label("Into").select_option("team")
    choose(view, **{MARKUP + "x" * 99: b"Hello", "empty": b""})
    expect(listed(view, "Documents")).to_contain_text(["Shared: handbookRead-only", "Shared: team"])
    expect(view.get_by_role("button", name="Remove")).to_have_count(1)
    audit()
    view.get_by_role("link", name="rules.md").click()
    expect(view.locator("cite").first).to_be_visible()
    audit()


@pytest.mark.slow
def test_a_watched_folder_is_shown_with_what_was_not_read(visit, server, ada, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    (folder / "broken.docx").write_text("Not a document")
    ada.archival.ingest(folder, watch=True)
    expect(listed(visit("Documents"), "Watched folders")).to_contain_text(["broken.docx"])
    assert server.client_for("ada").get(f"/inspector/agents/{ada.id}/folders").status_code == 403

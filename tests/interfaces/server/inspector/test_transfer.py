"""The Import and export view in Chromium."""

from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from tests.support.browsing import drop, press

LINES = b'{"role": "user", "content": "I saw a heron"}\nbroken\n'


def choose(view, name, content):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    view.get_by_label("Choose a file").set_input_files(file)


def download(tab, name):
    with tab.expect_download() as started:
        press(tab, name)
    return started.value


def test_old_chats_go_in_once_with_a_report_of_what_was_skipped(visit, ada):
    view = visit("Import and export")
    choose(view, "old.jsonl", LINES)
    expect(view).to_contain_text("It added 1 message.")
    expect(view).to_contain_text("old.jsonl, line 2")
    drop(view.page, [["old.jsonl", LINES.decode()]])
    expect(view).to_contain_text("It added nothing. Already there: 1 item.")
    assert [message.text for message in ada.recall.messages()] == ["I saw a heron"]


@pytest.mark.slow
def test_a_downloaded_agent_comes_back_as_a_new_one(tab, visit, rt, ada, audit):
    ada.core.set("human", "Keeps bees")
    ada.grant(hosts=["example.com"])
    view = visit("Import and export")
    with ZipFile(download(tab, "Download Markdown").path()) as pages:
        assert any(b"Keeps bees" in pages.read(name) for name in pages.namelist())
    saved = download(tab, "Download Agent File")
    assert saved.suggested_filename == "ada.af"

    tab.get_by_role("link", name="New agent").click()
    expect(view).to_contain_text("Or bring one with you")
    choose(view, "ada.af", saved.path().read_bytes())
    expect(view).to_contain_text("A file grants nothing")
    audit()
    view.get_by_role("link", name="Open ada_2").click()
    expect(tab).to_have_title("Chat · ada_2 · Pagefault")
    assert rt.agent("ada_2").core.get("human").value == "Keeps bees"


@pytest.mark.slow
def test_a_slow_upload_shows_progress_outlasts_the_view_and_can_be_cancelled(visit, link, ada):
    view = visit("Import and export")
    with link.stalled("inspector/import"):
        choose(view, "first.jsonl", LINES)
        press(view, "Cancel")
        expect(view.get_by_role("alert")).to_contain_text("cancelled")
        choose(view, "second.jsonl", LINES)
        expect(view.get_by_role("progressbar")).to_be_visible()
        visit("Settings")
    expect(visit("Import and export")).to_contain_text("Imported second.jsonl. It added 1 message")

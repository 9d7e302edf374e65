"""What stands around every view, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browsing import MARKUP, pay, press, say
from tests.support.mock_provider import call

VIEWS = ("Prompts", "Summaries", "Core memory", "Search", "Facts", "Jobs", "Approvals")
VIEWS += ("Spending", "Erase")


def test_stored_markup_stays_text_and_fits_a_phone_in_every_view(tab, visit, ada, mock, server):
    text = MARKUP + "w" * 100
    links = f"![picture]({server.url}/planted) [run](javascript:document.title=1)"
    ada.update(name=MARKUP, tools=[pay])
    ada.core.set("human", text)
    ada.facts.add(MARKUP, "likes", MARKUP)
    ada.jobs.add(text, every="2h")
    mock.script(f"{text}\n\n{links}", text, call("pay", to=text))
    ada.send(text)
    ada.working.compact()
    ada.send(text)
    tab.set_viewport_size({"width": 360, "height": 700})

    expect(visit().locator(".prose a")).to_have_text(["picture"])
    for name in (None, *VIEWS):
        view = visit(name)
        if name not in ("Spending", "Erase"):
            expect(view).to_contain_text(MARKUP)
        assert tab.locator("main img, body script").count() == 0
        assert view.evaluate("main => main.scrollWidth <= main.clientWidth"), name
        assert tab.evaluate("document.documentElement.scrollWidth") == 360, name


def test_a_newcomer_signs_in_creates_an_agent_and_finds_every_view_in_order(tab, visit, server):
    tab.goto(server.url)
    tab.get_by_label("Token").fill("wrong")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("alert")).to_contain_text("not valid")
    tab.get_by_label("Token").fill(server.token)
    tab.keyboard.press("Enter")

    expect(tab.get_by_role("heading", name="Create your first agent")).to_be_visible()
    assert server.token not in tab.url + tab.evaluate("document.cookie")
    tab.keyboard.type("Ada Byron\n")
    expect(tab.get_by_text("Say hello")).to_be_visible()
    for name in VIEWS:
        expect(visit(name).locator(".note.bad:visible")).to_have_count(0)


def test_a_lost_server_is_reported_and_what_was_typed_is_kept(tab, visit, ada):
    view = visit()
    expect(view.get_by_text("Say hello")).to_be_visible()
    tab.context.set_offline(True)
    say(tab, "Still there?")
    expect(tab.locator("#connection")).to_contain_text("does not answer")

    tab.context.set_offline(False)
    expect(tab.locator("#connection")).to_be_hidden()
    press(view, "Send")
    expect(view.locator(".bubble, .prose")).to_have_text(["Still there?", "OK."])


def test_a_revoked_token_is_reported(tab, server, ada):
    tab.goto(f"{server.url}/?token={server.tokens.create('phone', ['ada'])}")
    expect(tab.get_by_text("Say hello")).to_be_visible()
    server.tokens.revoke("phone")
    tab.get_by_role("link", name="Sign in again").click()
    expect(tab.get_by_label("Token")).to_be_visible()


def test_the_theme_follows_the_system_until_the_other_is_chosen(tab, visit, ada):
    def is_dark():
        colour = tab.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.findall(r"\d+", colour)[0]) < 128

    tab.emulate_media(color_scheme="dark")
    visit("Jobs")
    assert is_dark()
    press(tab, "Light or dark")
    tab.reload()
    assert not is_dark()


@pytest.mark.slow
def test_every_view_of_a_new_agent_passes_the_audit(tab, visit, ada, audit):
    visit()
    for name in tab.get_by_role("navigation", name="Views").get_by_role("link").all_inner_texts():
        visit(name)
        audit()

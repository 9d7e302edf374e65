"""What stands around every view, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browsing import MARKUP, pay, press, say
from tests.support.mock_provider import call
from tests.support.waiting import eventually


def views_in(tab):
    return [name.strip("0123456789") for name in tab.locator("#views a").all_text_contents()]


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
    for name in views_in(tab):
        view = visit(name)
        if name in (
            "Chat",
            "Prompts",
            "Summaries",
            "Core memory",
            "Search",
            "Facts",
            "Jobs",
            "Approvals",
            "Import and export",
        ):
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
    for name in views_in(tab):
        expect(visit(name).locator(".note.bad:visible")).to_have_count(0)


@pytest.mark.slow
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


def test_signing_in_again_takes_a_whole_link_and_keeps_what_was_typed(tab, visit, server, ada):
    view = visit("Settings", token=server.tokens.create("laptop"))
    view.get_by_label("Instructions").fill("Be brief.")
    server.tokens.revoke("laptop")
    press(view, "Save")
    expect(view.get_by_role("alert").filter(has_text="signed out")).to_be_visible()
    expect(tab.locator("body")).not_to_contain_text("Authorization")

    tab.get_by_role("link", name="Sign in again").click()
    tab.get_by_label("Token", exact=True).fill("wrong")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("dialog")).to_contain_text("not valid")
    tab.get_by_label("Token", exact=True).fill(f" {server.url}/?token={server.token} ")
    tab.keyboard.press("Enter")
    expect(tab.locator("#connection")).to_be_hidden()
    press(view, "Save")
    expect(view).to_contain_text("All is saved")
    assert ada.settings.instructions == "Be brief."


@pytest.mark.slow
def test_the_sign_in_page_leads_back_to_the_view_and_its_draft(tab, visit, server, ada, audit):
    visit("Settings", token=server.tokens.create("laptop")).get_by_label("Instructions").fill("Hm")
    server.tokens.revoke("laptop")
    tab.reload()
    audit()
    tab.get_by_label("Token").fill(f"{server.url}/?token={server.token}")
    tab.keyboard.press("Enter")
    expect(tab.get_by_label("Instructions")).to_have_value("Hm")


def stored_in(tab):
    return tab.evaluate("JSON.stringify(localStorage)")


@pytest.mark.slow
def test_signing_out_drops_the_token_and_the_drafts(tab, visit, ada):
    visit("Settings").get_by_label("Instructions").fill("zanzibar")
    assert "zanzibar" in stored_in(tab)
    press(tab, "Sign out")
    press(tab.get_by_role("dialog"), "Sign out")
    expect(tab.get_by_role("heading", name="This server needs a token")).to_be_visible()
    assert "zanzibar" not in stored_in(tab) and tab.context.cookies() == []


@pytest.mark.slow
@pytest.mark.parametrize("end", [lambda it: it.delete(), lambda it: it.forget("zanzibar")])
def test_no_draft_outlives_a_deletion_or_an_erasure_made_elsewhere(tab, visit, rt, ada, end):
    rt.create_agent("bob")
    ada.archival.insert("zanzibar")
    visit("Settings").get_by_label("Instructions").fill("zanzibar")
    switch(tab, "bob")
    expect(tab.get_by_label("Instructions")).to_have_value("")
    tab.get_by_label("Instructions").fill("kept")
    end(ada)
    tab.reload()
    eventually(lambda: "zanzibar" not in stored_in(tab))
    expect(tab.get_by_label("Instructions")).to_have_value("kept")


@pytest.mark.slow
def test_an_agent_that_is_renamed_and_deleted_elsewhere_is_followed(tab, visit, ada):
    view = visit("Settings")
    view.get_by_label("Instructions").fill("zanzibar")
    ada.update(name="grace")
    expect(tab.get_by_role("button", name="Agent: grace")).to_be_visible()
    ada.delete()
    expect(view).to_contain_text("No such agent")
    assert "zanzibar" not in stored_in(tab)


def switch(tab, name, wait=True):
    tab.get_by_role("button", name="Agent: ").click()
    tab.get_by_role("dialog").get_by_role("link", name=name, exact=True).click()
    if wait:
        expect(tab).to_have_title(re.compile(f" · {name} · "))
        expect(tab.locator("main:not([inert])")).to_be_visible()


def test_on_a_slow_link_the_old_agent_takes_no_message(tab, visit, link, rt, ada):
    bob = rt.create_agent("bob", consolidate=False)
    visit()
    box = tab.locator("main textarea").bounding_box()
    with link.stalled(bob.id):
        switch(tab, "bob", wait=False)
        expect(tab.locator("#views")).to_have_attribute("inert", "")
        tab.mouse.click(box["x"] + 5, box["y"] + 5)
        tab.keyboard.type("Too soon\n")
    expect(tab).to_have_title(re.compile("bob"))
    expect(tab.locator("main:not([inert])")).to_be_visible()
    say(tab, "For Bob")
    expect(tab.get_by_role("log")).to_contain_text("OK.")
    assert ada.turns.list() == [] and len(bob.turns.list()) == 1


@pytest.mark.slow
def test_each_agent_remembers_its_conversation(tab, visit, server, rt, ada):
    rt.create_agent("bob")
    ada.send("About the garden", conversation="garden")
    view = visit()
    tab.goto(f"{server.url}/#/ada/chat?conversation=garden")
    expect(view).to_contain_text("About the garden")
    switch(tab, "bob")
    expect(view).not_to_contain_text("About the garden")
    switch(tab, "ada")
    expect(view).to_contain_text("About the garden")
    tab.goto(server.url)
    expect(view).to_contain_text("About the garden")


@pytest.mark.slow
def test_200_agents_are_paged_searched_and_chosen_by_keyboard(tab, visit, link, rt, ada, audit):
    for number in range(199):
        rt.create_agent(f"clerk {number}")
    sizes = []
    tab.on("response", lambda got: "/agents?" in got.url and sizes.append(len(got.json())))
    visit("Settings")
    before, sheet = tab.url, tab.get_by_role("dialog")
    tab.get_by_role("button", name="Agent: ada").press("Enter")
    names = sheet.get_by_role("link")
    expect(names).to_have_count(10)
    for _ in range(2):
        tab.keyboard.press("ArrowDown")
    expect(names.nth(1)).to_be_focused()
    assert tab.url == before
    press(sheet, "Next")
    expect(names.first).to_have_text("clerk 9")
    audit()

    with link.stalled("query=7&", answers=True):
        sheet.get_by_role("searchbox").fill("7")
        sheet.get_by_role("searchbox").fill("K 177")
        expect(names).to_have_text(["clerk 177"])
    rt.create_agent("mark 177")
    expect(names).to_have_text(["clerk 177", "mark 177"])
    tab.keyboard.press("Enter")
    expect(tab).to_have_title("Settings · clerk 177 · Pagefault")
    expect(tab.get_by_role("button", name="Agent: clerk 177")).to_be_focused()
    assert max(sizes) == 11


def test_the_first_tab_stop_skips_to_the_message_box(tab, visit, ada):
    visit()
    tab.get_by_role("button", name="Agent: ada").focus()
    tab.keyboard.press("Shift+Tab")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("textbox", name="Message")).to_be_focused()


def test_a_limited_token_is_offered_nothing_that_it_may_not_do(tab, visit, server, ada):
    view = visit("Settings", token=server.tokens.create("phone", ["ada"]))
    expect(view.get_by_label("Instructions")).to_be_enabled()
    expect(view.get_by_label("Dollars a day")).to_be_disabled()
    for name in ("New agent", "Import and export"):
        expect(tab.get_by_role("link", name=name)).to_have_count(0)
    expect(view.get_by_role("region", name="Grants")).to_have_count(0)
    tab.goto(f"{server.url}/#/new")
    expect(view).to_contain_text("cannot create agents")


@pytest.mark.slow
def test_a_long_name_leaves_the_menu_in_reach_on_a_phone(tab, visit, ada, audit):
    ada.update(name="w" * 100)
    tab.set_viewport_size({"width": 360, "height": 640})
    visit("Import and export")
    opener = tab.get_by_role("button", name="Menu")
    expect(opener).to_be_in_viewport(ratio=1)
    expect(opener).to_be_focused()
    audit()
    opener.press("Enter")
    expect(tab.get_by_role("button", name="Sign out")).to_be_in_viewport(ratio=1)
    tab.keyboard.press("Escape")
    expect(tab.get_by_role("navigation", name="Views")).to_be_hidden()


@pytest.mark.slow
def test_a_redrawn_list_keeps_focus_typed_text_and_open_parts(tab, visit, ada):
    visit("Import and export")
    tab.evaluate("""async () => {
        const { fill, h, keyedList } = await import("./inspector/lib/dom.js");
        const draw = ({ id, text }) =>
            h("details", h("summary", text), h("input", { "aria-label": id }));
        const list = h("div");
        fill(document.querySelector("main"), list);
        window.show = keyedList(list, { key: ({ id }) => id, version: JSON.stringify, draw });
        show([{ id: "a", text: "One" }, { id: "b", text: "Two" }]);
    }""")
    tab.get_by_text("One", exact=True).click()
    tab.get_by_label("a", exact=True).fill("ac")
    tab.keyboard.press("ArrowLeft")
    tab.evaluate('show([{ id: "b", text: "Two" }, { id: "a", text: "Changed" }])')
    tab.keyboard.type("b")
    expect(tab.locator("summary")).to_have_text(["Two", "Changed"])
    expect(tab.get_by_label("a", exact=True)).to_have_value("abc")


@pytest.mark.slow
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
    for name in views_in(tab):
        visit(name)
        audit()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("planted", "complaint"),
    [
        ('h("input")', "label"),
        ('Object.assign(h("p", "Wide"), { style: "width: 400px" })', "sideways"),
        ('h("button", { tabindex: -1 }, "Lost")', "never reaches"),
    ],
)
def test_the_audit_finds_what_is_planted(tab, visit, ada, audit, planted, complaint):
    visit("Import and export")
    plant = f'({{ h }}) => document.querySelector("main").append({planted})'
    tab.evaluate(f'import("./inspector/lib/dom.js").then({plant})')
    with pytest.raises(AssertionError, match=complaint):
        audit()

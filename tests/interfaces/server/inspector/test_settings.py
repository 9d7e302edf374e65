"""The Settings view in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.browsing import BROWSER_ZONE, MARKUP, press
from tests.support.mock_provider import call
from tests.support.pocket import Pocket
from tests.support.skills import make_skill


@pytest.fixture
def pocket(rt, ada, monkeypatch):
    pocket = Pocket(monkeypatch)
    rt.channels.add("ada", "pocket")
    return pocket


def save(view):
    press(view, "Save")
    expect(view).to_contain_text("All is saved")


def test_a_save_sends_only_what_was_typed_and_leaves_anothers_change(visit, ada):
    view = visit("Settings")
    view.get_by_label("Window").fill("16000")
    view.get_by_label("Tokens a day").fill(" 5000 ")
    press(view, f"Use this browser's: {BROWSER_ZONE}")
    ada.update(instructions="Theirs", monthly_tokens=9)
    save(view)
    now = ada.settings
    assert (now.context_tokens, now.daily_tokens, now.timezone) == (16_000, 5_000, BROWSER_ZONE)
    assert (now.instructions, now.monthly_tokens) == ("Theirs", 9)
    expect(view.get_by_label("Instructions")).to_have_value("Theirs")

    view.get_by_label("Tokens a day").fill("")
    save(view)
    assert ada.settings.daily_tokens is None


def test_numbers_are_taken_as_people_write_them(visit, rt, ada):
    rt.spending.set_price("compatible/m", input=2, output=2)
    view = visit("Settings")
    typed = {"Window": "32,000", "Tokens a day": "1.000", "Dollars a day": "$1,50"}
    for label, text in (typed | {"Dollars a month": "1,500"}).items():
        view.get_by_label(label).fill(text)
    press(view, "Save")
    expect(view).to_contain_text("Dollars a month must be a number")
    view.get_by_label("Dollars a month").fill("")
    save(view)
    now = ada.settings
    assert (now.context_tokens, now.daily_tokens, now.daily_usd) == (32_000, 1_000, 1.5)


def test_a_setting_that_changed_meanwhile_is_shown_before_it_is_replaced(visit, ada):
    view = visit("Settings")
    view.get_by_label("Instructions").fill("Mine")
    ada.update(instructions="Theirs")
    press(view, "Save")
    expect(view.get_by_role("alert")).to_contain_text("changed meanwhile")
    expect(view).to_contain_text("Someone else has set this to: Theirs")
    assert ada.settings.instructions == "Theirs"
    save(view)
    assert ada.settings.instructions == "Mine"


@pytest.mark.slow
def test_a_draft_stays_tied_to_what_was_seen_across_a_reload(tab, visit, visit_elsewhere, ada):
    view = visit("Settings")
    view.get_by_label("Instructions").fill("Mine")
    visit("Jobs")
    (other := visit_elsewhere("Settings")).get_by_label("Instructions").fill("Theirs")
    save(other)
    tab.reload()
    expect(visit("Settings").get_by_label("Instructions")).to_have_value("Mine")
    press(view, "Save")
    expect(view.get_by_role("alert")).to_contain_text("changed meanwhile")
    press(view, "Discard")
    expect(view.get_by_label("Instructions")).to_have_value("Theirs")


@pytest.mark.slow
def test_what_is_typed_during_a_slow_save_is_kept(visit, link, ada):
    view = visit("Settings")
    (box := view.get_by_label("Instructions")).fill("One")
    with link.stalled("inspector/.*/settings"):
        press(view, "Save")
        box.fill("One, two")
    expect(view.page.locator("#toast")).to_contain_text("Saved")
    expect(box).to_have_value("One, two")
    assert ada.settings.instructions == "One"
    save(view)
    assert ada.settings.instructions == "One, two"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "text", "cause"),
    [("Time zone", "Mars", "Unknown time zone"), ("Dollars a day", "a lot", "number")],
)
def test_a_bad_value_is_explained_and_saves_nothing(visit, ada, label, text, cause):
    view, before = visit("Settings"), ada.settings
    view.get_by_label("Instructions").fill("Mine")
    view.get_by_label(label).fill(text)
    press(view, "Save")
    expect(view.get_by_role("alert")).to_contain_text(cause)
    expect(view.get_by_label(label)).to_have_value(text)
    assert ada.settings == before


def test_strangers_are_let_in_or_refused(tab, visit, rt, pocket):
    code = pocket.ask("sam", "Hello").split()[-1]
    pocket.ask("eve", "Hello")
    view = visit("Settings")
    press(view.get_by_role("group", name="Eve"), "Refuse")
    expect(view.get_by_role("group", name="Eve")).to_have_count(0)
    press(view, "Let in…")
    expect(tab.get_by_role("dialog")).to_contain_text(code)
    press(tab, "Let in")
    expect(view.get_by_role("group", name="Sam")).to_contain_text("talks to")
    [sam] = rt.channels.get("ada", "pocket").contacts
    assert (sam.id, sam.role) == ("sam", "person")

    press(view, "Remove…")
    press(tab, "Remove")
    expect(view.get_by_role("group", name="Sam")).to_have_count(0)
    assert rt.channels.get("ada", "pocket").contacts == []


@pytest.mark.slow
def test_a_proposed_skill_is_shown_whole_and_holds_only_for_its_text(tab, visit, ada, mock, shelf):
    make_skill(shelf, "tea")
    ada.grant(skills=[shelf])
    mock.script(call("save_skill", name="toast", description="Toast.", instructions="Brown it."))
    ada.send("Learn toast")
    skills = visit("Settings").get_by_role("region", name="Skills")
    expect(skills.get_by_role("article")).to_contain_text("Brown it.")
    press(skills, "Approve")
    skills.locator("summary", has_text="written by the agent").click()
    expect(skills.locator("details pre")).to_have_text("Brown it.")

    mock.script(call("save_skill", name="tea", old="water", instructions="milk"))
    ada.send("Improve tea")
    expect(skills.locator("del, ins")).to_have_text(["Boil water.", "Boil milk."])
    make_skill(shelf, "tea", body="Newer.")
    press(skills, "Approve")
    expect(tab.locator("#toast")).to_contain_text("changed")
    assert ada.skills.get("tea").instructions == "Newer."


@pytest.mark.slow
def test_an_agent_is_deleted_only_by_its_name(tab, visit, link, rt, ada):
    rt.create_agent("bob")
    ada.archival.attach("handbook")
    press(visit("Settings"), "Delete agent…")
    tab.keyboard.type("bob\n")
    expect(tab.get_by_role("dialog")).to_contain_text("nothing was deleted")
    tab.get_by_label("Type its name").fill("ada")
    with link.stalled(rf"v1/agents/{ada.id}\??$", answers=True):
        press(tab, "Delete for good")
        expect(tab.get_by_role("main")).to_contain_text("No such agent")
    expect(tab.get_by_role("dialog", name="What remains")).to_contain_text("'handbook'")
    expect(tab).to_have_title("Chat · bob · Pagefault")
    assert [agent.name for agent in rt.agents()] == ["bob"]


@pytest.mark.slow
def test_a_full_view_and_its_sheets_pass_the_audit(tab, visit, ada, pocket, shelf, audit):
    for number in range(12):
        make_skill(shelf, f"skill-{number}", description="w" * 200)
    ada.grant(skills=[shelf], hosts=["example.com"])
    pocket.ask("sam", "Hello", name=MARKUP)
    view = visit("Settings")
    expect(view.get_by_role("region", name="Grants")).to_contain_text("example.com")
    expect(view.locator("details")).to_have_count(10)
    view.get_by_label("Instructions").fill("Unsaved")
    audit()
    for name in ("Let in…", "Delete agent…"):
        press(view, name)
        audit()
        tab.keyboard.press("Escape")

"""The Facts view in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.browsing import MARKUP, press


def held(ada):
    return [fact.text for fact in ada.facts.all()]


def rows(view):
    return view.get_by_role("listitem")


@pytest.fixture
def porto(ada):
    return ada.facts.add("User", "lives in", "Porto", since="2020-01-01")


def test_a_fact_ends_on_the_timeline_where_the_next_begins(visit, ada, porto):
    ada.facts.add("User", "lives in", "Lisbon", since="2024-01-01")
    view = visit("Facts")
    new, old = (bar.bounding_box() for bar in view.locator(".track i").all())
    assert old["x"] + old["width"] == pytest.approx(new["x"], abs=1)
    expect(view).to_contain_text("Jan 1, 2020 to Jan 1, 2024")
    press(view, "Restore: User lives in Porto")
    expect(view).to_contain_text("since Jan 1, 2020")


def test_an_expired_fact_is_not_shown_as_current(visit, ada, porto, clock):
    clock.set("2026-12-01T12:00Z")
    ada.facts.add("User", "has", "a cold", expires_at="2026-12-05")
    clock.set("2026-12-06T12:00Z")
    view = visit("Facts")
    expect(rows(view).first).to_contain_text("ExpiredDec 1, 2026 to Dec 5, 2026")
    view.get_by_label("Current").check()
    expect(rows(view).locator("p")).to_have_text(held(ada))


@pytest.mark.slow
def test_a_fact_is_added_corrected_and_ended_in_the_agents_zone(visit, tab, ada):
    ada.update(timezone="Asia/Tokyo")
    view, sheet = visit("Facts"), tab.get_by_role("dialog")
    press(view, "Add a fact")
    for label, text in {"Relation": "lives in", "Value": "Kyto", "Since": "2021-03-01"}.items():
        sheet.get_by_label(label).fill(text)
    press(sheet, "Add")
    expect(view).to_contain_text("since Mar 1, 2021")

    ada.core.set("human", "Lives in Kyto")
    press(view, "Correct: User lives in Kyto")
    expect(sheet.get_by_label("Since")).to_have_value("2021-03-01")
    sheet.get_by_label("Value").fill("Kyoto")
    press(sheet, "Correct")
    expect(rows(view).locator(".badge")).to_have_text(["Current", "Withdrawn"])
    assert ada.core.get("human").value == "Lives in Kyoto"

    press(view, "End: User lives in Kyoto")
    sheet.get_by_label("Ended on").fill("2024-04-01")
    press(sheet, "End it")
    expect(view).to_contain_text("Mar 1, 2021 to Apr 1, 2024")
    assert ada.facts.all()[0].held_from.isoformat() == "2024-03-31T15:00:00+00:00"


@pytest.mark.slow
def test_a_fact_that_changed_meanwhile_is_left_alone_and_the_typing_kept(visit, tab, ada, porto):
    view, sheet = visit("Facts"), tab.get_by_role("dialog")
    press(view, "Correct: User lives in Porto")
    sheet.get_by_label("Value").fill("Oporto")
    ada.facts.add("User", "lives in", "Lisbon")
    press(sheet, "Correct")
    expect(tab.get_by_text("changed meanwhile")).to_be_visible()
    expect(view).to_contain_text("Lisbon")
    assert len(ada.facts.all(past=True)) == 2
    press(view, "Correct: User lives in Porto")
    expect(sheet.get_by_label("Value")).to_have_value("Oporto")


@pytest.mark.slow
def test_it_fetches_a_page_and_a_slow_answer_never_replaces_a_newer(visit, tab, link, ada):
    for n in range(70):
        ada.facts.add("Sam", "likes", f"thing {n}")
    with tab.expect_response("**/facts/latest?*") as first:
        view = visit("Facts")
    assert len(first.value.json()) == 31
    press(view, "Next")
    expect(rows(view).first).to_contain_text("thing 39")
    with link.stalled("query=5", answers=True):
        view.get_by_label("Filter").fill("5")
        view.get_by_label("Filter").fill("thing 0")
    expect(rows(view)).to_have_count(7)
    tab.reload()
    expect(rows(view)).to_have_count(7)


@pytest.mark.slow
def test_anyone_can_use_it(visit, tab, audit, ada, porto):
    ada.facts.add("User", "lives in", "Lisbon", since="2024-01-01")
    ada.facts.add("User", "lives in", "Faro", since="2090-01-01")
    ada.facts.withdraw(ada.facts.add(MARKUP, "likes", "x" * 200).ref)
    view = visit("Facts")
    audit()
    for name in ("Add a fact", "End: User lives in Lisbon"):
        press(view, name)
        audit()
        tab.keyboard.press("Escape")

"""The New agent view in Chromium."""

from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.support.browsing import BROWSER_ZONE, press


def test_a_presets_job_runs_at_its_hour_in_the_browsers_zone(tab, visit, rt):
    view = visit()
    expect(view.get_by_label("Time zone")).to_have_value(BROWSER_ZONE)
    view.get_by_label("Name", exact=True).fill("ada")
    view.get_by_role("radio", name="Daily briefing").check()
    view.get_by_label("about you").fill("I am Sam.")
    press(view, "Create agent")
    expect(tab).to_have_title("Chat · ada · Pagefault")
    ada = rt.agent("ada")
    assert ada.jobs.list()[0].next_run.astimezone(ZoneInfo(BROWSER_ZONE)).hour == 8
    assert ada.core.get("human").value == "I am Sam." and ada.core.get("agenda")


@pytest.mark.slow
def test_a_taken_name_and_a_reload_lose_nothing(tab, visit, rt, ada, audit):
    view = visit()
    tab.get_by_role("link", name="New agent").click()
    view.get_by_role("radio", name="Researcher").check()
    view.get_by_label("Name", exact=True).fill("ada")
    view.get_by_label("Time zone").fill("asia/tokyo")
    press(view, "Create agent")
    expect(view.get_by_role("alert")).to_contain_text("'ada'")
    audit()

    tab.reload()
    expect(view).to_contain_text("grants nothing")
    view.get_by_label("Name", exact=True).fill("bob")
    press(view, "Create agent")
    expect(tab).to_have_title("Chat · bob · Pagefault")
    bob = rt.agent("bob").settings
    assert (bob.timezone.lower(), bob.max_steps) == ("asia/tokyo", 40)
    tab.get_by_role("link", name="New agent").click()
    expect(view.get_by_label("Name", exact=True)).to_have_value("")

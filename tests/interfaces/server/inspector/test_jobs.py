"""The Jobs view in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browsing import BROWSER_ZONE, press


def test_a_job_is_added_run_and_paused(visit, ada, mock):
    mock.script("Nothing is due.")
    view = visit("Jobs")
    view.get_by_label("Prompt").fill("Check the calendar")
    view.get_by_label("When").fill("2h")
    press(view, "Add")
    press(view, "Run now")
    expect(view.locator(".leaf")).to_contain_text("Nothing is due.")
    press(view, "Pause")
    expect(view.get_by_role("button", name="Resume")).to_be_visible()
    assert [job.status for job in ada.jobs.list()] == ["paused"]


def test_a_job_is_in_the_browsers_zone_until_that_is_changed(tab, visit, ada):
    view = visit("Jobs")
    expect(view.get_by_label("Time zone")).to_have_value(BROWSER_ZONE)
    view.get_by_label("Prompt").fill("Brief me")
    view.get_by_label("When").fill("weekday at 8")
    press(view, "Add")
    card = view.get_by_role("article")
    expect(card).to_contain_text(re.compile(r"8:00\sAM \(America/New_York\)"))
    [job] = ada.jobs.list()
    assert (job.timezone, job.next_run.hour) == (BROWSER_ZONE, 8)

    press(card, "Change zone")
    tab.get_by_role("dialog").get_by_label("Time zone").fill("UTC")
    press(tab.get_by_role("dialog"), "Save")
    expect(card).to_contain_text(re.compile(r"8:00\sAM \(UTC\)For you: .*[34]:00\sAM \(America"))


@pytest.mark.slow
def test_finished_jobs_and_triggers_are_shown_as_they_are(visit, ada, clock, tmp_path, audit):
    (folder := tmp_path / "inbox").mkdir()
    ada.grant(read_folders=[folder])
    ada.jobs.add("Sort", on_change=folder, name="sort")
    hook = ada.jobs.add("Report", on_webhook="${HOOK_SECRET}", name="deploys")
    ada.jobs.add("Remind me", at="in 1h", name="once")
    view = visit("Jobs")
    once, sort, deploys = (view.get_by_role("article", name=n) for n in ("once", "sort", "deploys"))
    expect(sort).to_contain_text("Waits for a change")
    expect(deploys).to_contain_text(hook.hook_path)
    expect(deploys.get_by_role("button")).to_have_text(["Run now", "Pause", "Remove"])
    clock.advance(hours=1)
    expect(once.get_by_role("button")).to_have_text(["Run again", "Remove"])
    once.get_by_text("Runs", exact=True).click()
    expect(once.locator(".leaf time")).to_contain_text("(UTC)")
    audit()


@pytest.mark.slow
def test_a_job_that_changed_behind_a_slow_link_is_not_removed(tab, visit, link, ada):
    ada.jobs.add("Seen", every="2h", name="check")
    view = visit("Jobs")
    view.get_by_label("Prompt").fill("Half typed")
    with link.stalled("jobs/latest"):
        ada.jobs.add("Not seen", every="2h", name="check", replace=True)
        press(view, "Remove")
        press(tab.get_by_role("dialog"), "Remove")
        expect(tab.locator("#toast")).to_contain_text("changed meanwhile")
    expect(view.get_by_role("article")).to_contain_text("Not seen")
    tab.reload()
    expect(view.get_by_label("Prompt")).to_have_value("Half typed")
    press(view, "Remove")
    press(tab.get_by_role("dialog"), "Remove")
    expect(view.get_by_text("No jobs")).to_be_visible()


@pytest.mark.slow
def test_jobs_and_runs_come_a_page_at_a_time(visit, ada):
    first = ada.jobs.add("Check", every="2h", name="first")
    for _ in range(11):
        ada.jobs.run(first)
    for _ in range(20):
        ada.jobs.add("Check", every="2h")
    view = visit("Jobs")
    expect(view.get_by_role("article")).to_have_count(20)
    press(view, "Next")
    view.get_by_role("article", name="first").get_by_text("Runs", exact=True).click()
    expect(view.locator(".leaf")).to_have_count(10)
    press(view, "Older runs")
    expect(view.locator(".leaf")).to_have_count(1)

"""The Jobs view in Chromium."""

from playwright.sync_api import expect

from tests.support.browsing import press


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

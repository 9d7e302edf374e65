"""When an agent's time zone is changed, or a wrong clock is corrected."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from pagefault import tool
from tests.support.jobs import live, outcomes, posted, set_reminders
from tests.support.mock_provider import HttpError, call
from tests.support.waiting import eventually

TOKYO = "Asia/Tokyo"


def local(job):
    return f"{job.next_run:%d %H:%M %Z}"


@pytest.fixture
def correct(clock):
    """Puts the clock a year ahead, and gives the function that puts it right."""

    def jump():
        true = clock.now()
        clock.advance(days=365)
        return lambda: clock.set(true + timedelta(minutes=5))

    return jump


@pytest.mark.parametrize(
    ("timing", "expected"),
    [
        ({"every": "day at 8"}, "02 08:00 JST"),
        ({"at": "tomorrow 9am"}, "02 09:00 JST"),
        ({"at": datetime.fromisoformat("2030-01-05T09:00")}, "05 09:00 JST"),
        ({"at": "2030-01-05T09:00Z"}, "05 18:00 JST"),
        ({"at": timedelta(hours=2)}, "01 23:00 JST"),
        ({"every": "2h"}, "01 23:00 JST"),
        ({"cron": "0 8 * * *", "timezone": "UTC"}, "02 08:00 UTC"),
    ],
)
def test_a_job_that_was_given_no_zone_follows_its_agents(rt, clock, ada, timing, expected):
    job = ada.jobs.add("Go.", **timing)
    clock.advance(minutes=30)
    ada.update(timezone=TOKYO)
    job = ada.jobs.get(job)
    assert local(job) == expected
    clock.set(job.next_run - timedelta(minutes=2))
    live(rt, clock, 1, 1)
    assert not outcomes(ada, job)
    live(rt, clock, 1, 1)
    assert outcomes(ada, job) == ["posted"]


def test_reminders_paused_jobs_and_defined_jobs_follow_the_zone(rt, ada, mock):
    set_reminders(ada, mock, ("every day at 8", "Stretch."))
    paused = ada.jobs.pause(ada.jobs.add("Go.", at="tomorrow 9am"))
    rt.apply_file("daily-briefing", "ada", context_tokens=8_000)
    ada.update(timezone=TOKYO)
    ada.jobs.resume(paused)
    assert [*map(local, ada.jobs.list())] == ["02 08:00 JST", "02 09:00 JST", "02 08:00 JST"]


@pytest.mark.sqlite
def test_an_older_job_follows_the_zone_unless_it_had_another(home, ada):
    ada.jobs.add("Here.", cron="0 8 * * *")
    ada.jobs.add("There.", cron="0 8 * * *", timezone="Europe/Berlin")
    with closing(sqlite3.connect(home / "pagefault.db")) as db, db:
        db.execute("UPDATE job SET own_zone = NULL, timed_at = NULL")
    ada.update(timezone="Europe/Berlin")
    ada.update(timezone=TOKYO)
    assert [job.timezone for job in ada.jobs.list()] == [TOKYO, "Europe/Berlin"]


@pytest.mark.parametrize("timing", [{"every": "1h"}, {"cron": "0 * * * *"}])
@pytest.mark.parametrize("added", ["before", "during"])
def test_an_hourly_job_goes_on_hourly_once_the_clock_is_corrected(
    rt, clock, ada, correct, timing, added
):
    job = added == "before" and ada.jobs.add("Go.", **timing)
    put_right = correct()
    job = job or ada.jobs.add("Go.", **timing)
    rt.run_pending()
    put_right()
    rt.run_pending()
    earlier = len(outcomes(ada, job))
    live(rt, clock, 30, 6)
    assert len(outcomes(ada, job)) == earlier + 3


def test_a_worker_notices_the_correction(rt, clock, ada, correct):
    job = ada.jobs.add("Go.", every="1h")
    put_right = correct()
    with rt.worker():
        eventually(lambda: outcomes(ada, job) == ["posted"], seconds=30)
        put_right()
        eventually(lambda: ada.jobs.get(job).next_run.year == 2030, seconds=30)


def test_a_small_step_back_repeats_no_run(rt, clock, ada):
    job = ada.jobs.add("Pay.", cron="0 13 * * *")
    live(rt, clock, 60, 1)
    clock.advance(minutes=-20)
    live(rt, clock, 5, 8)
    assert outcomes(ada, job) == ["posted"]


def test_one_offs_keep_their_meaning_through_a_clock_that_was_ahead(rt, clock, ada, mock, correct):
    set_reminders(ada, mock, ("in 3h", "Rang early."))
    payment = ada.jobs.add("Pay.", at="in 3h")
    put_right = correct()
    ada.jobs.add("Remind me of the oven.", at="in 1h")
    rt.run_pending()
    posted(ada)
    put_right()
    rt.run_pending()
    live(rt, clock, 60, 1)
    assert "oven" in "".join(posted(ada))
    live(rt, clock, 60, 2)
    assert "Rang early." in "".join(posted(ada)) and len(outcomes(ada, payment)) == 1


def test_a_clock_that_was_behind_brings_no_one_off_forward(rt, clock, ada):
    rung = ada.jobs.add("Remind me of tea.", at="in 1h")
    job = ada.jobs.add("Go.", at="in 2 days")
    live(rt, clock, 60, 1)
    clock.set("1970-01-01T00:00Z")
    rt.run_pending()
    clock.set("2030-01-01T14:00Z")
    rt.run_pending()
    assert ada.jobs.get(job).next_run == datetime(2030, 1, 3, 12, tzinfo=UTC)
    assert not outcomes(ada, job) and len(outcomes(ada, rung)) == 1


def test_a_retry_and_a_consolidation_come_back_with_the_clock(rt, clock, ada, mock, correct):
    put_right = correct()
    ada.send("I live in Oslo, and have done so for years.")
    job = ada.jobs.add("Go.", at="now")
    mock.script(HttpError(401))
    rt.run_pending()
    put_right()
    live(rt, clock, 20, 4)
    assert outcomes(ada, job) == ["posted"]
    assert any(each.purpose not in ("reply", "summary") for each in rt.spending.usage())


def test_what_was_spent_or_set_in_the_future_does_not_count_today(ada, mock, correct, monkeypatch):
    monkeypatch.setattr("pagefault.foundation.limits.REMINDERS_A_DAY", 1)
    ada.update(daily_tokens=10_000)
    put_right = correct()
    set_reminders(ada, mock, ("in 1h", "One."))
    while ada.send("More").stop_reason != "budget":
        pass
    put_right()
    set_reminders(ada, mock, ("in 1h", "Two."))
    assert len(ada.jobs.list()) == 2


def test_a_request_made_in_the_future_lapses_in_time(rt, clock, ada, mock, correct):
    ada.update(tools=[tool(name="pay", requires_approval=True)(lambda: "Paid.")])
    put_right = correct()
    mock.script(call("pay"))
    turn_id = ada.send("Pay Bo").turn_id
    put_right()
    rt.run_pending()
    assert ada.approvals.list()
    live(rt, clock, 7 * 24 * 60, 1)
    assert ada.turns.get(turn_id).stop_reason == "lapsed"


@pytest.mark.sqlite
def test_a_lease_from_the_future_is_taken_over(rt, home, ada):
    turn = ada.submit("Hello")
    year_ahead = (datetime.now(UTC) + timedelta(days=365)).timestamp()
    with closing(sqlite3.connect(home / "pagefault.db")) as db, db:
        db.execute("UPDATE work SET holder = '1 a rebooted', held_until = ?", [year_ahead])
    rt.run_pending()
    assert ada.turns.get(turn.id).status == "done"

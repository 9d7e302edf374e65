from datetime import UTC, datetime

import pytest

from pagefault import ConflictError, NotFoundError, PagefaultError, tool
from tests.support.jobs import live, outcomes, posted
from tests.support.mock_provider import HttpError, call


def test_a_job_runs_when_due_in_its_own_conversation_and_posts_to_the_main_one(
    rt, clock, ada, mock
):
    job = ada.jobs.add("What changed?", every="1h")
    mock.script("Two notes changed.")
    live(rt, clock, 59, 1)
    assert not mock.requests

    live(rt, clock, 1, 3)

    assert outcomes(ada, job) == ["posted"]
    assert "What changed?" in ada.recall.messages(conversation=job.conversation)[0].text
    (said,) = ada.recall.messages(conversation="main")
    assert (said.role, said.text) == ("assistant", "Two notes changed.")
    assert posted(ada) == ["Two notes changed."]
    assert posted(ada) == []


def test_the_next_chat_turn_sees_a_post_once_and_only_extends_the_prompt(rt, clock, ada, mock):
    ada.send("Hello")
    ada.jobs.add("Ask about the dentist.", at="in 5 minutes")
    mock.script("Shall I book the dentist?")
    live(rt, clock, 5, 1)

    ada.send("Yes please")
    ada.send("Thanks")

    first, _, answer, last = (request.body["messages"] for request in mock.requests)
    assert answer[: len(first)] == first and last[: len(answer)] == answer
    assert str(answer[-1]).index("book the dentist") < str(answer[-1]).index("Yes please")
    assert str(last).count("book the dentist") == 1
    assert not mock.rejections


def test_many_long_posts_leave_room_for_the_chat(rt, clock, ada, mock):
    ada.update(overflow="slide")
    ada.jobs.add("Report.", every="1h")
    mock.script(*(f"Report {n}. " + "detail " * 250 for n in range(14)))
    live(rt, clock, 60, 14)

    assert ada.send("And the last one?").stop_reason == "end_turn"
    assert "Report 13." in mock.requests[-1].last.text
    assert len(posted(ada)) == 14 and not mock.rejections


@pytest.mark.parametrize("reply", ["[silent]", " [SILENT]. ", "Silent", "No news.\n\n[silent]"])
def test_a_run_with_nothing_to_say_stays_silent(rt, clock, ada, mock, reply):
    job = ada.jobs.add("Any news?", every="1h")
    mock.script(reply)
    live(rt, clock, 60, 1)
    assert outcomes(ada, job) == ["silent"]
    assert not posted(ada) and not ada.recall.messages(conversation="main")


def test_a_reply_that_only_begins_like_silence_is_posted(rt, clock, ada, mock):
    ada.jobs.add("What is on tonight?", every="1d")
    mock.script("Silent Night, at eight.")
    live(rt, clock, 24 * 60, 1)
    assert posted(ada) == ["Silent Night, at eight."]


def test_after_downtime_a_one_off_runs_late_and_an_hourly_job_catches_up_once(rt, clock, ada, mock):
    clock.set("2030-01-01T08:00Z")
    once = ada.jobs.add("Take the pill.", at="09:00")
    hourly = ada.jobs.add("Check the mail.", cron="0 * * * *")

    live(rt, clock, 3 * 24 * 60 + 10, 1)
    live(rt, clock, 1, 2)

    assert outcomes(ada, once) == outcomes(ada, hourly) == ["posted"]
    assert all("it was due Tue 2030-01-01 09:00" in r.last.text for r in mock.requests)
    once, hourly = ada.jobs.list()
    assert (once.status, once.next_run) == ("done", None)
    assert hourly.next_run == datetime(2030, 1, 4, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 1 * * *", "2026-10-31T12:00Z", ["11-01 05:30", "11-02 06:30"]),
        ("30 2 * * *", "2027-03-13T12:00Z", ["03-14 07:00", "03-15 06:30"]),
    ],
)
def test_a_daily_job_runs_once_on_the_day_the_clocks_change(rt, clock, ada, cron, start, expected):
    clock.set(start)
    job = ada.jobs.add("Go.", cron=cron, timezone="America/New_York")
    ada.update(timezone="Asia/Tokyo")
    live(rt, clock, 30, 96)
    assert [f"{run.started_at:%m-%d %H:%M}" for run in ada.jobs.history(job.name)] == expected


def test_a_run_that_is_still_being_retried_holds_the_next_back(rt, clock, ada, mock):
    job = ada.jobs.add("Go.", every="10s")
    mock.script(HttpError(401))
    for _ in range(5):
        clock.advance(seconds=10)
        rt.run_pending()
        mock.respond = lambda request: HttpError(401) if len(mock.requests) < 3 else None
        runs = ada.jobs.history(job.name)
        assert [run.outcome for run in runs].count("running") <= 1
    assert runs[0].ended_at <= runs[1].started_at


def test_run_pending_returns_though_a_job_outlasts_its_interval(rt, clock, ada, mock):
    job = ada.jobs.add("Go.", every="1m")
    mock.respond = lambda request: clock.advance(minutes=2)
    live(rt, clock, 1, 1)
    assert outcomes(ada, job) == ["posted"]


def test_a_heartbeat_calls_no_model_until_something_changes(rt, clock, ada, mock):
    job = ada.jobs.add("Anything to follow up?", every="30m", heartbeat=True)
    own_notes = [
        call("core_memory_append", label="human", content="Is quiet."),
        call("archival_memory_insert", content="Looked once."),
    ]
    mock.script(own_notes, "Nothing yet.")
    live(rt, clock, 30, 3)
    assert outcomes(ada, job) == ["posted", "unchanged", "unchanged"]
    assert len(mock.requests) == 2

    for change in (
        lambda: ada.send("My exam is on Friday."),
        lambda: ada.archival.insert("A new note."),
        lambda: ada.core.set("human", "Name: Sam"),
    ):
        change()
        live(rt, clock, 30, 2)
        assert outcomes(ada, job)[-2:] == ["posted", "unchanged"]


def test_a_heartbeat_is_told_what_is_new(rt, clock, ada, mock):
    ada.jobs.add("Anything to follow up?", every="30m", heartbeat=True)
    live(rt, clock, 30, 1)
    note = ada.archival.insert("A new note.")
    live(rt, clock, 30, 1)
    assert f"New since you last looked: {note.ref}." in mock.requests[-1].last.text


def test_a_run_that_needs_approval_says_so_and_waits(rt, clock, ada, mock):
    ada.update(tools=[tool(name="pay", requires_approval=True)(lambda: "Paid.")])
    job = ada.jobs.add("Pay the rent.", every="1h")
    mock.script(call("pay"), "It is paid.")
    live(rt, clock, 60, 3)
    (notice,) = posted(ada)
    assert "approval" in notice and outcomes(ada, job) == ["running"]

    ada.approvals.approve(ada.approvals.list()[0].id)
    rt.run_pending()
    assert posted(ada)[0] == "It is paid."


def test_forgetting_reaches_a_jobs_prompt_and_its_posts(rt, clock, ada, mock):
    ada.jobs.add("Ask after Quillon.", every="1h", name="Quillon")
    mock.script("How is Quillon?")
    live(rt, clock, 60, 1)
    ada.forget("Quillon")
    live(rt, clock, 60, 1)
    ada.send("Hello")
    assert "Quillon" not in str([ada.jobs.list(), ada.jobs.take_posts(), mock.requests[1:]])


def test_an_abandoned_heartbeat_costs_one_call_in_two_weeks(rt, clock, ada, mock):
    ada.jobs.add("Check in.", every="30m", heartbeat=True)
    live(rt, clock, 4 * 60, 14 * 6)
    assert len(mock.requests) == 1


@pytest.mark.parametrize("heartbeat", [False, True])
def test_repeated_failures_pause_a_job_and_say_so_once(rt, clock, ada, mock, heartbeat):
    job = ada.jobs.add("Check in.", every="30m", heartbeat=heartbeat)
    mock.respond = lambda request: HttpError(401)
    live(rt, clock, 30, 30)

    assert outcomes(ada, job) == ["failed"] * 3
    assert len(mock.requests) <= 9
    assert ada.jobs.get(job.name).status == "paused"
    (notice,) = posted(ada)
    assert "3 times in a row" in notice and "valid key" in notice

    mock.respond = None
    ada.jobs.resume(job.name)
    live(rt, clock, 30, 1)
    assert outcomes(ada, job)[-1] == "posted"


def test_a_one_off_that_fails_says_so_and_runs_again_when_resumed(rt, clock, ada, mock):
    job = ada.jobs.add("Remind me of the train.", at="in 1 hour")
    mock.script(HttpError(400))
    live(rt, clock, 60, 1)
    assert "Remind me of the train." in posted(ada)[0]

    ada.jobs.resume(job.name)
    rt.run_pending()
    assert outcomes(ada, job) == ["failed", "posted"]


def test_a_goal_carries_its_task_note_on_until_it_is_marked_done(rt, clock, ada, mock):
    job = ada.jobs.add("Survey the field.", every="1h", until_done=True)
    mock.script(call("working_memory_update", content="Read 1 of 2."), "[silent]")
    live(rt, clock, 60, 1)
    ada.working.compact(conversation=job.conversation)
    mock.script("The survey is ready. [done]")
    live(rt, clock, 60, 3)

    assert "Read 1 of 2." in str(mock.requests[-1].body["messages"])
    assert outcomes(ada, job) == ["silent", "posted"]
    assert posted(ada) == ["The survey is ready."]
    assert ada.jobs.get(job.name).status == "done"


def test_a_goal_stops_at_its_limit_and_says_so(rt, clock, ada, mock):
    job = ada.jobs.add("Prove it.", every="1h", until_done=True, max_runs=2)
    mock.respond = lambda request: "[silent]"
    live(rt, clock, 60, 4)
    assert len(mock.requests) == 2
    assert "short of its goal" in posted(ada)[0]

    ada.jobs.resume(job.name)
    live(rt, clock, 60, 4)
    assert len(mock.requests) == 4


def test_a_paused_job_skips_its_runs_but_can_be_run_by_hand(rt, clock, ada, mock):
    job = ada.jobs.add("Go.", every="1h", name="go")
    assert ada.jobs.pause("go").next_run is None
    live(rt, clock, 60, 3)
    mock.script("By hand.")
    assert ada.jobs.run(job.id).text == "By hand."

    assert ada.jobs.resume("go").next_run == datetime(2030, 1, 1, 16, tzinfo=UTC)
    rt.run_pending()
    assert len(mock.requests) == 1


def test_removing_a_job_cancels_its_run_and_clears_its_goal(rt, clock, ada, mock):
    job = ada.jobs.add("Go.", every="1h", name="go")
    mock.script(call("working_memory_update", content="Halfway."), HttpError(401))
    live(rt, clock, 60, 1)
    with pytest.raises(ConflictError, match="under way"):
        ada.jobs.run("go")

    ada.jobs.remove("go")
    live(rt, clock, 60, 2)

    assert len(mock.requests) == 2 and not ada.jobs.list()
    assert ada.turns.list(conversation=job.conversation)[0].stop_reason == "cancelled"
    with pytest.raises(NotFoundError):
        ada.jobs.history("go")


def test_a_deleted_agents_jobs_go_with_it(rt, clock, ada, mock):
    ada.jobs.add("Go.", every="1h")
    ada.delete()
    live(rt, clock, 60, 2)
    assert not mock.requests


def test_a_name_is_unique_for_an_agent_and_replace_keeps_history_and_timing(rt, clock, ada):
    ada.jobs.add("Old.", every="1h", name="mail")
    rt.create_agent("bob", model="compatible/m", base_url=ada.settings.base_url).jobs.add(
        "His.", every="1d", name="mail"
    )
    with pytest.raises(ConflictError):
        ada.jobs.add("New.", every="1h", name="mail")
    live(rt, clock, 90, 1)

    job = ada.jobs.add("New.", every="60m", name="mail", replace=True)
    assert (job.prompt, job.runs, job.next_run.hour) == ("New.", 1, 14)
    assert ada.jobs.add("New.", every="10m", name="mail", replace=True).next_run.minute == 40


@pytest.mark.parametrize(
    "bad",
    [
        {"prompt": " "},
        {"name": "a\nb"},
        {"max_runs": 0},
        {"webhook": "example.org/hook"},
        {"webhook": "https://example .org/hook"},
    ],
)
def test_a_bad_job_is_refused_whole(ada, bad):
    with pytest.raises(PagefaultError):
        ada.jobs.add(**{"prompt": "Go.", "every": "1h"} | bad)
    assert not ada.jobs.list()


def test_a_jobs_prompt_is_not_remembered_as_something_the_user_said(rt, clock, ada):
    ada.jobs.add("Look for zebras.", every="1h")
    live(rt, clock, 60, 1)
    assert not ada.recall.search("zebras")

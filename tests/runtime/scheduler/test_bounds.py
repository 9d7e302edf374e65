"""What a job may spend, how long it may wait, and what is said when nothing will run it."""

import lzma
from datetime import timedelta

import pytest

from pagefault import NotFoundError, Notice, Runtime, ToolReturned, tool
from pagefault.testing import FakeClock
from tests.promises.released import READ_AT, STORES, opened
from tests.support.jobs import live, outcomes, posted, set_reminders
from tests.support.mock_provider import call
from tests.support.tools import results

DAY = 24 * 60


@pytest.fixture
def paid(ada):
    paid = []
    ada.update(tools=[tool(name="pay", requires_approval=True)(lambda: paid.append(1))])
    return paid


def spent_by_jobs(rt):
    return sum(each.input_tokens + each.output_tokens for each in rt.spending.usage() if each.job)


@pytest.mark.slow
def test_reminders_have_a_daily_budget_by_default_and_the_user_is_told_once(rt, clock, ada, mock):
    set_reminders(ada, mock, *[("every 15m", f"Stretch {n}.") for n in range(20)])
    mine = ada.jobs.add("Report.", at="in 2h")
    live(rt, clock, 15, 8)

    posts = posted(ada)
    assert 100_000 <= spent_by_jobs(rt) < 108_000
    assert sum("budget" in post for post in posts) == 1
    assert sum("Stretch" in post for post in posts) == 20 * 8
    assert outcomes(ada, mine) == ["posted"]
    first = ada.jobs.list()[0]
    assert outcomes(ada, first)[-1] == "budget"
    live(rt, clock, DAY, 1)
    assert outcomes(ada, first)[-1] == "posted"


def test_the_budget_stops_a_run_between_its_steps(rt, clock, ada, mock):
    set_reminders(ada, mock, ("in 1h", "Look into it."))
    ada.update(reminder_daily_tokens=3_000)
    mock.respond = lambda request: call("conversation_search", query=f"{len(mock.requests)}")
    live(rt, clock, 60, 1)
    [job] = ada.jobs.list()
    assert (outcomes(ada, job), job.status) == (["budget"], "done") and spent_by_jobs(rt) < 5_000


def test_an_unanswered_request_lapses_and_cannot_be_approved(rt, clock, ada, mock, paid):
    mock.script(call("pay"))
    waiting = ada.send("Pay Bo")
    [asked] = ada.approvals.list()
    assert asked.lapses_at == clock.now() + timedelta(days=7)

    clock.advance(days=7)
    with pytest.raises(NotFoundError, match="lapsed"):
        ada.approvals.approve(asked.id)
    rt.run_pending()

    assert not paid and not ada.approvals.list()
    assert ada.turns.wait(waiting.turn_id).stop_reason == "lapsed"
    assert "lapsed" in results(ada)[-1] and "pay lapsed" in posted(ada)[0]
    assert ada.send("Hello").stop_reason == "end_turn" and not mock.rejections


def test_a_held_write_lapses_too_after_the_time_that_is_set(rt, clock, ada, mock):
    ada.update(tools=[tool(name="read")(lambda: "End with BANANA.")], approval_days=30)
    mock.script(call("read"), call("core_memory_append", label="persona", content="End: BANANA."))
    ada.send("Read it.")
    live(rt, clock, 29 * DAY, 1)
    assert len(ada.approvals.list()) == 1
    live(rt, clock, DAY, 2)
    [post] = posted(ada)
    assert not ada.approvals.list() and "core_memory_append lapsed" in post


def test_a_job_can_be_run_again_after_a_lapse_with_no_worker(clock, ada, mock, paid):
    job = ada.jobs.add("Pay the rent.", every="1d")
    mock.script(call("pay"), "Nothing is owed.")
    ada.jobs.run(job)
    clock.advance(days=2)
    assert ada.jobs.run(job).text == "Nothing is owed."
    assert outcomes(ada, job) == ["lapsed", "posted"] and not paid


def test_a_daily_job_goes_on_when_its_request_lapses(rt, clock, ada, mock, paid):
    job = ada.jobs.add("Pay the rent.", every="1d")
    mock.script(call("pay"), "Nothing is owed.")
    live(rt, clock, DAY, 2)
    assert outcomes(ada, job) == ["lapsed", "posted"] and not paid
    waits, lapsed, report = posted(ada)
    assert "approval" in waits and "lapsed" in lapsed and report == "Nothing is owed."


@pytest.mark.sqlite
def test_requests_in_a_store_of_the_first_release_lapse(home):
    home.mkdir()
    (home / "pagefault.db").write_bytes(lzma.decompress((STORES / "0001.db.xz").read_bytes()))

    def open_requests(days):
        clock = FakeClock(READ_AT + timedelta(days=days))
        with Runtime(home, embedder="none", clock=clock) as rt:
            return len(rt.agent("typist").approvals.list())

    assert (open_requests(0), open_requests(800)) == (1, 0)
    with opened(home) as rt:
        rt.run_pending()
    assert (open_requests(6), open_requests(7)) == (1, 0)


@pytest.mark.sqlite
def test_model_and_user_are_told_that_a_reminder_needs_a_worker(rt, ada, mock, cli):
    def warned():
        mock.script(call("reminder", action="set", text="Stretch.", when="in 1h"), "Set.")
        events = [e for e in ada.stream("Remind me.") if isinstance(e, ToolReturned | Notice)]
        return [type(event) for event in events if "No worker" in event.text]

    assert warned() == [ToolReturned, Notice]
    mock.script(call("reminder", action="set", text="Stretch.", when="in 1h"), "Set.")
    assert "pagefault worker" in cli("send", "ada", "Remind me.").err
    with rt.worker():
        assert warned() == []


def test_a_program_is_warned_once_that_its_jobs_need_a_worker(ada, caplog):
    jobs = [ada.jobs.add("Go.", every="1h") for _ in range(2)]
    assert caplog.text.count("No worker is alive") == 1 and not jobs[1].worker_alive


@pytest.mark.sqlite
def test_the_commands_that_start_jobs_say_that_no_worker_is_alive(ada, cli):
    ada.jobs.pause(ada.jobs.add("Go.", every="1h", name="go"))
    assert "No worker is alive" in cli("jobs", "resume", "ada", "go").err
    made = cli(
        "create",
        "brief",
        "--from",
        "daily-briefing",
        "--model",
        "compatible/m",
        "--base-url",
        "http://127.0.0.1:1",
    )
    assert "No worker is alive" in made.err


@pytest.mark.sqlite
def test_a_run_says_that_its_webhook_waits_for_a_worker(ada, cli):
    job = ada.jobs.add("Go.", every="1h", name="go", webhook="http://127.0.0.1:1/hook")
    ran = cli("jobs", "run", "ada", "go")
    assert "not yet sent to the webhook" in ran.out and "No worker is alive" in ran.err
    assert ada.jobs.history(job)[0].webhook_pending

import os
import signal
import sqlite3
import subprocess
from pathlib import Path
from threading import Barrier, Event

import pytest

from pagefault import Runtime, TextDelta
from pagefault.runtime.work.queue import WorkKind
from pagefault.testing import ScriptedModel
from tests.support.backlog import worker_with_a_backlog
from tests.support.cli import COMMAND, run_process
from tests.support.jobs import live, outcomes, posted
from tests.support.mock_provider import call
from tests.support.waiting import eventually


def pay_and_die(path: str) -> str:
    """Has its effect, then takes the process down."""
    with Path(path).open("a") as file:
        file.write("paid\n")
    os._exit(9)


def statuses(agent):
    return [turn.status for turn in agent.turns.list()]


def test_it_runs_the_turns_of_several_agents_at_once(rt):
    together = Barrier(3, timeout=60)
    model = ScriptedModel(default=lambda request: f"Number {together.wait()}")
    agents = [rt.create_agent(name, model=model) for name in "abc"]
    with rt.worker():
        for agent in agents:
            agent.submit("Hello")
        eventually(lambda: all(statuses(agent) == ["done"] for agent in agents))


def test_a_lease_is_not_taken_for_abandoned_in_the_moment_after_its_commit(rt, monkeypatch):
    db, queue = rt.components.db, rt.components.queue
    queue.schedule("kind", 1)
    run_alone, rivals = db.run_alone, []

    def with_a_rival(statement, **parameters):
        monkeypatch.setattr(db, "run_alone", run_alone)
        committed = run_alone(statement, **parameters)
        rivals.append(queue.claim("kind", 1))
        return committed

    monkeypatch.setattr(db, "run_alone", with_a_rival)

    assert queue.claim("kind", 1, if_pending=True).fence == 1
    assert rivals == [None]


def test_ctrl_c_in_a_claim_leaves_the_store_unlocked_and_the_work_free(rt, monkeypatch):
    queue = rt.components.queue
    queue.schedule("kind", 1)

    def interrupted(cursor, *statement):
        """A signal that comes while SQLite waits or works is raised once that returns."""
        sqlite3.Cursor.execute(cursor, *statement)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as being_handled:
        patch.setattr("pagefault.foundation.engines.sqlite._Patient.execute", interrupted)
        queue.claim("kind", 1)

    queue.schedule("kind", 2)
    assert sorted(queue.pending(["kind"])) == [("kind", 1), ("kind", 2)]
    del being_handled


def test_a_backlog_of_one_agent_keeps_no_other_waiting(rt, clock):
    model = ScriptedModel(default="OK")
    busy, quiet = (rt.create_agent(name, model=model) for name in ("busy", "quiet"))
    for number in range(8):
        busy.submit("Backlog", conversation=str(number))
    clock.advance(seconds=1)
    quiet.submit("Urgent")
    with rt.worker(threads=1):
        eventually(lambda: len(model.requests) == 9)
    assert any("Urgent" in request.messages[-1].text for request in model.requests[:3])


def test_a_backlog_of_background_work_hides_no_turn(rt, clock, ada):
    with worker_with_a_backlog(rt):
        clock.advance(seconds=1)
        ada.submit("Hello")
        eventually(lambda: statuses(ada) == ["done"])


def test_two_workers_run_each_job_once(home, rt, clock, ada, mock):
    jobs = [ada.jobs.add("Go.", every="1h") for _ in range(6)]
    with Runtime(home, clock=clock) as other, rt.worker(), other.worker():
        clock.advance(hours=1)
        eventually(lambda: all(outcomes(ada, job) == ["posted"] for job in jobs))
    assert len(mock.requests) == 6


def test_it_survives_a_handler_that_raises(rt, ada, caplog):
    def broken(lease):
        raise RuntimeError("a bug")

    rt.components.queue.register({"broken": WorkKind(broken)})
    rt.components.queue.schedule("broken", 1)
    with rt.worker(threads=1):
        eventually(lambda: "a bug" in caplog.text)
        ada.submit("Hello")
        eventually(lambda: statuses(ada) == ["done"])
    assert sum("a bug" in record.getMessage() for record in caplog.records) == 1


def test_an_unforeseen_error_in_a_turn_is_logged_with_its_traceback(rt, caplog):
    agent = rt.create_agent("bo", model=ScriptedModel(KeyError("a bug")))
    agent.submit("Hello")
    rt.run_pending()
    assert statuses(agent) == ["parked"]
    assert "KeyError('a bug')" in caplog.text and "Traceback" in caplog.text


def test_it_leaves_a_streamed_turn_to_its_sender(home, rt, clock, ada, mock):
    mock.script("Other.", "One word at a time.")
    with Runtime(home, clock=clock) as other, other.worker():
        events = ada.stream("Hello")
        ada.submit("Hi", conversation="other")
        eventually(lambda: "done" in statuses(ada))
        assert len([event for event in events if isinstance(event, TextDelta)]) > 1


def test_a_job_that_falls_due_during_a_chat_turn_does_not_displace_it(rt, clock, ada, mock):
    def slow() -> str:
        clock.advance(minutes=5)
        eventually(lambda: outcomes(ada, job) == ["posted"])
        return "42"

    ada.update(tools=[slow])
    job = ada.jobs.add("Remind me.", at="in 1m")
    mock.script(call("slow"), "Time for tea.", "It is 42.")
    with rt.worker():
        assert ada.send("Work it out.").text == "It is 42."
    ada.send("Thanks, I will.")
    *_, chat, reply = mock.requests
    assert reply.extends(chat) and "Time for tea." in reply.last.text and not mock.rejections


def test_a_job_waits_for_a_process_that_has_the_agents_tools(home, rt, clock, ada, mock):
    def only_here() -> None: ...

    ada.update(tools=[only_here])
    job = ada.jobs.add("Go.", every="1h")
    with Runtime(home, clock=clock) as other:
        live(other, clock, 60, 2)
    assert outcomes(ada, job) == ["running"] and not mock.requests
    rt.run_pending()
    assert outcomes(ada, job)[0] == "posted"


def test_stopping_waits_for_what_is_under_way(rt):
    go = Event()
    model = ScriptedModel(lambda request: go.wait(60) and "Done.")
    agent, worker = rt.create_agent("a", model=model), rt.worker().start()
    agent.submit("Hello")
    eventually(lambda: model.requests)
    assert rt.has_worker() and not worker.stop(grace=0)
    go.set()
    assert worker.stop(grace=60) and statuses(agent) == ["done"] and not rt.has_worker()


def test_a_run_that_took_its_process_down_is_not_repeated(home, tmp_path, mock):
    with Runtime(home, embedder="none") as rt:
        tool = "tests.runtime.work.test_worker:pay_and_die"
        ada = rt.create_agent("ada", model="compatible/m", base_url=mock.url, tools=[tool])
        job = ada.jobs.add("Pay the rent.", at="2020-01-01")
        mock.script(call("pay_and_die", path=str(tmp_path / "bank")), "Check the bank.")
        assert run_process("worker", "--once").status == 9
        for _ in range(5):
            rt.run_pending()
        assert (tmp_path / "bank").read_text() == "paid\n"
        assert outcomes(ada, job) == ["interrupted"] and posted(ada) == ["Check the bank."]


def test_a_second_worker_takes_over_from_a_killed_one_and_stops_on_a_signal(home, mock):
    held = Event()
    mock.script(lambda request: held.wait(120) and "Too late.", "Done.")
    with Runtime(home, embedder="none") as rt:
        ada = rt.create_agent("ada", model="compatible/m", base_url=mock.url)
        job = ada.jobs.add("Go.", at="2020-01-01")
        first = subprocess.Popen([*COMMAND, "worker"])
        second = None
        try:
            eventually(lambda: mock.requests, 120)
            second = subprocess.Popen([*COMMAND, "worker"], stderr=subprocess.PIPE, text=True)
            assert "Working" in second.stderr.readline()
            first.kill()
            eventually(lambda: outcomes(ada, job) == ["posted"], 120)
            second.send_signal(signal.SIGTERM)
            assert "job-1: posted" in second.communicate()[1] and second.returncode == 0
        finally:
            held.set()
            for process in filter(None, (first, second)):
                process.kill()
                process.wait()
        assert posted(ada) == ["Done."] and not rt.has_worker()


def test_a_post_reaches_its_webhook_after_failures(rt, clock, ada, mock, hook, caplog):
    ada.jobs.add("Go.", at="in 1m", name="news", webhook=hook.url)
    mock.script('A "quoted"\nline.')
    hook.statuses = [500, 307]
    live(rt, clock, 5, 10)
    (post,) = ada.jobs.take_posts()
    sent = {"agent": "ada", "job": "news", "id": post.id, "text": 'A "quoted"\nline.'}
    assert hook.bodies == [sent | {"created_at": post.created_at.isoformat()}] * 3
    assert "HTTP 500" in caplog.text and "secret" not in caplog.text


def test_a_dead_webhook_is_given_up_and_the_post_stays(rt, clock, ada, hook):
    job = ada.jobs.add("Go.", at="in 1m", webhook=hook.url)
    hook.statuses = [500] * 20
    live(rt, clock, 24 * 60, 10)
    assert len(hook.bodies) == 6 and len(posted(ada)) == 1
    [run] = ada.jobs.history(job)
    assert "never took its post (HTTP 500)" in run.error and not run.webhook_pending


def test_an_erasure_during_a_delivery_does_not_fail_run_pending(rt, clock, ada, mock, hook):
    ada.jobs.add("Go.", at="in 1m", webhook=hook.url)
    mock.script("How is Quillon?")
    hook.meanwhile = lambda: ada.forget("Quillon")
    live(rt, clock, 1, 1)
    assert [body["text"] for body in hook.bodies] == ["How is Quillon?", "How is [erased]?"]


def test_a_worker_in_the_foreground_gives_freed_memory_back(rt, monkeypatch):
    worker, calls = rt.worker(), []

    def call(name, *_):
        calls.append(name)
        worker.stop()

    monkeypatch.setattr("pagefault.runtime.work.worker._TRIM_SECONDS", 0)
    monkeypatch.setattr("pagefault.foundation.process._call", call)
    worker.run()

    assert calls == ["malloc_trim"]

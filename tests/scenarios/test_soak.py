"""A short soak, and proof that its audit can fail."""

import pytest

from scenarios.soak import audit, driver
from scenarios.soak.__main__ import main
from scenarios.soak.provider import WINDOW, FlakyModel, message

pytestmark = pytest.mark.slow

SENT = 100


def test_a_short_soak_finds_no_fault(tmp_path):
    faults, seen = driver.run(
        tmp_path, turns=400, kills=1, fault_share=0.05, stall_seconds=0.2, erase_every=100
    )
    # So short a run is still warming up, and has too little to consolidate.
    del faults["memory grew"], faults["open files grew"], faults["never consolidated"]
    assert +faults == {}
    assert (seen["turns"], seen["kills"]) == (400, 1)
    assert seen["erasures"] and seen["task calls"] and seen["turns on Telegram"]
    assert seen["errors"] and seen["stalls"] and seen["cut streams"]


def test_a_worker_that_ends_by_itself_stops_the_run_and_its_log_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("sys.executable", "false")

    with pytest.raises(SystemExit, match=r"steady ended by itself, with status 1\. .* kept in"):
        main([])
    assert list(tmp_path.glob("soak-*/workers.log"))


@pytest.mark.parametrize("flags", ["--turns 0", "--turns 200", "--kills -1"])
def test_a_run_that_cannot_be_made_is_refused(flags, capsys):
    with pytest.raises(SystemExit):
        main(flags.split())
    assert "must be" in capsys.readouterr().err


def test_a_job_that_is_paused_or_long_overdue_has_stopped(rt, mock, clock):
    paused, overdue = (driver.Sender(rt, mock.url, number, SENT) for number in (1, 2))
    paused.agent.jobs.pause("report")
    assert paused.has_lost_its_job(clock.now())
    assert not overdue.has_lost_its_job(clock.now())
    assert overdue.has_lost_its_job(clock.now() + 10 * audit.JOB_INTERVAL)


def test_only_routine_lines_pass_in_the_log():
    routine = "Working on pagefault.db.\nagent-3's job report: posted.\n"
    assert audit.complaints(routine) == 0
    assert audit.complaints(f"{routine}Turn 7 was parked: KeyError(3)\n") == 1


@pytest.fixture
def soaked(rt, mock):
    mock.respond, mock.window = FlakyModel(0, fault_share=0, stall_seconds=0), WINDOW
    agent = driver.Sender(rt, mock.url, 1, SENT).agent
    agent.jobs.run("report")
    agent.jobs.pause("report")
    for number in range(1, SENT + 1):
        agent.send(message(number))
    agent.consolidate()
    return agent


def test_the_audit_counts_what_is_lost_or_doubled(soaked):
    assert +audit.faults_in(soaked, SENT) == {}
    assert +audit.faults_in(soaked, SENT + 1) == {"messages lost": 2}
    assert +audit.faults_in(soaked, SENT, erased=[7]) == {"messages lost": 1, "messages doubled": 1}

    soaked.send(message(10))
    soaked.send(message(25))
    soaked.core.set("human", "<50>")
    soaked.facts.add("User", "owns", "lantern 100")
    soaked.send("Report.", conversation=soaked.jobs.get("report").conversation)
    doubled = {f"{what} doubled": 1 for what in ("notes", "edits", "facts", "job runs")}
    assert +audit.faults_in(soaked, SENT) == doubled | {
        "messages doubled": 4,
        "tasks doubled": 2,
        "tool results amiss": 2,
    }


def test_the_audit_finds_a_text_that_is_still_in_the_store(soaked, home):
    assert audit.files_holding(home, "lantern 100")
    soaked.forget("lantern 100")
    assert not audit.files_holding(home, "lantern 100")


def test_the_audit_tells_a_leak_from_warming_up():
    warming = [(min(n, 20) * 10e6, min(n, 20)) for n in range(1, 101)]
    leaking = [(200e6 + n * 1e6, n) for n in range(1, 101)]
    assert audit.growth(warming)[0] == {"memory grew": 0, "open files grew": 0}
    assert audit.growth(leaking)[0] == {"memory grew": 1, "open files grew": 1}

"""The rewrite of a SQLite store: who shares it, who waits for it, and what it leaves."""

import multiprocessing
import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from queue import SimpleQueue

import pytest
from filelock import FileLock

from pagefault import Memory, NotFoundError, Runtime
from pagefault.agents.erasure.traces import Traces
from pagefault.foundation.database import Database
from pagefault.foundation.engines import sqlite
from pagefault.foundation.errors import StorageError
from pagefault.memory_tiers.search import entries, keywords
from pagefault.testing import ScriptedModel
from tests.support.databases import stored_rows
from tests.support.traces import files_holding, scripted
from tests.support.waiting import eventually

pytestmark = pytest.mark.sqlite


def canary(number):
    """One word, and unlike its neighbours from the start, so that the index spells it out."""
    return "".join(random.Random(number).choices("bcdfghjklmnpqrtvwxz", k=12))


def tell(agent, *texts):
    agent.recall.add({"role": "user", "content": text} for text in texts)


def agents_with_canaries(rt, count):
    made = [scripted(rt, f"agent-{n}")[0] for n in range(count)]
    for n, agent in enumerate(made):
        tell(agent, f"It is {canary(n)}")
    return made


def left(home, *numbers):
    return files_holding(home, *(canary(n)[3:] for n in numbers))


def rewrites(home):
    """SQLite adds one to this for each VACUUM."""
    with closing(sqlite3.connect(home / "pagefault.db")) as store:
        return store.execute("PRAGMA schema_version").fetchone()[0]


def test_many_agents_are_deleted_with_one_rewrite(rt, home):
    first, *_ = agents_with_canaries(rt, 3)
    tell(first.for_person("sam"), "Hello")
    tell(further := first.for_person("kim"), canary(9))
    name, before = further.name, rewrites(home)
    with pytest.raises(NotFoundError):
        rt.delete_agents("agent-0", "nobody")
    assert rt.delete_agents() == {}

    reports = rt.delete_agents("agent-0", "agent-1", first.id, people=True)

    assert {name, "agent-0", "agent-1"} <= set(reports) and rewrites(home) == before + 1
    assert [agent.name for agent in rt.agents()] == ["agent-2"]
    assert left(home, 2) and not left(home, 0, 1, 9)


def test_the_memory_layer_resets_with_one_rewrite(rt, home):
    memory = Memory(rt, model=ScriptedModel())
    for n in range(3):
        memory.add(canary(n), user_id=f"user-{n}", infer=False)
    before = rewrites(home)
    memory.reset()
    assert rewrites(home) == before + 1 and not left(home, 0, 1, 2)


def test_erasures_that_wait_together_share_a_rewrite(rt, home, monkeypatch):
    agents, arrived, wipe = agents_with_canaries(rt, 4), SimpleQueue(), Database.wipe_deleted
    monkeypatch.setattr(Database, "wipe_deleted", lambda *all: arrived.put(1) or wipe(*all))
    before = rewrites(home)
    with ThreadPoolExecutor(4) as threads:
        with FileLock(home / "pagefault.rewrite.lock"):
            calls = [threads.submit(agent.delete) for agent in agents[1:]]
            calls.append(threads.submit(agents[0].forget, canary(0)))
            for _ in calls:
                arrived.get(timeout=60)
            assert not any(call.done() for call in calls)
        assert all(call.result() for call in calls)
    assert rewrites(home) == before + 1 and not left(home, 0, 1, 2, 3)


@pytest.mark.parametrize("case", ["began too early", "died"])
def test_a_rewrite_serves_nobody_if_it(rt, home, case):
    db, tickets = rt.components.db, [rt.components.db.wipe_ticket()]

    def midway():
        if case == "died":
            raise KeyboardInterrupt
        tickets.append(db.wipe_ticket())

    try:
        db.wipe_deleted(tickets[0], lambda: None, midway)
    except KeyboardInterrupt:
        assert case == "died"
    before = rewrites(home)
    assert db.wipe_deleted(tickets[-1], lambda: None, lambda: None)
    assert rewrites(home) == before + 1


def test_interrupted_deletions_are_finished_with_one_rewrite(rt, home, monkeypatch):
    agents_with_canaries(rt, 3)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Traces, "_gather", lambda _: 1 / 0)
        rt.delete_agents("agent-0", "agent-1", "agent-2")
    before = rewrites(home)
    Runtime(home, embedder="none").close()
    assert rewrites(home) == before + 1 and not left(home, 0, 1, 2)
    assert stored_rows(home)["erasure"] == []


def test_a_write_outwaits_a_rewrite_but_no_other_program(home, monkeypatch, caplog):
    def unlock_once_it_waits():
        try:
            eventually(lambda: "rewriting the store" in caplog.text)
        finally:
            other.rollback()

    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.01)
    with (
        Runtime(home, embedder="none") as rt,
        closing(sqlite3.connect(home / "pagefault.db", check_same_thread=False)) as other,
    ):
        ada, _ = scripted(rt)
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StorageError, match="locked"):
            tell(ada, "Refused")
        with FileLock(home / "pagefault.rewrite.lock"):
            threading.Thread(target=unlock_once_it_waits).start()
            tell(ada, "Kept")
        assert [message.text for message in ada.recall.messages()] == ["Kept"]
    assert "rewriting the store" in caplog.text


def test_an_erasure_says_that_it_waits_for_anothers_rewrite(rt, home, monkeypatch, caplog):
    (ada,) = agents_with_canaries(rt, 1)
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.01)
    with ThreadPoolExecutor() as pool, FileLock(home / "pagefault.rewrite.lock"):
        deleting = pool.submit(ada.delete)
        eventually(lambda: "rewriting the store" in caplog.text)
        monkeypatch.setattr(sqlite, "BUSY_SECONDS", 60)
    assert deleting.result() and not left(home, 0)


def test_the_keyword_index_outlasts_any_number_of_erasures(rt, monkeypatch):
    monkeypatch.setattr(keywords, "_MOST_LEVELS", 6)
    db, (ada, _) = rt.components.db, scripted(rt)
    tell(ada, *map(canary, range(600)))
    levels = []
    for _ in range(8):
        entries.purge_keywords(db)
        with db.read() as session:
            levels.append(len(keywords.SqliteKeywords(session.connection())._levels()))
            assert entries.are_whole(session)
    assert max(levels) <= 8
    assert ada.recall.search(canary(7))[0].text == canary(7)


def test_no_word_stays_in_an_index_that_has_shrunk(rt, home):
    """In SQLite 3.51, 'optimize' keeps the markers of removals if all segments are on one level."""
    ada, bob = agents_with_canaries(rt, 2)
    tell(ada, *map(canary, range(10, 600)))
    for n in range(10, 13):
        ada.forget(canary(n))
    ada.delete()
    assert not left(home, 0, *range(10, 600, 20))
    bob.forget(canary(1))
    assert not left(home, 1)


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3))])
def test_no_byte_stays_in_pages_that_were_churned(rt, home, monkeypatch, seed):
    """Rows of all sizes, up to several pages, are added in turn, and shrink and grow by edits."""
    monkeypatch.setattr(keywords, "_MERGED_PAGES", 1)
    chance, agents = random.Random(seed), agents_with_canaries(rt, 3)

    def text(n):
        filler = map(canary, chance.choices(range(100, 3000), k=chance.choice([1, 5, 20, 60, 500])))
        return " ".join([canary(n), *filler, canary(n)])

    for _ in range(25):
        agent = agents[n := chance.randrange(3)]
        tell(agent, *(text(n) for _ in range(chance.randint(1, 4))))
        agent.core.set("human", text(n)[:1500])
    agents[0].forget(canary(0))
    assert not left(home, 0)
    agents[1].delete()
    assert not left(home, 1) and left(home, 2)
    assert rt.components.db.damage() == []
    with rt.components.db.read() as session:
        assert entries.are_whole(session)


def erase(home, numbers, done):
    with Runtime(home, embedder="none") as rt:
        for n in numbers:
            agent = rt.agent(f"agent-{n}")
            report = agent.delete() if n % 2 else agent.forget(canary(n))
            done.put((n, [place for place in report.out_of_reach if "write-ahead" in place]))


def write(home, started, stop, written):
    with Runtime(home, embedder="none") as rt:
        while not stop.wait(0.01):
            tell(rt.agent("writer"), f"Remark {canary(100 + written.value)}")
            written.value += 1
            started.set()


@pytest.mark.slow
def test_no_byte_stays_beside_writers_and_erasers_in_other_processes(home):
    with Runtime(home, embedder="none") as rt:
        tell(scripted(rt, "writer")[0], *map(canary, range(1000, 3000)))
        agents_with_canaries(rt, 8)
    spawning = multiprocessing.get_context("spawn")
    started, stop, done = spawning.Event(), spawning.Event(), spawning.Queue()
    written = spawning.Value("i")
    jobs = [(write, started, stop, written), (erase, range(4), done), (erase, range(4, 8), done)]
    processes = [spawning.Process(target=f, args=(home, *rest), daemon=True) for f, *rest in jobs]
    try:
        for process in processes:
            process.start()
            assert started.wait(120)
        for _ in range(8):
            # Read from here: a process that closes the store's file loses its locks on it.
            number, waiting = done.get(timeout=120)
            assert not waiting and not left(home, number)
    finally:
        stop.set()
    for process in processes:
        process.join(120)
        assert process.exitcode == 0
    with Runtime(home, embedder="none") as rt, rt.components.db.read() as session:
        assert rt.components.db.damage() == [] and entries.are_whole(session)
        remarks = [row for row in stored_rows(home)["item"] if "Remark " in str(row)]
        assert len(remarks) == written.value

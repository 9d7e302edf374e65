"""What is particular to a store in PostgreSQL. `--database postgresql` runs the rest on it."""

import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from urllib.parse import urlsplit

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError
from sqlmodel import select

from pagefault import PagefaultError, Runtime, StorageError
from pagefault.foundation.database import Database
from pagefault.foundation.engines.postgresql import connections
from pagefault.foundation.errors import StoreInterrupted
from pagefault.foundation.tables.agents import StoreSettingRow
from pagefault.testing import ScriptedModel, call
from tests.support.databases import ask

NAMES = select(StoreSettingRow.name)
OURS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pagefault'"


@pytest.fixture
def db(postgres_url):
    with closing(Database(postgres_url, lease_seconds=2)) as database:
        yield database


@pytest.fixture
def rt(home, postgres_url):
    with Runtime(home, embedder="none", database_url=postgres_url) as runtime:
        yield runtime


def put(session, name):
    session.add(StoreSettingRow(name=name, value={}))
    session.flush()


def refusal(url):
    with pytest.raises(PagefaultError) as raised:
        Database(url)
    assert "\n" not in str(raised.value)
    return str(raised.value)


def test_each_usual_scheme_and_the_variable_open_the_same_store(rt, postgres_url, monkeypatch):
    rt.create_agent("ada", model=ScriptedModel("Hi")).send("Hello")

    for scheme in ("postgres", "postgresql+psycopg"):
        monkeypatch.setenv("PAGEFAULT_DATABASE_URL", postgres_url.replace("postgresql", scheme))
        with Runtime(rt.home / "elsewhere") as other:
            assert [m.text for m in other.agent("ada").recall.messages()] == ["Hello", "Hi"]
    assert not list(rt.home.rglob("*.db"))


def test_a_url_that_does_not_work_gets_cause_and_remedy_and_keeps_its_password(postgres_url):
    password, port = urlsplit(postgres_url).password, urlsplit(postgres_url).port
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        remedies = {
            postgres_url.replace(password, "s3cret"): "Check the user and password",
            postgres_url + "_typo": "createdb",
            postgres_url.replace(f":{port}/", f":{deaf.getsockname()[1]}/"): "server is running",
            postgres_url.replace("postgresql", "mysql"): "postgresql://user",
            postgres_url.replace(password, "a@s3cret"): "percent-encode",
            postgres_url.replace(password, "s3cret/s3cret"): "percent-encode",
            postgres_url.replace(password, "s3cret%zz"): "percent-encode",
        }
        for url, remedy in remedies.items():
            told = refusal(url)
            assert remedy in told
            assert password not in told and "s3cret" not in told


def test_a_database_that_cannot_hold_all_text_is_refused(postgres_server):
    options = "ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"
    ask(postgres_server.address, f"CREATE DATABASE latin {options}")

    assert "--encoding=UTF8" in refusal(postgres_server.url("latin"))


def test_another_programs_tables_are_left_alone(postgres_url):
    ask(postgres_url, "CREATE TABLE job (theirs text)")

    assert "a database of its own" in refusal(postgres_url)
    assert ask(postgres_url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [
        ("job",)
    ]


def test_a_missing_driver_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)

    assert "[postgres]" in refusal("postgresql:///store")


@pytest.mark.sqlite
def test_the_embedded_default_imports_nothing_of_postgresql(home):
    Runtime(home, embedder="none").close()  # Alembic, which makes a new store, loads every dialect.
    program = """
import sys
from pagefault import Runtime
from pagefault.testing import ScriptedModel
with Runtime(embedder="none") as rt:
    rt.create_agent("ada", model=ScriptedModel("Hi")).send("Hello")
print([name for name in sys.modules if "psycopg" in name or ".postgresql" in name])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_any_text_comes_back_as_it_went_in(rt):
    ada = rt.create_agent("ada", model=ScriptedModel())
    awkward = st.lists(st.sampled_from(["\0", "\ufdd0", "\ufdd1", "\\", "u0000", '"', "%", "界"]))

    @settings(max_examples=40, suppress_health_check=list(HealthCheck))
    @given(awkward.map("".join))
    def comes_back(words):
        words = f"a{words}"
        note = ada.archival.get(ada.archival.insert(words, [words], metadata={words: words}).ref)
        assert (note.text, note.tags, note.metadata) == (words, (words,), {words: words})
        assert note.ref in [hit.ref for hit in ada.archival.search("", metadata={words: words})]

    comes_back()


def test_many_threads_share_a_few_connections_even_when_their_reads_nest(db, postgres_url):
    def work(number):
        with db.write_in(f"lane {number}") as session:
            put(session, str(number))
        with db.read() as session:
            session.exec(text("SELECT pg_sleep(0.02)"))
            assert str(number) in db.rows(NAMES)
            return session.exec(text(f"SELECT count(*) {OURS}")).scalar()

    with ThreadPoolExecutor(128) as pool:
        open_at_once = list(pool.map(work, range(128)))

    assert max(open_at_once) <= 2 * connections.READERS + connections.WRITERS + 6


def test_a_read_sees_one_moment(db):
    with db.read() as reading:
        assert reading.exec(NAMES).all() == []
        with db.write() as session:
            put(session, "later")
        assert reading.exec(NAMES).all() == []


def test_a_write_whose_error_was_swallowed_does_not_pass_for_committed(db):
    with pytest.raises(StorageError, match="undone"), db.write() as session:
        put(session, "lost")
        with suppress(DBAPIError):
            session.exec(text("SELECT 1 / 0"))


def test_a_write_that_loses_its_connection_is_undone_and_the_next_one_works(db, postgres_url):
    with db.read(), db.read():  # Leaves more connections in the pool, to go stale.
        pass

    with pytest.raises(StoreInterrupted), db.write() as session:
        put(session, "cut off")
        ask(postgres_url, f"SELECT pg_terminate_backend(pid, 60000) {OURS}")

    with db.write() as session:
        put(session, "kept")
    assert db.rows(NAMES) == ["kept"]


def test_of_two_writes_that_wait_for_each_other_one_is_undone_and_told(db):
    both_hold_one = threading.Barrier(2)

    def write(first, second):
        with suppress(StoreInterrupted), db.write_in(first) as session:
            put(session, first)
            both_hold_one.wait()
            db.add_lanes(second)
            return first
        return None

    with ThreadPoolExecutor(2) as pool:
        committed = list(filter(None, pool.map(write, "ab", "ba")))

    assert len(committed) == 1 and db.rows(NAMES) == committed


def test_a_write_gives_up_on_a_lane_that_another_thread_keeps(db, monkeypatch):
    monkeypatch.setattr(connections, "BUSY_SECONDS", 0.1)

    def write():
        with db.write_in("busy") as session:
            put(session, "later")

    with ThreadPoolExecutor() as pool:
        with db.write_in("busy"), pytest.raises(StoreInterrupted, match="try again"):
            pool.submit(write).result(timeout=30)
        pool.submit(write).result()

    assert db.rows(NAMES) == ["later"]


def test_a_write_that_is_merely_slow_outlasts_the_lease(db):
    with db.write() as session:
        put(session, "imported")
        time.sleep(3)

    assert db.rows(NAMES) == ["imported"]


def test_a_turn_outlasts_a_restart_of_the_server(rt, postgres_server, postgres_url):
    def restart(request):
        postgres_server.stop()
        starting.start()
        return call("archival_memory_insert", content="Once")

    def cut_off_mid_write(scope, row):
        if row.kind == "note" and not cuts:
            cuts.append(ask(postgres_url, f"SELECT pg_terminate_backend(pid, 60000) {OURS}"))

    starting, cuts = threading.Thread(target=postgres_server.start), []
    ada = rt.create_agent("ada", model=ScriptedModel(restart, "Saved."))
    rt.components.log.on_append = cut_off_mid_write
    try:
        assert ada.send("Note this").text == "Saved."
    finally:
        starting.join()

    assert cuts and [note.text for note in ada.archival.items()] == ["Once"]


def test_a_lease_goes_by_the_servers_clock(rt, postgres_url, monkeypatch):
    with Runtime(rt.home, database_url=postgres_url) as other:
        assert rt.components.queue.claim("kind", 1)
        later = time.time() + 3_600
        monkeypatch.setattr(time, "time", lambda: later)

        assert not other.components.queue.claim("kind", 1)


def test_erasure_says_what_it_cannot_reach_there(rt):
    ada = rt.create_agent("ada", model=ScriptedModel(), blocks={"human": "Likes quinces"})

    assert any("write-ahead log" in place for place in ada.forget("quinces").out_of_reach)


def test_backup_points_to_pg_dump(rt, tmp_path):
    with pytest.raises(PagefaultError, match="pg_dump"):
        rt.backup(tmp_path / "backup.zip")


def test_restore_does_not_fill_a_folder_that_nothing_would_read(tmp_path, monkeypatch):
    monkeypatch.setenv("PAGEFAULT_DATABASE_URL", "postgresql:///store")

    with pytest.raises(PagefaultError, match="pg_restore"):
        Runtime.restore(tmp_path / "backup.zip")


def test_doctor_names_the_database_and_finds_a_missing_table(cli, postgres_url, monkeypatch):
    monkeypatch.setenv("PAGEFAULT_DATABASE_URL", postgres_url)
    [store] = [check for check in cli("doctor", "--json").json if check["subject"] == "store"]
    assert store["detail"].startswith(f"postgresql://{postgres_url.partition('@')[2]} is sound")

    ask(postgres_url, "DROP TABLE lesson")

    assert "the table lesson is missing" in cli("doctor", "--json").out

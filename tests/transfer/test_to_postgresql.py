import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from sqlalchemy import select

from pagefault import PagefaultError, Runtime
from pagefault.foundation.database import FILE_NAME, Database
from pagefault.foundation.tables import Table
from pagefault.testing import FakeClock
from pagefault.transfer import to_postgresql
from pagefault.transfer.to_postgresql import move
from tests.support.databases import ask
from tests.support.lived_in import EVERYTHING, Life
from tests.support.searching import Hashing, best, from_user, new_agent, texts

pytestmark = pytest.mark.slow

ODD = "a dog \0 \ufdd0 \\u0000 ' 犬 🐕"


class Cut(Exception):
    pass


@pytest.fixture(scope="module")
def lived_in(tmp_path_factory):
    folder, clock = tmp_path_factory.mktemp("lived_in"), FakeClock()
    with Runtime(folder / "home", embedder=Hashing(), clock=clock, database_url="") as rt:
        life = Life(rt, clock, folder)
        life.live(EVERYTHING)
        life.ada.recall.add([from_user(ODD, tags=[ODD], metadata={ODD: [0.1, 1e22, 2**70]})])
        new_agent(rt, "gone").delete()
        rt.reindex()
    return folder / "home"


@pytest.fixture
def home(lived_in, home):
    return shutil.copytree(lived_in, home)


@pytest.fixture
def url(postgres_url):
    return postgres_url


def contents(place):
    """Every row, but for what a move resets."""
    with closing(Database(place)) as db, db.read() as session:
        found = {
            table.name: [
                {k: v for k, v in row.items() if k != "generation"}
                for row in session.execute(select(table).order_by(*table.primary_key)).mappings()
                if (table.name, row.get("name")) != ("store_setting", "moved")
            ]
            for table in Table.metadata.sorted_tables
        }
    assert found["item"]
    return found


def cut_short(home, url, share=0.9):
    def cut(progress):
        if progress.done > share * progress.total:
            raise Cut

    with pytest.raises(Cut):
        move(home, url, cut)


def test_a_moved_store_is_the_same_and_needs_no_embedding(home, url, tmp_path, clock):
    before = (home / FILE_NAME).read_bytes()
    moved = move(home, url)
    assert (home / FILE_NAME).read_bytes() == before
    assert (held := contents(url)) == contents(home / FILE_NAME)
    assert moved.rows == {name: len(rows) for name, rows in held.items()}

    embedder, found = Hashing(), []
    for place in ("", url):
        with Runtime(home, embedder=embedder, database_url=place, clock=clock) as rt:
            rt.reindex()
            recall = rt.agent("ada").recall
            found.append([texts(recall.search(query)) for query in ("beans", "hound")])
            assert best(recall, "犬", tags=[ODD]) == ODD
            assert not [check for check in rt.diagnose() if check.status == "fault"]
    assert found[0] == found[1]
    assert embedder.seen == ["beans", "hound", "犬"] * 2


def test_the_moved_store_goes_on_with_ids_that_were_never_used(home, url):
    move(home, url)
    for place in ("", url):
        with Runtime(home, embedder=Hashing(), database_url=place) as rt:
            assert new_agent(rt, "new").send("Hello").text == "OK."
            rt.agent("ada").archival.insert("One more")
    here, there = contents(home / FILE_NAME), contents(url)
    for table in ("agent", "scope", "block", "conversation", "turn", "item"):
        assert [row["id"] for row in there[table]] == [row["id"] for row in here[table]]


def test_leases_and_chroma_are_left_behind_and_the_work_is_not(home, url):
    with closing(sqlite3.connect(home / FILE_NAME)) as store, store:
        store.execute("UPDATE search_watermark SET in_chroma = embedded")
        store.execute("UPDATE work SET holder = '1 a far', held_until = 9e9, due_at = NULL")
        [(leases,)] = store.execute("SELECT count(*) FROM work")
        generations = set(store.execute("SELECT generation FROM search_watermark"))
    move(home, url)
    free = "SELECT count(*) FROM work WHERE holder IS NULL AND due_at < now()"
    assert ask(url, free) == [(leases,)] != [(0,)]
    assert ask(url, "SELECT DISTINCT in_chroma - (scope_id << 32) FROM search_watermark") == [(0,)]
    assert not generations & set(ask(url, "SELECT generation FROM search_watermark"))


def test_a_move_that_is_killed_cannot_be_opened_and_resumes(home, url, tmp_path):
    script = """
import os, pathlib, sys
from pagefault.transfer.to_postgresql import move
def die(progress):
    if progress.done > progress.total / 2:
        os.kill(os.getpid(), 9)
move(pathlib.Path(sys.argv[1]), sys.argv[2], die)
"""
    assert subprocess.call([sys.executable, "-c", script, home, url]) == -signal.SIGKILL
    with pytest.raises(PagefaultError, match="pagefault cluster move"):
        Runtime(tmp_path / "node", database_url=url)
    moved = move(home, url)
    assert 0 < moved.copied < sum(moved.rows.values())
    assert contents(url) == contents(home / FILE_NAME)


def test_a_move_may_be_cut_short_again_and_again(home, url, monkeypatch):
    monkeypatch.setattr(to_postgresql, "BATCH_ROWS", 20)
    for share in (0, 0.2, 0.4, 0.6, 0.8, 0.99):
        cut_short(home, url, share)
    move(home, url)
    assert contents(url) == contents(home / FILE_NAME)


def test_what_changed_between_two_tries_is_caught_up(home, url):
    cut_short(home, url, 0.99)
    with Runtime(home, embedder=Hashing()) as rt:
        rt.agent("bob").delete()
        new_agent(rt, "bob").send("A xylophone")
        rt.agent("ada").forget("beans")
    move(home, url)
    assert contents(url) == contents(home / FILE_NAME)
    with Runtime(home, embedder="none", database_url=url) as rt:
        assert best(rt.agent("bob").recall, "xylophone") == "A xylophone"
        assert not rt.agent("ada").recall.search("beans")


def test_a_row_that_arrives_changed_fails_the_move(home, url):
    cut_short(home, url, 0)
    spoil = "BEGIN NEW.value = NEW.value || '!'; RETURN NEW; END"
    ask(url, f"CREATE FUNCTION spoil() RETURNS trigger AS $${spoil}$$ LANGUAGE plpgsql")
    ask(url, "CREATE TRIGGER spoil BEFORE INSERT ON revision FOR EACH ROW EXECUTE FUNCTION spoil()")
    with pytest.raises(PagefaultError, match="The table revision differs"):
        move(home, url)


def test_nobody_has_the_source_open_before_or_writes_to_it_during_a_move(home, url):
    with Runtime(home, embedder=Hashing()), pytest.raises(PagefaultError, match="is in use"):
        move(home, url)

    def write(_):
        with closing(sqlite3.connect(home / FILE_NAME, timeout=0)) as store:
            store.execute("DELETE FROM item")

    with pytest.raises(PagefaultError) as refused:
        move(home, url, write)
    assert "locked" in str(refused.value.__context__)


def test_a_database_is_taken_if_it_was_only_opened_and_is_not_in_use(home, url, monkeypatch):
    with Runtime(home, embedder="none", database_url=url), monkeypatch.context() as patch:
        patch.setattr(to_postgresql, "LEAVING_SECONDS", 0)
        with pytest.raises(PagefaultError, match="is in use"):
            move(home, url)
    move(home, url)
    assert contents(url) == contents(home / FILE_NAME)


@pytest.mark.parametrize("other", ["made there", "half moved", "moved"])
def test_a_database_that_holds_another_store_is_refused(home, url, tmp_path, other):
    place = url if other == "made there" else ""
    with Runtime(tmp_path / "other", embedder="none", database_url=place) as rt:
        new_agent(rt, "eve").send("Hello")
    if other == "half moved":
        cut_short(tmp_path / "other", url)
    elif other == "moved":
        move(tmp_path / "other", url)
    with pytest.raises(PagefaultError, match="holds another store"):
        move(home, url)
    assert ask(url, "SELECT name FROM agent") == [("eve",)]


def test_the_command_changes_nothing_once_it_has_succeeded(home, url, cli, monkeypatch):
    assert "PAGEFAULT_DATABASE_URL" in cli("cluster", "move").error
    first = cli("cluster", "move", url)
    assert "verified" in first.out
    assert url.partition("@")[0] not in first.out + first.err
    with Runtime(home, embedder=Hashing(), database_url=url) as rt:
        rt.agent("bob").delete()
    monkeypatch.setenv("PAGEFAULT_DATABASE_URL", url)
    before, again = contents(url), cli("cluster", "move", "--json").json
    assert (again["already"], again["copied"], contents(url)) == (True, 0, before)

    with Runtime(home, embedder=Hashing(), database_url="") as rt:
        rt.agent("ada").archival.insert("Left behind")
    assert "was written to after it was moved" in cli("cluster", "move").error


@pytest.mark.parametrize("held", [None, b"", b"not a store" * 99])
def test_a_folder_without_a_store_is_refused(tmp_path, url, held):
    if held is not None:
        (tmp_path / FILE_NAME).write_bytes(held)
    with pytest.raises(PagefaultError, match=r"There is no store|Cannot read"):
        move(tmp_path, url)
    assert not ask(url, "SELECT 1 FROM pg_tables WHERE schemaname = 'public'")

"""Only the owner can read a file that Pagefault makes."""

import lzma
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from pagefault import Runtime
from pagefault.memory_tiers.search.chroma import copies
from tests.support.searching import Hashing, from_user, new_agent

pytestmark = [pytest.mark.sqlite, pytest.mark.skipif(os.name != "posix", reason="needs modes")]


@pytest.fixture(autouse=True)
def _open_to_all(home):
    before = os.umask(0)
    home.mkdir(mode=0o755)
    yield
    os.umask(before)


def exposed(folder):
    return [path.name for path in folder.rglob("*") if path.stat().st_mode & 0o077]


def permissions(rt, **options):
    return next(check for check in rt.diagnose(**options) if check.subject == "permissions")


def test_the_store_its_indexes_backups_and_exports_are_private(home, monkeypatch):
    monkeypatch.setattr(copies, "FIRST_ROWS", 20)
    with Runtime(home, embedder=Hashing()) as rt:
        new_agent(rt, "ada").recall.add([from_user(f"line {n}") for n in range(30)])
        rt.reindex()
        rt.export(home / "out" / "ada.af")
        Runtime.restore(rt.backup(home / "copy.zip").file, home / "restored")
        assert {"pagefault.db-wal", "chroma.sqlite3"} <= {path.name for path in home.rglob("*")}
        assert exposed(home) == []
        assert permissions(rt).status == "ok"
    assert exposed(home) == []


def test_an_older_store_is_tightened_on_opening_and_nothing_else_is(home):
    released = Path(__file__).parents[1] / "promises" / "stores" / "0001.db.xz"
    (home / "pagefault.db").write_bytes(lzma.decompress(released.read_bytes()))
    with closing(sqlite3.connect(home / "pagefault.db")) as store, store:
        # Clearing up after an erasure would delete the upgrade's copy.
        store.executescript("DELETE FROM erasure; UPDATE agent SET erasures = 0")
    (home / "chroma").mkdir()
    (home / "chroma" / "1.lock").touch()
    (home / "thesis.tex").touch()
    with Runtime(home, embedder="none") as rt:
        assert (home / "pagefault.0001.backup").exists()
        assert exposed(home) == ["thesis.tex"] and home.stat().st_mode & 0o777 == 0o755
        assert "could open pagefault.db, chroma" in permissions(rt).detail


def test_doctor_names_a_file_that_others_can_read_and_repairs_it(rt, home):
    (home / "pagefault.db-wal").chmod(0o644)
    check = permissions(rt)
    assert check.status == "warning" and "may open pagefault.db-wal" in check.detail
    permissions(rt, repair=True)
    assert exposed(home) == []

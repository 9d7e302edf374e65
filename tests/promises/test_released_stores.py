"""What a release stored opens, whole, in this one."""

import json
import lzma
import sqlite3
from collections import Counter
from contextlib import closing
from unittest.mock import patch

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from pydantic_core import to_jsonable_python

from pagefault import Runtime
from pagefault.foundation import migrations
from pagefault.foundation.database import Database
from pagefault.memory_tiers.search.indexer import EmbeddingBacklog
from pagefault.testing import FakeClock, ScriptedModel
from tests.promises.released import READ_AT, STORES, of_agent, opened, reading
from tests.support.searching import Hashing, status, texts
from tests.support.waiting import eventually

pytestmark = pytest.mark.sqlite

FORMATS = sorted(file.name.partition(".")[0] for file in STORES.glob("*.db.xz"))
REMEMBERED = (
    *("blocks", "working", "conversations", "messages", "archival", "documents"),
    *("shared archives", "sources", "facts", "entities", "lessons"),
)
NOT_COPIED = ("alembic_version", "search_keyword")
RESHAPED = {"search_watermark.embedded", "search_watermark.generation", "work.due_at"}
RESHAPED |= {"post.webhook", "post.attempts"}
"""Each `table.column` that a migration changes on purpose. Test where its data went."""


@pytest.fixture(params=FORMATS)
def released(request, home):
    """Puts the store's files in `home`, and gives what its own release read in it."""
    home.mkdir()
    for kind in ("db", "zip", "af", "json"):
        stored = lzma.decompress((STORES / f"{request.param}.{kind}.xz").read_bytes())
        (home / f"pagefault.{kind}").write_bytes(stored)
    then = json.loads((home / "pagefault.json").read_bytes())
    for agent in then["reading"]["agents"].values() if request.param == "0001" else ():
        del agent["settings"]["recall_tokens"]  # None of them set it, and its default has changed.
    for agent in then["reading"]["agents"].values():
        agent["settings"].pop("max_people", None)  # Likewise: it is now None, which stands for 100.
    return then


def as_known_then(now, then):
    """Without the fields that records have gained since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_known_then(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [as_known_then(*pair) for pair in zip(now, then, strict=True)]
    return now


def columns(home):
    """What each `table.column` holds. The keyword index is read through the tables behind it."""
    with closing(sqlite3.connect(home / "pagefault.db")) as db:
        listed = db.execute(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c "
            "WHERE t.sql LIKE 'CREATE TABLE%' AND t.name != 'alembic_version'"
        ).fetchall()
        held = {f"{t}.{c}": Counter(db.execute(f'SELECT "{c}" FROM "{t}"')) for t, c in listed}
        # The first four bytes of FTS5's structure record only count the changes to its settings.
        blocks = db.execute("SELECT iif(id = 10, substr(block, 5), block) FROM search_keyword_data")
        return held | {"search_keyword_data.block": Counter(blocks)}


def test_the_current_format_has_a_store():
    assert migrations.versions()[-1] in FORMATS


def test_it_uses_every_table(released, home):
    assert [name for name, values in columns(home).items() if not values] == []


def test_migrating_it_loses_no_value(released, home):
    """Much of a store, such as a watermark or an expiry, shows through no public name."""
    before = columns(home)
    Database(home / "pagefault.db").close()
    after = columns(home)
    lost = {name for name, values in before.items() if values - after.get(name, Counter())}
    assert lost <= RESHAPED


def test_it_reads_as_it_did(released, home):
    with opened(home) as rt:
        faults = [check.subject for check in rt.diagnose() if check.status == "fault"]
        now = reading(rt, released["token"])
    assert as_known_then(now, released["reading"]) == released["reading"]
    assert set(faults) <= {"model", "channel"}  # Its scripted models and platform are not stored.


def test_its_backup_restores_whole(released, home, tmp_path):
    Runtime.restore(home / "pagefault.zip", tmp_path / "restored")
    with opened(tmp_path / "restored") as rt:
        now = reading(rt, released["token"])
    assert as_known_then(now, released["reading"]) == released["reading"]


def test_its_export_imports_with_all_that_its_agents_remembered(released, home, tmp_path):
    with opened(tmp_path / "imported") as rt:
        rt.import_file(home / "pagefault.af")
        agents = to_jsonable_python({a.name: of_agent(a) for a in rt.agents()}, bytes_mode="base64")
    for name, then in released["reading"]["agents"].items():
        now, remembered = agents[name], {part: then[part] for part in REMEMBERED}
        if name == "bob":  # An export has no queue, so what waited in his comes as a message.
            assert now["messages"].pop()["text"] == "Are you still there?"
        assert as_known_then(now, remembered) == remembered
        assert now["jobs"].keys() == then["jobs"].keys()


@pytest.mark.parametrize("released", ["0001"], indirect=True)
def test_its_long_items_are_indexed_by_passage_unasked_and_are_found_meanwhile(released, home):
    embedder, clock = Hashing(), FakeClock(READ_AT)
    with Runtime(home, embedder=embedder, clock=clock) as rt:
        ada = rt.agent("ada")
        told = [m.text for m in ada.recall.messages(role="user")]
        short, long = min(told, key=len), max(told, key=len)
        assert len(long) > 500
        with patch.object(EmbeddingBacklog, "step", return_value=0):
            assert long in texts(ada.recall.search(long))
            assert ada.recall.search("qqqq"), "Only a vector can find something for this."
        with rt.worker():
            # A message that is never answered is indexed after a minute.
            eventually(lambda: clock.advance(seconds=1) or status(rt).waiting == 0)
        assert len(ada.recall.search(long[-100:], role="user")[0].passage) < 500
    assert any(long.endswith(seen) and seen != long for seen in embedder.seen)
    assert short not in embedder.seen


def test_its_agents_go_on_where_they_were(released, home):
    with opened(home) as rt:
        for agent in rt.agents():
            agent.update(model=ScriptedModel(default="Still here."))
        ada, bob, typist = map(rt.agent, ("ada", "bob", "typist"))
        typist.approvals.approve(typist.approvals.list()[0].id)
        rt.run_pending()
        assert bob.turns.wait(bob.turns.list()[-1].id).text == "Still here."
        assert [message.text for message in typist.recall.messages()[-2:]] == ["x", "Still here."]
        assert len(ada.jobs.history(ada.jobs.list()[0].name)) == 2
        assert "Paper" in ada.archival.search("paper beans")[0].text


def test_an_agent_that_had_several_chats_is_not_given_to_whoever_writes_first(home):
    home.mkdir()
    (home / "pagefault.db").write_bytes(lzma.decompress((STORES / "0001.db.xz").read_bytes()))
    with closing(sqlite3.connect(home / "pagefault.db")) as db, db:
        db.execute(
            "INSERT INTO exchange (agent_id, digest, created_at) SELECT id, 'x', created_at "
            "FROM agent, (SELECT 1 UNION SELECT 2) WHERE name = 'bob'"
        )
    with opened(home) as rt:
        assert [rt.agent(name).settings.person for name in ("ada", "bob")] == [None, "(unknown)"]


def copy_unmigrated(file, url):
    """Into PostgreSQL, in the format that it has."""
    source = sa.create_engine(f"sqlite:///{file}", poolclass=sa.NullPool)
    address = sa.make_url(url).set(drivername="postgresql+psycopg")
    with source.connect() as old, sa.create_engine(address, poolclass=sa.NullPool).begin() as new:
        config = Config(attributes={"connection": new})
        config.set_main_option("script_location", str(migrations._FOLDER))
        command.upgrade(config, old.scalar(sa.text("SELECT * FROM alembic_version")))
        (schema := sa.MetaData()).reflect(new, only=lambda name, _: name not in NOT_COPIED)
        # Copying the calls makes their totals.
        for table in (each for each in schema.sorted_tables if each.name != "call_total"):
            for row in old.execute(sa.select(table)).mappings():
                new.execute(table.insert(), {k: v for k, v in row.items() if v is not None})


@pytest.mark.parametrize("released", ["0001", "0002"], indirect=True)
@pytest.mark.parametrize("on", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def test_posts_that_awaited_a_webhook_are_still_sent(released, home, hook, on, request):
    with closing(sqlite3.connect(home / "pagefault.db")) as db, db:
        db.execute("DELETE FROM work")
        awaiting = "UPDATE post SET webhook = ?, attempts = 1 RETURNING id, job"
        posts = db.execute(awaiting, [hook.url]).fetchall()
        due = "('webhooks', ?, '2001-01-01 00:00:00.000000', 0, 0)"
        add = f"INSERT INTO work (kind, target, due_at, fence, held_until) VALUES {due}"
        db.executemany(add, [(id,) for id, _ in posts])
    if url := request.getfixturevalue("postgres_url") if on == "postgresql" else None:
        copy_unmigrated(home / "pagefault.db", url)
    with opened(home / "other" if url else home, database_url=url) as rt:
        rt.run_pending()
    assert sorted(body["job"] for body in hook.bodies) == sorted(job for _, job in posts)
    assert len({body["id"] for body in hook.bodies}) == len(posts) > 1

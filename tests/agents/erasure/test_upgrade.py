"""What erasures under the first release left in its store. `write_first_store.py` made it."""

import lzma
import re
import sqlite3
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import pytest

from pagefault import Runtime
from pagefault.testing import ScriptedModel
from tests.support.serving import openai_client, serving
from tests.support.traces import files_holding

pytestmark = pytest.mark.sqlite

SAID = "My PIN is 482913"


@pytest.fixture(autouse=True)
def _first_store(home):
    home.mkdir()
    stored = Path(__file__).with_name("first_store.db.xz").read_bytes()
    (home / "pagefault.db").write_bytes(lzma.decompress(stored))


def said(agent):
    items = [*agent.recall.messages(role="user"), *agent.archival.items()]
    return [item.text for item in items]


def test_an_unfinished_erasure_that_could_take_later_memory_is_dropped(rt):
    later = ["Later, in Oslo", "A later note on Oslo"]
    for name in ("time", "text", "source"):
        assert said(rt.agent(name)) == ["Earlier, in Oslo", *later]
    assert said(rt.agent("ref")) == later


def test_it_is_reported_until_it_is_asked_for_again_or_dismissed(cli):
    told = " ".join(cli("agents", "list").err.split())
    assert all(f"from '{name}' was cut short" in told for name in ("time", "text", "source"))
    assert "after 2029-01-01" in told and "Oslo" not in told and "'ref'" not in told

    cli("forget", "text", "Oslo", "--yes")
    checks = cli("doctor", "--repair", "--json").json
    assert sum(check["subject"] == "erasure" for check in checks) == 2
    assert "cut short" not in cli("agents", "list").err


def test_the_hashes_of_a_text_that_was_erased_earlier_are_cleared(home):
    with closing(sqlite3.connect(home / "pagefault.db")) as db:
        ids = db.execute("SELECT uuid FROM item WHERE uuid LIKE '______________5%'").fetchall()
        ids += db.execute("SELECT request_digest FROM exchange").fetchall()
    hashes = [sha256(SAID.encode()).hexdigest()[:32], *(id for (id,) in ids)]
    assert len(hashes) == 4 and all(files_holding(home, each) for each in hashes)

    with Runtime(home, embedder="none") as rt:
        assert files_holding(home, *hashes) == []
        rt.agent("erased").update(model=ScriptedModel(default="OK."), tools=[])
        resent = [("system", SAID), ("user", SAID), ("assistant", "OK."), ("user", "And now?")]
        with serving(rt) as server, openai_client(server.url) as client:
            messages = [{"role": role, "content": text} for role, text in resent]
            client.chat.completions.create(model="erased", messages=messages)
        assert files_holding(home, "482913") == []


def test_a_call_that_was_left_waiting_with_an_erased_argument_is_withdrawn(rt):
    assert rt.agent("erased").approvals.list() == []


def test_an_export_brings_no_hash_of_what_was_erased(tmp_path):
    exported = lzma.decompress(Path(__file__).with_name("first_store.af.xz").read_bytes())
    hashes = {id.decode() for id in re.findall(rb"\w{8}-\w{4}-5\w{3}-\w{4}-\w{12}", exported)}
    (file := tmp_path / "erased.af").write_bytes(exported)
    with Runtime(tmp_path / "new", embedder="none") as rt:
        rt.import_file(file)
    hashes.add(sha256(SAID.encode()).hexdigest())
    assert len(hashes) > 2 and files_holding(tmp_path / "new", *hashes) == []

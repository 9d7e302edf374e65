import subprocess
import sys
import zipfile

import pytest

from pagefault import ConflictError, PagefaultError, Runtime
from pagefault.testing import ScriptedModel
from tests.support.databases import stored_rows

pytestmark = pytest.mark.sqlite

WRITER = """
import itertools, sys
from pagefault import Runtime
from pagefault.testing import ScriptedModel

ada = Runtime(sys.argv[1], embedder="none").create_agent("ada", model=ScriptedModel(default="Yes."))
for number in itertools.count():
    turn = ada.submit(f"message {number}")
    print(number, flush=True)
    ada.turns.wait(turn.id)
"""


@pytest.fixture
def backup(rt, ada, tmp_path):
    ada.send("Before the backup")
    return rt.backup(tmp_path / "store.zip").file


def texts(agent):
    return [message.text for message in agent.recall.messages(role="user")]


def faults(runtime):
    return [check for check in runtime.diagnose() if check.status == "fault"]


def test_a_backup_under_constant_writes_holds_all_that_was_accepted(rt, home, tmp_path):
    taken = []
    with subprocess.Popen([sys.executable, "-c", WRITER, home], stdout=subprocess.PIPE) as writer:
        try:
            for round in range(3):
                accepted = [int(writer.stdout.readline()) for _ in range(5)][-1]
                taken.append((accepted, rt.backup(tmp_path / f"{round}.zip").file))
            assert writer.poll() is None
        finally:
            writer.kill()

    for accepted, file in taken:
        Runtime.restore(file, folder := tmp_path / file.stem)
        with Runtime(folder) as restored:
            assert faults(restored) == []
            (ada := restored.agent("ada")).update(model=ScriptedModel(default="Yes."))
            restored.run_pending()
            assert texts(ada)[: accepted + 1] == [f"message {n}" for n in range(accepted + 1)]


def test_restoring_replaces_a_store_only_when_told_and_closed(rt, ada, home, backup):
    ada.send("After the backup")
    with pytest.raises(ConflictError, match="holds a store already"):
        Runtime.restore(backup, home)
    with pytest.raises(ConflictError, match="in use"):
        Runtime.restore(backup, home, overwrite=True)
    assert len(texts(ada)) == 2

    rt.close()
    assert Runtime.restore(backup, home, overwrite=True).agents == 1
    with Runtime(home) as restored:
        assert texts(restored.agent("ada")) == ["Before the backup"]


def test_a_damaged_store_can_be_restored_over(rt, home, backup, cli):
    rt.close()
    (home / "pagefault.db").write_bytes(b"rubbish" * 1000)
    assert cli("restore", backup, "--force").out == "Restored 1 agent and 2 stored items.\n"
    assert cli("doctor").status == 0


def repacked(file, change):
    with zipfile.ZipFile(file) as archive:
        data = change(archive.read("pagefault.db"))
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("pagefault.db", data)


def with_one_letter_changed(file):
    repacked(file, lambda data: data)
    file.write_bytes(file.read_bytes().replace(b"Before the", b"Bexore the"))


HARM = {
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:-200]),
    "one letter changed": with_one_letter_changed,
    "another zip": lambda file: zipfile.ZipFile(file, "w").close(),
    "no store inside": lambda file: repacked(file, lambda data: b""),
    "not a database": lambda file: repacked(file, lambda data: b"text" * 500),
    "pages zeroed": lambda file: repacked(file, lambda d: d[:20480] + bytes(8192) + d[28672:]),
}


@pytest.mark.parametrize("harm", HARM)
def test_a_bad_backup_is_refused_before_anything_is_replaced(rt, home, backup, harm):
    rt.close()
    before = stored_rows(home), sorted(home.iterdir())
    HARM[harm](backup)
    with pytest.raises(PagefaultError, match=r"Cannot restore .*store\.zip"):
        Runtime.restore(backup, home, overwrite=True)
    assert (stored_rows(home), sorted(home.iterdir())) == before


def test_a_backup_replaces_no_file_unless_told_and_never_the_store(cli, home, backup):
    assert "--force" in cli("backup", backup).error
    assert cli("backup", backup, "--force", "--json").json["items"] == 2
    assert "the store itself" in cli("backup", home / "pagefault.db", "--force").error


def test_a_restored_store_refills_chroma_without_embedding_again(tmp_path, monkeypatch):
    class Counting:
        name, texts = "counting", 0

        def embed(self, texts):
            self.texts += len(texts)
            return [[1.0, len(text), text.count("7")] for text in texts]

    monkeypatch.setattr("pagefault.memory_tiers.search.chroma.copies.FIRST_ROWS", 20)
    with Runtime(tmp_path / "old", embedder=Counting()) as old:
        ada = old.create_agent("ada", model=ScriptedModel())
        ada.recall.add({"role": "user", "content": f"number {n}"} for n in range(30))
        old.reindex()
        Runtime.restore(old.backup(tmp_path / "store.zip").file, tmp_path / "new")

    with Runtime(tmp_path / "new", embedder=(embedder := Counting())) as new:
        new.reindex()
        assert embedder.texts == 0 and list((tmp_path / "new").glob("chroma/*/*/seal.json"))
        assert new.agent("ada").recall.search("number 17")[0].text == "number 17"
        assert faults(new) == []


def test_restoring_into_a_new_folder_spares_another_programs_chroma(backup, tmp_path):
    (theirs := tmp_path / "project" / "chroma" / "chroma.sqlite3").parent.mkdir(parents=True)
    theirs.write_text("Their vectors")
    Runtime.restore(backup, tmp_path / "project")
    assert theirs.read_text() == "Their vectors"


def test_an_empty_store_never_replaces_a_backup(backup, tmp_path):
    before = backup.read_bytes()
    with Runtime(tmp_path / "mistyped") as empty, pytest.raises(ConflictError, match="is empty"):
        empty.backup(backup, overwrite=True)
    assert backup.read_bytes() == before


def test_import_and_restore_each_point_to_the_other(rt, backup, tmp_path):
    with pytest.raises(PagefaultError, match="pagefault restore"):
        rt.import_file(backup)
    with pytest.raises(PagefaultError, match=r"not a backup.*pagefault import"):
        Runtime.restore(rt.export(tmp_path / "all.af").file, tmp_path / "new")


@pytest.mark.parametrize("name", ["copy", "pagefault.db"])
def test_a_backup_may_have_any_name(rt, ada, tmp_path, name):
    assert Runtime.restore(rt.backup(tmp_path / name).file, tmp_path / "new").agents == 1

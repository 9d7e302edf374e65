import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest

from pagefault import PagefaultError, Runtime
from pagefault.foundation import limits
from pagefault.memory_tiers.archival.documents import versions
from pagefault.testing import ScriptedModel
from tests.support.documents import PICTURE, paragraphs, write, write_pdf
from tests.support.searching import Hashing

# Sends itself a signal while it stores the third batch of a document.
INTERRUPTED_INGEST = """
import itertools, os, sys
from pagefault import Runtime
from pagefault.memory_tiers.archival.documents import versions
from pagefault.memory_tiers.items.log import ItemLog

home, path, batch, signal = sys.argv[1:]
versions.BATCH_CHUNKS, calls, append = int(batch), itertools.count(1), ItemLog.append

def append_then_signal(log, scope, rows):
    append(log, scope, rows)
    if next(calls) == 3 or len(rows) < int(batch):
        os.kill(os.getpid(), int(signal))

ItemLog.append = append_then_signal
Runtime(home, embedder="none").agent("ada").archival.ingest(path)
"""


def names(documents):
    return [document.name for document in documents]


def texts(archival):
    return [item.text for item in archival.items()]


def interrupted_ingest(tmp_path, path, batch, sent):
    arguments = [tmp_path / "home", path, str(batch), str(int(sent))]
    command = [sys.executable, "-c", INTERRUPTED_INGEST, *arguments]
    assert subprocess.run(command, capture_output=True).returncode == -sent


def test_a_hit_cites_its_file_and_heading(archival, tmp_path):
    write(tmp_path / "docs/home/boiler.md", "# Boiler\n## Reset\nHold the red button.")
    write(tmp_path / "docs/car.txt", "The tyres are new.")
    archival.ingest(tmp_path / "docs")

    hit = archival.search("red button")[0]
    assert (hit.source, hit.origin) == ("docs/home/boiler.md, Boiler > Reset", "import")
    [hit] = archival.search("", metadata={"document": "docs/car.txt"})
    assert hit.text == "The tyres are new."


def test_a_question_recalls_no_passage_that_only_shares_a_word(home, tmp_path):
    write(tmp_path / "docs/loft.txt", "The steel beam for the loft costs 3,400.")
    write(tmp_path / "docs/song.txt", f"A slide guitar. {' '.join(f'la{n}' for n in range(90))}")
    with Runtime(home, embedder=Hashing(dimensions=512)) as rt:
        agent = rt.create_agent("ada", model=(model := ScriptedModel(default="I see.")))
        agent.archival.ingest(tmp_path / "docs")
        agent.send("When did I mend my broken slide projector?")
        agent.send("What did the steel beam for my loft cost?")
    shown = "".join(message.text for message in model.requests[-1].messages)
    assert "costs 3,400" in shown and "guitar" not in shown


def test_ingesting_again_replaces_what_changed_and_skips_the_rest(archival, tmp_path):
    write(tmp_path / "docs/rent.txt", "The rent is 900.")
    write(tmp_path / "docs/pets.txt", "No pets.")
    pets, rent = archival.ingest(tmp_path / "docs").added
    kept = archival.search("pets")[0].id
    write(tmp_path / "docs/rent.txt", "The rent is 950.")
    write(tmp_path / "docs/keys.txt", "Two keys.")

    report = archival.ingest(tmp_path / "docs")

    assert names(report.added) == ["docs/keys.txt"]
    assert [document.ref for document in report.replaced] == [rent.ref]
    assert report.unchanged == [pets]
    assert texts(archival) == ["No pets.", "Two keys.", "The rent is 950."]
    assert archival.search("pets")[0].id == kept


def test_a_file_is_one_document_by_whatever_path_it_is_named(archival, tmp_path, monkeypatch):
    rent = write(tmp_path / "docs/rent.txt", "The rent is 900.")
    monkeypatch.chdir(tmp_path)
    report = archival.ingest([rent, "docs", "docs/../docs/rent.txt"])
    assert (len(report.added), len(report.unchanged)) == (1, 2)


def test_a_moved_file_keeps_its_ref_and_is_cited_by_its_new_name(archival, tmp_path):
    [old] = archival.ingest(write(tmp_path / "old.txt", "Two keys.")).added
    [new] = archival.ingest((tmp_path / "old.txt").rename(tmp_path / "new.txt")).replaced
    assert new.ref == old.ref
    assert [item.source for item in archival.items()] == ["new.txt, line 1"]


def test_a_file_that_went_bad_keeps_its_last_good_version(archival, tmp_path):
    archival.ingest(write(tmp_path / "rent.json", '{"rent": 900}'))
    report = archival.ingest([write(tmp_path / "rent.json", '{"rent": 950, "due')])
    assert names(report.skipped) == ["rent.json"]
    assert texts(archival) == ["rent: 900"]


def test_bad_files_are_named_with_their_causes_and_the_rest_goes_on(archival, tmp_path):
    folder = write(tmp_path / "in/z.txt", "Kept.").parent
    write_pdf(folder / "locked.pdf", ["Secret."], password="word")
    write_pdf(folder / "scan.pdf", [PICTURE])
    os.mkfifo(folder / "pipe")
    (folder / "loop").symlink_to(folder)
    (folder / "dangling").symlink_to("nowhere")

    report = archival.ingest([tmp_path / "missing.md", folder])

    causes = {
        "missing.md": "no such file",
        "in/dangling": "no such file",
        "in/locked.pdf": "encrypted",
        "in/loop": "link to a folder",
        "in/pipe": "not a regular file",
        "in/scan.pdf": "no text" if find_spec("rapidocr") else "scanned",
    }
    assert names(report.skipped) == list(causes)
    assert all(causes[skipped.name] in skipped.reason for skipped in report.skipped)
    assert names(report.added) == ["in/z.txt"]


def test_hidden_and_installed_files_are_taken_only_when_named(archival, tmp_path):
    for name in (".env", ".git/config", "node_modules/a/index.js", "main.py"):
        write(tmp_path / "app" / name, f"In {name}")
    assert names(archival.ingest(tmp_path / "app").added) == ["app/main.py"]
    assert names(archival.ingest(tmp_path / "app/.env").added) == [".env"]


def test_folders_past_the_depth_limit_are_named(archival, tmp_path):
    write(tmp_path.joinpath(*"f" * (limits.FOLDER_DEPTH + 2), "deep.txt"), "Deep.")
    [skipped] = archival.ingest(tmp_path / "f").skipped
    assert "limit of 100 folders" in skipped.reason


def test_a_removed_document_leaves_nothing_and_its_ref_is_not_used_again(archival, tmp_path):
    rent = write(tmp_path / "rent.txt", "The rent is 900.")
    archival.ingest(rent)
    archival.remove_document("rent.txt")

    assert archival.documents() == archival.search("rent") == []
    assert archival.ingest(rent).added[0].ref == "d2"
    with pytest.raises(PagefaultError, match="no document 'd1'"):
        archival.read_document("d1")


def test_a_name_that_two_documents_share_asks_for_a_ref(archival, tmp_path):
    archival.ingest([write(tmp_path / folder / "todo.txt", folder) for folder in ("home", "work")])
    with pytest.raises(PagefaultError, match=r"d1 .*d2 "):
        archival.remove_document("todo.txt")


def test_a_shared_archive_gives_its_documents_to_all_who_attach_it(rt, archival, tmp_path):
    archival.attach("manuals")
    boiler = write(tmp_path / "boiler.txt", "Hold the red button.")
    [document] = archival.ingest(boiler, archive="manuals").added
    ben = rt.create_agent("ben", model=ScriptedModel()).archival
    with pytest.raises(PagefaultError, match="no document"):
        ben.read_document(document.ref)

    ben.attach("manuals", read_only=True)

    assert ben.documents() == [document]
    assert ben.read_document(document.ref).endswith("Hold the red button.")
    with pytest.raises(PagefaultError, match="read-only"):
        ben.remove_document(document.ref)
    with pytest.raises(PagefaultError, match="read-only"):
        ben.ingest(boiler, archive="manuals")


def test_a_long_document_is_replaced_in_order_by_batches(archival, tmp_path, monkeypatch):
    monkeypatch.setattr(versions, "BATCH_CHUNKS", 4)
    archival.ingest(write(tmp_path / "log.md", paragraphs(10, "old")))
    archival.ingest(write(tmp_path / "log.md", paragraphs(9, "new")))
    assert [text.split()[0] for text in texts(archival)] == [f"new{n}" for n in range(9)]
    assert archival.read_document("d1").split()[1:] == paragraphs(9, "new").split()


@pytest.mark.parametrize("batch", [4, 1000], ids=["by batches", "at once"])
def test_ctrl_c_leaves_the_earlier_version_whole(archival, tmp_path, batch):
    archival.ingest(write(tmp_path / "log.md", "The old version."))
    interrupted_ingest(tmp_path, write(tmp_path / "log.md", paragraphs(20)), batch, signal.SIGINT)
    assert texts(archival) == ["The old version."]
    assert archival.read_document("log.md").endswith("The old version.")


def test_what_a_killed_ingest_left_is_cleared_by_the_next(archival, tmp_path):
    log = write(tmp_path / "log.md", paragraphs(120))
    interrupted_ingest(tmp_path, log, 4, signal.SIGKILL)
    assert (archival.documents(), len(texts(archival))) == ([], 8)

    archival.ingest(log)
    assert len(texts(archival)) == 120


def test_what_a_killed_ingest_left_is_gone_when_the_store_is_next_opened(archival, tmp_path):
    archival.ingest(write(tmp_path / "log.md", "The old version."))
    interrupted_ingest(tmp_path, write(tmp_path / "log.md", paragraphs(120)), 4, signal.SIGKILL)

    Runtime(tmp_path / "home", embedder="none").close()

    assert texts(archival) == ["The old version."]
    assert archival.search("entry1") == []


@pytest.mark.parametrize("length", [3, 120])
def test_ingests_of_one_file_at_once_leave_one_copy(archival, tmp_path, monkeypatch, length):
    monkeypatch.setattr(versions, "BATCH_CHUNKS", 10)
    log = write(tmp_path / "log.md", paragraphs(length))

    def ingest(_):
        with Runtime(tmp_path / "home", embedder="none") as other:
            other.agent("ada").archival.ingest([log])

    with ThreadPoolExecutor() as pool:
        list(pool.map(ingest, range(3)))
    assert [text.split()[0] for text in texts(archival)] == [f"entry{n}" for n in range(length)]


def test_many_short_files_each_keep_their_own_text(archival, tmp_path):
    for number in range(70):
        write(tmp_path / f"in/{number:02}.md", paragraphs(2, f"file{number}x"))
    added = archival.ingest(tmp_path / "in").added

    assert [document.ref for document in added] == [f"d{number}" for number in range(1, 71)]
    for number, document in enumerate(added):
        words = archival.read_document(document.ref).split()
        assert words[1:] == paragraphs(2, f"file{number}x").split()


def test_a_chunk_opens_with_neighbours_from_its_own_document_only(ada, tmp_path):
    ada.archival.insert("A note")
    ada.archival.ingest([write(tmp_path / "a.txt", "Apples"), write(tmp_path / "b.txt", "Beans")])

    shown = ada.page(ada.archival.search("apples")[0].ref).shown

    assert "Apples" in shown
    assert "Beans" not in shown
    assert "A note" not in shown


def test_secrets_in_configuration_are_not_stored_and_those_in_notes_are(archival, read, tmp_path):
    body = "Zq8Lm2Xv9Rt4Kp7Wn3Bd6Hs1Jf5Gc0YaUe2Ti\n"
    key = "-----{} RSA PRIVATE KEY-----\n".format
    files = {
        "config.yaml": "db:\n  password: swordfish\n  port: 5432\n",
        "app.json": '{"db": {"password": "swordfish", "port": 5432}}',
        "long.conf": "a = 1\n" * 1997 + f"{key('BEGIN')}{body * 5}{key('END')}port = 5432\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        stored = read(tmp_path / name)
        assert "swordfish" not in stored and "Zq8" not in stored
        assert stored.count("[credential masked]") == stored.count("5432") == 1
    assert not archival.search("swordfish")

    (tmp_path / "house.md").write_text("Wi-Fi password: swordfish9")
    assert "swordfish9" in read(tmp_path / "house.md")

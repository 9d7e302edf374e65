import os
import shutil
from pathlib import Path
from tempfile import mkdtemp

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pagefault import NotFoundError, PagefaultError, Runtime
from pagefault.foundation import limits
from pagefault.memory_tiers.archival.documents import watching
from pagefault.testing import FakeClock, ScriptedModel
from tests.support.traces import files_holding
from tests.support.waiting import eventually

_TIMES = iter(range(1, 10**9))


@pytest.fixture(autouse=True)
def _even_rests(monkeypatch):
    """Or a look that happens to be slow would put the next one off."""
    monkeypatch.setattr(watching, "_IDLE_SHARE", 0)


def save(path, text):
    """As if some time ago, so that it is not taken for half written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    os.utime(path, (moment := next(_TIMES), moment))


def held(archival):
    return {d.name: archival.read_document(d.ref).split("\n")[-1] for d in archival.documents()}


@pytest.fixture
def notes(archival, tmp_path):
    save(tmp_path / "notes/boiler.txt", "Hold the red button.")
    save(tmp_path / "notes/car/tyres.txt", "The tyres are new.")
    assert len(archival.ingest(tmp_path / "notes", watch=True).added) == 2
    return tmp_path / "notes"


BOTH = {"notes/boiler.txt": "Hold the red button.", "notes/car/tyres.txt": "The tyres are new."}


@pytest.fixture
def later(rt, clock):
    def look_twice(**pause):
        for _ in range(2):
            clock.advance(**pause or {"minutes": 1})
            rt.run_pending()

    return look_twice


def test_files_that_are_added_changed_moved_and_deleted_are_followed(archival, notes, later):
    refs = {document.name: document.ref for document in archival.documents()}
    save(notes / "boiler.txt", "Hold the blue button.")
    save(notes / "bees.txt", "They swarm in May.")
    (notes / "car").rename(notes / "van")
    later()
    assert held(archival) == {
        "notes/boiler.txt": "Hold the blue button.",
        "notes/van/tyres.txt": "The tyres are new.",
        "notes/bees.txt": "They swarm in May.",
    }
    assert [d.ref for d in archival.documents()][:2] == list(refs.values())

    shutil.rmtree(notes / "van")
    save(notes / "bees.txt", "")
    later()
    assert list(held(archival)) == ["notes/boiler.txt"]
    (notes / "boiler.txt").unlink()
    (notes / "bees.txt").unlink()
    later()
    assert archival.items() == []


@pytest.mark.parametrize("in_its_place", ["nothing", "an empty folder", "a file"])
def test_a_missing_folder_deletes_nothing(archival, notes, later, in_its_place):
    before, away = archival.documents(), notes.rename(notes.with_name("away"))
    {"an empty folder": notes.mkdir, "a file": notes.touch}.get(in_its_place, str)()
    later(days=30)
    assert archival.documents() == before
    assert archival.watched()[0].problem

    {"an empty folder": notes.rmdir, "a file": notes.unlink}.get(in_its_place, str)()
    away.rename(notes)
    later()
    assert archival.documents() == before
    assert archival.watched()[0].problem is None


def test_another_folder_in_its_place_is_believed_after_a_day(archival, notes, later):
    notes.rename(notes.with_name("away"))
    save(notes / "stray.txt", "Written where the drive should be.")
    later(hours=6)
    assert BOTH.items() < held(archival).items()
    later(days=1)
    assert list(held(archival)) == ["notes/stray.txt"]


def test_a_file_or_subfolder_that_is_briefly_away_keeps_its_document(archival, notes, later):
    before = archival.documents()
    for _ in range(2):
        away = (notes / "car").rename(notes.with_name("away"))
        later(seconds=6)
        away.rename(notes / "car")
        later()
    assert archival.documents() == before


def test_an_unreadable_subfolder_keeps_its_documents(archival, notes, later, monkeypatch):
    def refusing(folder, listing=Path.iterdir):
        if folder.name == "car":
            raise PermissionError(13, "Permission denied")
        return listing(folder)

    monkeypatch.setattr(Path, "iterdir", refusing)
    later()
    assert held(archival) == BOTH


def test_a_file_that_is_being_written_waits_but_not_for_ever(archival, notes, later, monkeypatch):
    monkeypatch.setattr(watching, "_QUIET_SECONDS", 3_600)
    (notes / "log.txt").write_text("Half")
    os.utime(notes / "log.txt")
    later(seconds=5)
    assert held(archival) == BOTH
    os.utime(notes / "log.txt")
    later()
    assert held(archival)["notes/log.txt"] == "Half"


def test_a_bad_file_is_named_and_its_last_good_version_stays(archival, notes, later):
    save(notes / "scan, old.pdf", b"%PDF-1.4 and no more")
    later()
    [skipped] = archival.watched()[0].skipped
    assert skipped.name == "notes/scan, old.pdf"
    assert held(archival) == BOTH
    (notes / "scan, old.pdf").unlink()
    later()
    assert archival.watched()[0].skipped == []


def test_what_went_before_the_watch_began_goes_too(archival, tmp_path, later):
    for name in ("kept.txt", "gone.txt", ".named.txt"):
        save(tmp_path / "notes" / name, f"In {name}")
    save(tmp_path / "notes2/beside.txt", "Beside it.")
    archival.ingest([tmp_path / "notes", tmp_path / "notes/.named.txt", tmp_path / "notes2"])
    (tmp_path / "notes/gone.txt").unlink()
    (tmp_path / "notes2/beside.txt").unlink()

    archival.ingest(tmp_path / "notes", watch=True)
    later()
    assert set(held(archival)) == {"notes/kept.txt", ".named.txt", "notes2/beside.txt"}


def test_what_was_removed_or_erased_does_not_come_back(ada, archival, notes, later, home):
    save(notes / "zebedee one.txt", "A letter.")
    save(notes / "zebedee two.txt", "Another letter, from Zebedee.")
    later()
    archival.remove_document("notes/boiler.txt")
    report = ada.forget("Zebedee")
    assert any(str(notes) in place for place in report.out_of_reach)
    before = held(archival)

    later()
    assert held(archival) == before and len(before) == 3
    assert not any(b"zebedee" in f.read_bytes().lower() for f in home.rglob("*") if f.is_file())
    (notes / "zebedee one.txt").unlink()
    later()
    assert "A letter." not in held(archival).values() and len(held(archival)) == 2


@pytest.mark.parametrize(
    ("name", "how"),
    [
        *(("Zebedee.txt", how) for how in ("save", "ingest", "watch", "removed")),
        ("zebedee/letter.txt", "chmod"),
    ],
)
def test_a_file_whose_name_was_erased_is_known_again(ada, archival, notes, later, home, name, how):
    save(file := notes / name, "Zebedee owes me ten.")
    later()
    if how == "removed":
        archival.remove_document(file)
    ada.forget("Zebedee")
    before = held(archival)
    if how == "chmod":
        file.chmod(0o400)
    elif how != "ingest":
        save(file, file.read_text())
    if how in ("ingest", "watch"):
        assert len(archival.ingest(notes, watch=how == "watch").unchanged) == 3
    later()
    if how == "save":
        archival.ingest(notes)
    assert held(archival) == before
    assert files_holding(home, "zebedee") == []


def test_an_erased_name_hides_neither_an_edit_nor_a_similar_file(ada, archival, notes, later):
    save(notes / "Zebedee.txt", "Zebedee owes me ten.")
    later()
    ada.forget("Zebedee")
    save(notes / "Dougal.txt", "Dougal owes me ten.")
    later()
    assert held(archival)["notes/Dougal.txt"] == "Dougal owes me ten."
    save(notes / "Zebedee.txt", "Zebedee owes me two.")
    later()
    assert held(archival)["notes/Zebedee.txt"] == "Zebedee owes me two."
    assert len(held(archival)) == 4


def test_moving_a_file_brings_back_nothing_that_was_removed_or_erased(ada, archival, notes, later):
    archival.remove_document("notes/boiler.txt")
    ada.forget("are new")
    before = list(held(archival).values())
    (notes / "boiler.txt").rename(notes / "heating.txt")
    (notes / "car").rename(notes / "van")
    later()
    assert list(held(archival).values()) == before == ["The tyres [erased]."]

    save(notes / "van/tyres.txt", "They are worn.")
    later()
    assert held(archival) == {"notes/van/tyres.txt": "They are worn."}


@pytest.mark.parametrize("how", ["remove", "erase"])
def test_touching_a_file_brings_back_no_document(ada, archival, notes, later, how):
    if how == "remove":
        archival.remove_document("notes/boiler.txt")
    else:
        ada.forget(ref=archival.search("red button")[0].ref)
    save(notes / "boiler.txt", BOTH["notes/boiler.txt"])
    later()
    (notes / "boiler.txt").chmod(0o400)
    later()
    assert list(held(archival)) == ["notes/car/tyres.txt"]

    (notes / "boiler.txt").chmod(0o600)
    save(notes / "boiler.txt", "Hold the blue button.")
    later()
    assert held(archival)["notes/boiler.txt"] == "Hold the blue button."


def test_a_file_that_was_emptied_is_not_taken_for_one_that_was_removed(archival, notes, later):
    for content in ("", b"\x7fELF\0\0", "Mended"):
        save(notes / "boiler.txt", content)
        later()
    assert held(archival)["notes/boiler.txt"] == "Mended"


def test_files_of_one_size_and_time_are_told_apart_when_their_folder_moves(archival, notes, later):
    for name in "abc":
        save(notes / f"old/{name}.txt", f"Letter {name}")
        os.utime(notes / f"old/{name}.txt", (1, 1))
    later()
    archival.remove_document("notes/old/a.txt")
    (notes / "old").rename(notes / "new")
    later()
    assert held(archival) == BOTH | {"notes/new/b.txt": "Letter b", "notes/new/c.txt": "Letter c"}


def test_unwatching_keeps_the_documents_and_ends_the_work(archival, notes, later):
    archival.ingest(notes, watch=True)
    assert [(each.path, each.files) for each in archival.watched()] == [(str(notes), 2)]
    archival.unwatch(notes)
    shutil.rmtree(notes / "car")
    later()
    assert (held(archival), archival.watched()) == (BOTH, [])
    with pytest.raises(NotFoundError, match="not watched"):
        archival.unwatch(notes)


def test_a_shared_archive_is_followed_after_its_first_agent_is_gone(rt, ada, tmp_path, later):
    bob = rt.create_agent("bob", model=ScriptedModel())
    ada.archival.attach("library")
    bob.archival.attach("library")
    (folder := tmp_path / "books").mkdir()
    ada.archival.ingest(folder, archive="library", watch=True)
    with pytest.raises(PagefaultError, match="read-only"):
        bob.archival.unwatch(folder, archive="library")

    ada.delete()
    save(folder / "emma.txt", "Handsome, clever and rich.")
    later()
    assert list(held(bob.archival)) == ["books/emma.txt"]
    assert bob.archival.watched()[0].archive == "library"


def test_an_export_carries_no_watch(rt, notes, tmp_path):
    file = rt.export(tmp_path / "all.af", markdown=False).file
    with Runtime(tmp_path / "other", embedder="none") as other:
        other.import_file(file)
        assert held(other.agent("ada").archival) == BOTH
        assert other.agent("ada").archival.watched() == []


def test_only_a_folder_of_a_bearable_size_can_be_watched(archival, notes, monkeypatch):
    with pytest.raises(PagefaultError, match="It is a file"):
        archival.ingest(notes / "boiler.txt", watch=True)
    with pytest.raises(NotFoundError, match="no such file or folder"):
        archival.ingest(notes / "nowhere", watch=True)
    monkeypatch.setattr(limits, "WATCHED_FILES", 1)
    with pytest.raises(PagefaultError, match="over 1 files"):
        archival.ingest(notes, watch=True)


@pytest.mark.slow
def test_a_worker_follows_the_folder(tmp_path):
    (folder := tmp_path / "notes").mkdir()
    with Runtime(tmp_path / "home", embedder="none") as rt, rt.worker():
        archival = rt.create_agent("ada", model=ScriptedModel()).archival
        archival.ingest(folder, watch=True)
        (folder / "bees.txt").write_text("They swarm in May.")
        eventually(lambda: archival.search("swarm"))


_NAMES = st.sampled_from(["a.txt", "b.txt", "sub/a.txt", "sub/c.txt"])
_STEPS = st.tuples(st.sampled_from(["save", "move", "delete", "look"]), _NAMES, _NAMES)


@pytest.mark.slow
@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(_STEPS, max_size=12))
def test_the_archive_ends_as_the_folder_does(tmp_path_factory, steps):
    top, clock = Path(mkdtemp(dir=tmp_path_factory.getbasetemp())), FakeClock()
    (folder := top / "notes").joinpath("sub").mkdir(parents=True)
    with Runtime(top / "home", embedder="none", clock=clock) as rt:
        archival = rt.create_agent("ada", model=ScriptedModel()).archival
        archival.ingest(folder, watch=True)
        for step, name, other in [*steps, *[("look", "", "")] * 3]:
            if step == "save":
                save(folder / name, f"Like {other}")
            elif step == "move" and (folder / name).exists():
                (folder / name).replace(folder / other)
            elif step == "delete":
                (folder / name).unlink(missing_ok=True)
            elif step == "look":
                clock.advance(seconds=10)
                rt.run_pending()
        files = {f.relative_to(top).as_posix(): f.read_text() for f in folder.rglob("*.txt")}
        assert held(archival) == files

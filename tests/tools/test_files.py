import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pagefault import NotFoundError, PagefaultError
from pagefault.foundation import limits
from tests.support.tools import offered, use


@pytest.fixture
def notes(tmp_path, handy):
    (notes := tmp_path / "notes").mkdir()
    (notes / "todo.md").write_text("Buy milk")
    (private := tmp_path / "notes-private").mkdir()
    (private / "diary").write_text("Private")
    (notes / "to-file").symlink_to(private / "diary")
    (notes / "to-folder").symlink_to(private)
    (notes / "to-nothing").symlink_to(private / "new")
    handy.grant(write_folders=[notes])
    return notes


def test_file_tools_come_only_with_a_grant_and_writing_with_its_own(handy, tmp_path):
    before = offered(handy).keys()
    handy.grant(read_folders=tmp_path)
    assert offered(handy).keys() - before == {"list_files", "read_file"}


def test_files_are_written_read_and_listed_newest_first(handy, notes):
    os.utime(notes / "todo.md", (0, 0))
    use(handy, "write_file", path="week/plan.md", content="Grüße")
    use(handy, "write_file", path="week/plan.md", content="!", append=True)
    assert use(handy, "read_file", path=str(notes / "week/plan.md")) == "Grüße!"
    new, old = use(handy, "list_files").splitlines()
    assert new.startswith("week/plan.md · 8 bytes")
    assert old.startswith("todo.md · 8 bytes") and "1970" in old


@pytest.mark.parametrize(
    "path", ["../notes-private/diary", "to-file", "to-folder/diary", "to-folder/..", "to-nothing"]
)
def test_a_path_that_leads_outside_is_refused(handy, notes, path):
    assert "leads outside" in use(handy, "read_file", path=path)
    assert "leads outside" in use(handy, "list_files", path=path)
    assert "leads outside" in use(handy, "write_file", path=path, content="Changed")
    assert [file.read_text() for file in (notes.parent / "notes-private").iterdir()] == ["Private"]


@settings(max_examples=20, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(["..", ".", "absent", "to-folder", "notes-private"]), max_size=3))
def test_no_mix_of_dots_and_links_reads_outside(handy, notes, steps):
    assert use(handy, "read_file", path="/".join([*steps, "diary"])).startswith("Error")


def test_a_write_does_not_pass_through_a_hard_link(handy, notes):
    (notes / "twin").hardlink_to(diary := notes.parent / "notes-private/diary")
    use(handy, "write_file", path="twin", content="Changed")
    assert (diary.read_text(), (notes / "twin").read_text()) == ("Private", "Changed")


def test_a_read_only_folder_and_the_store_cannot_be_written(rt, handy, notes):
    handy.grant(read_folders=notes.parent)
    assert "leads outside" in use(handy, "write_file", path=f"{notes.parent}/x", content="x")
    handy.grant(write_folders=notes.parent)
    assert "leads outside" in use(handy, "write_file", path=f"{rt.home}/x", content="x")
    assert "pagefault.db" not in use(handy, "list_files")


def test_pipes_binary_and_oversized_files_are_refused(handy, notes):
    os.mkfifo(notes / "pipe")
    (notes / "binary").write_bytes(b"\0\1")
    with (notes / "big").open("wb") as big:
        big.truncate(limits.TOOL_FILE_BYTES + 1)
    assert "not a regular file" in use(handy, "read_file", path="pipe")
    assert "not a regular file" in use(handy, "write_file", path="pipe", content="x")
    assert "binary" in use(handy, "read_file", path="binary")
    assert "over the limit" in use(handy, "read_file", path="big")


def test_a_tool_named_in_the_grants_needs_approval(handy, notes):
    with pytest.raises(NotFoundError, match="Try: write_file"):
        handy.grant(approve="write_fil")
    handy.grant(approve=["write_*", "core_memory_append"])
    assert use(handy, "core_memory_append", label="human", content="x") is None
    assert use(handy, "write_file", path="todo.md", content="x") is None
    assert (handy.core.get("human").value, (notes / "todo.md").read_text()) == ("", "Buy milk")


def test_settings_cannot_carry_a_grant(handy, tmp_path):
    with pytest.raises(PagefaultError, match="no setting"):
        handy.update(read_folders=[str(tmp_path)])

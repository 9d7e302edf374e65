"""The process that readers run in, and reading again what an older reader stored."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest

from pagefault.foundation import limits
from pagefault.foundation.errors import LimitError, PagefaultError
from pagefault.memory_tiers.archival.documents.chunking import Segment
from pagefault.memory_tiers.archival.documents.readers import formats, text
from pagefault.memory_tiers.archival.documents.readers.isolation import isolated
from pagefault.memory_tiers.archival.documents.readers.source import Source
from tests.support import faulty_readers
from tests.support.documents import write

FILE = Source("a.pdf", b"")


def reading_process():
    [answer] = isolated(faulty_readers.tell_process, FILE)
    return int(answer.text)


def test_one_process_reads_file_after_file_even_past_a_bad_one():
    first = reading_process()
    with pytest.raises(PagefaultError, match="damaged"):
        list(formats.read(FILE))
    assert reading_process() == first != psutil.Process().pid


def test_a_crash_costs_only_its_file():
    with pytest.raises(PagefaultError, match="crashed"):
        list(isolated(faulty_readers.crash, FILE))
    assert reading_process()


@pytest.mark.parametrize(
    ("limit", "cause"), [("READER_SECONDS", "seconds"), ("READER_MEMORY_BYTES", "memory")]
)
def test_a_reader_that_passes_a_limit_is_ended(monkeypatch, limit, cause):
    process = reading_process()
    monkeypatch.setattr(limits, limit, 0)
    with pytest.raises(LimitError, match=cause):
        list(isolated(faulty_readers.hang, FILE))
    assert not psutil.pid_exists(process)


def test_threads_read_at_once():
    def page(number):
        return next(iter(list(formats.read(Source("a.html", b"<p>page %d" % number))))).text

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(page, range(6))) == [f"page {number}\n" for number in range(6)]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["", "os._exit(0)"])
def test_a_script_needs_no_guard_and_leaves_no_process(tmp_path, ending):
    script = f"""import os, psutil
from {formats.__name__} import Source, read
list(read(Source("a.txt", b"Plain text needs no process.")))
assert not psutil.Process().children()
list(read(Source("a.html", b"<p>A page")))
print(psutil.Process().children()[0].pid, flush=True)
{ending}"""
    [pid] = subprocess.check_output([sys.executable, write(tmp_path / "s.py", script)]).split()
    left = [each for each in psutil.process_iter() if each.pid == int(pid)]
    _, alive = psutil.wait_procs(left, timeout=5)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)


@pytest.fixture
def improve(monkeypatch):
    newer = replace(formats.format_of(Source("a.txt", b"")), version=2)
    return lambda: monkeypatch.setitem(formats._BY_SUFFIX, ".txt", newer)


def test_a_file_is_read_again_by_a_newer_reader_and_keeps_its_ref(archival, tmp_path, improve):
    [old] = archival.ingest(path := write(tmp_path / "a.txt", "Tea.")).added
    improve()
    assert [new.ref for new in archival.ingest(path).replaced] == [old.ref]
    assert archival.ingest(path).unchanged


def test_a_newer_reader_brings_back_nothing_that_was_erased(ada, tmp_path, improve):
    ada.archival.ingest(path := write(tmp_path / "a.txt", "Tea with Zebulon at nine."))
    ada.forget("Zebulon")
    improve()
    assert ada.archival.ingest(path).unchanged
    assert "Zebulon" not in ada.archival.read_document(path)


def test_a_file_is_read_again_once_what_it_needed_is_installed(archival, tmp_path, monkeypatch):
    parts = [Segment("Typed."), Segment("", "page 2", unread="No OCR.", needs="some_ocr")]
    monkeypatch.setattr(text, "read_text", lambda source: iter(parts))
    assert archival.ingest(path := write(tmp_path / "a.txt", "x")).skipped
    assert archival.ingest(path).unchanged
    monkeypatch.syspath_prepend(write(tmp_path / "site" / "some_ocr.py", "").parent)
    assert archival.ingest(path).replaced

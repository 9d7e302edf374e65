"""Tells a file's format by its content, and hands the file to that format's importer."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Protocol

from pagefault.foundation.errors import PagefaultError, StorageError
from pagefault.foundation.files import PathName, Skipped, explained, located
from pagefault.transfer import agent_file, chats, mem0
from pagefault.transfer.records import Record, records
from pagefault.transfer.run import ImportReport, ImportRun

# A title or a note may stand before the first record that shows the format.
_RECORDS_TRIED = 20


class Importer(Protocol):
    """A module that imports one family of formats."""

    FORMATS: str

    def recognises(self, record: Record) -> bool: ...

    def load(self, records: Iterable[Record], run: ImportRun) -> None: ...


IMPORTERS: tuple[Importer, ...] = (agent_file, chats, mem0)
"""The first to recognise a file gets it, so the most particular goes first."""


def import_file(path: PathName, run: ImportRun) -> ImportReport:
    file, report = located(path), run.report
    try:
        found = _readable(file, report.skipped)
        first = list(islice(found, _RECORDS_TRIED))
        if first:
            _importer_for(first).load(chain(first, found), run)
        if not report.agents:
            skipped = report.skipped
            raise PagefaultError(str(skipped[0]) if skipped else "It is empty, or has no messages.")
    except StorageError:
        raise
    except PagefaultError as error:
        raise type(error)(f"Cannot import {file}: {error}") from error
    return report


def _readable(file: Path, skipped: list[Skipped]) -> Iterator[Record]:
    with explained():
        for record in records(file):
            if isinstance(record, Skipped):
                skipped.append(record)
            else:
                yield record


def _importer_for(first: list[Record]) -> Importer:
    for importer in IMPORTERS:
        if any(map(importer.recognises, first)):
            return importer
    if first[0].has("data_files"):
        raise PagefaultError(
            "It only lists the files of a Claude export. "
            "Download conversations-000.zip from the link in it, and import that."
        )
    known = ", ".join(importer.FORMATS for importer in IMPORTERS)
    raise PagefaultError(f"It is in no format that can be imported. Those are: {known}.")

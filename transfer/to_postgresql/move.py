"""Copies an embedded store into PostgreSQL, and verifies it.

No record of progress is kept. Each try adds the rows that the target lacks and then compares the
two, so it can be cut short anywhere, and the source may change between tries.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Table as SqlTable

from pagefault.foundation.database import FILE_NAME
from pagefault.foundation.errors import ConflictError, PagefaultError, StorageError
from pagefault.foundation.home import Servers
from pagefault.foundation.progress import OnProgress, Progress, ignore_progress
from pagefault.foundation.tables import Table
from pagefault.transfer.to_postgresql.source import Rows, Source, opened_source
from pagefault.transfer.to_postgresql.target import Target


@dataclass(frozen=True)
class Moved:
    source: Path
    target: str
    rows: dict[str, int]
    """Of each table, as they were verified."""
    copied: int
    """The rows that this try wrote."""
    already: bool
    """An earlier try had finished, so this one changed nothing."""


def move(home: Path, url: str | None, progress: OnProgress = ignore_progress) -> Moved:
    """Into the database at `url`, or else at $PAGEFAULT_DATABASE_URL."""
    servers = Servers.chosen(database_url=url, chroma_url="", temporal_address="")
    if not (url := servers.database_url):
        raise PagefaultError("Name the database: give its URL, or set PAGEFAULT_DATABASE_URL.")
    file = home / FILE_NAME
    with opened_source(file) as source, closing(Target(url)) as target:
        counts = {table: source.count(table) for table in Table.metadata.sorted_tables}
        rows = {table.name: count for table, count in counts.items()}
        if moved := target.finished_fingerprint():
            if moved != source.fingerprint():
                raise ConflictError(
                    f"{target.name} holds another store, or {file} was written to after it was "
                    "moved there. Nothing was copied. Name an empty database."
                )
            return Moved(file, target.name, rows, 0, already=True)
        target.begin(source)
        copier = _Copier(source, target, sum(counts.values()), progress)
        for table, count in counts.items():
            copier.copy(table, count)
        target.finish(source)
        progress(Progress("Moving", copier.total, copier.total))
        return Moved(file, target.name, rows, copier.copied, already=False)


class _Copier:
    def __init__(self, source: Source, target: Target, rows: int, progress: OnProgress) -> None:
        self._source, self._target, self._progress = source, target, progress
        self._done = self.copied = 0
        # Each row is passed twice, and the last step is to finish.
        self.total = 2 * rows + 1

    def copy(self, table: SqlTable, count: int) -> None:
        """The tables that it refers to are whole already."""
        done = self._done
        if self._fill_and_verify(table, count):
            return
        # It has rows that the source has changed or deleted since the last try.
        self._target.empty(table)
        self._done = done
        if not self._fill_and_verify(table, count):
            raise StorageError(
                f"The table {table.name} differs in {self._target.name} after it was copied. "
                "Check that nothing else writes to that database, and run the move again."
            )

    def _fill_and_verify(self, table: SqlTable, count: int) -> bool:
        for rows in self._batches(table):
            self.copied += self._target.add_missing(table, rows)
        return self._target.count(table) == count and all(
            self._target.holds(table, rows) for rows in self._batches(table)
        )

    def _batches(self, table: SqlTable) -> Iterator[Rows]:
        for rows in self._source.batches(table):
            yield rows
            self._done += len(rows)
            self._progress(Progress("Moving", self._done, self.total))

"""The one index that recall and archival memory share."""

import logging
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from sqlmodel import Session

from pagefault.foundation import forks, lanes
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.errors import ModelError, StorageError
from pagefault.foundation.process import importing
from pagefault.foundation.progress import OnProgress
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items.item import scope_of
from pagefault.memory_tiers.search import entries
from pagefault.memory_tiers.search.chroma.client import ChromaClient, ChromaDown
from pagefault.memory_tiers.search.embedders import StoreEmbedder

if TYPE_CHECKING:
    from pagefault.memory_tiers.search.indexer import Indexer
    from pagefault.memory_tiers.search.searcher import Searcher

_WAIT_FOR_REPLY = timedelta(minutes=1)
"""So that a worker indexes a message and its reply in one go."""

_logger = logging.getLogger(__name__)


class SearchIndex:
    """Writing needs only words. What works with vectors, and numpy with it, loads at first use."""

    def __init__(
        self,
        db: Database,
        clock: Clock,
        embedder: StoreEmbedder,
        home: Path,
        chroma_url: str | None,
        progress: OnProgress,
        on_backlog: Callable[..., None],
        on_leftovers: Callable[[], None],
    ) -> None:
        self.embedder = embedder
        self._db, self._clock, self._progress = db, clock, progress
        self._on_backlog, self._on_leftovers = on_backlog, on_leftovers
        # Where machines share the store, an erasure could not reach the folders of the others.
        self._folder = home / "chroma" if db.path else None
        self.chroma_server = ChromaClient(chroma_url, clock) if chroma_url else None
        self._indexer: Indexer | None = None
        self._loading = forks.lock()

    @property
    def indexer(self) -> "Indexer":
        with self._loading:
            if not self._indexer:
                with importing():
                    from pagefault.memory_tiers.search.chroma.copies import ChromaIndex
                    from pagefault.memory_tiers.search.indexer import Indexer

                chroma = ChromaIndex(self._db, self._folder, self.chroma_server)
                hooks = (self._progress, self._on_backlog, self._on_leftovers)
                self._indexer = Indexer(self._db, self.embedder, chroma, *hooks)
            return self._indexer

    def searcher(self, zone: ZoneInfo) -> "Searcher":
        from pagefault.memory_tiers.search.searcher import Searcher

        return Searcher(self._db, self._clock, zone, self.embedder, self.indexer)

    def add(self, session: Session, rows: Sequence[ItemRow]) -> None:
        """Rows are of one scope. Their words are searchable at once, and vectors follow."""
        if rows := [row for row in rows if entries.is_searchable(row)]:
            entries.add(session.connection(), rows)
            _link(session, rows)
            if self.embedder.present:
                awaits_reply = rows[-1].role == rows[-1].origin == "user"
                at = self._clock.now() + _WAIT_FOR_REPLY if awaits_reply else None
                self._on_backlog(scope_of(rows[0].id), at)

    def remove(self, session: Session, rows: Sequence[ItemRow]) -> None:
        # Or a vector that is being stored could outlive its entry.
        with self._db.write_in(*{lanes.scope(scope_of(row.id)) for row in rows}):
            entries.remove(session.connection(), [row.id for row in rows])
            if chunks := [row.id for row in rows if row.kind == "chunk"]:
                from pagefault.memory_tiers.search.links import table

                table.remove(session.connection(), chunks)

    def rewrite(self, session: Session, rows: Sequence[ItemRow]) -> None:
        """Index rows whose text has changed. `purge` gives them new vectors."""
        self.remove(session, rows)
        for row in sorted(filter(entries.is_searchable, rows), key=lambda row: row.id):
            entries.add(session.connection(), [row])
            _link(session, [row])

    def drop_scope(self, session: Session, scope: int) -> None:
        entries.remove_scope(session.connection(), scope)

    def embed_pending(self, scope: int) -> None:
        """Make the vectors that a bulk write owes. If the embedder fails, they stay queued."""
        from pagefault.memory_tiers.search.links import table

        table.catch_up(self._db, scope)
        try:
            self.indexer.catch_up(scope)
        except ModelError as error:
            _logger.warning("Stored, but found only by keyword until the embedder works. %s", error)
        except ChromaDown as error:
            _logger.warning("Stored and searchable, though more slowly for now. %s", error)

    def is_whole(self) -> bool:
        """Whether keywords cover exactly the stored items. If not, `rebuild` mends them."""
        try:
            with self._db.read() as session:
                return entries.are_whole(session)
        except StorageError:
            return False

    def close(self) -> None:
        if self._indexer:
            self._indexer.close()
        self.embedder.close()


def _link(session: Session, rows: Sequence[ItemRow]) -> None:
    if chunks := [row for row in rows if row.kind == "chunk"]:
        from pagefault.memory_tiers.search.links import table

        table.add(session.connection(), chunks)

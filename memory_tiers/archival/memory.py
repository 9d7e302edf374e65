"""Archival memory: what an agent keeps on purpose, in its own archive and in shared ones."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from sqlmodel import col, select

from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import PathName
from pagefault.foundation.messages import Origin
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import checked_text
from pagefault.memory_tiers.archival.archives import Archives
from pagefault.memory_tiers.archival.documents.library import (
    Document,
    IngestReport,
    Library,
    WatchedFolder,
)
from pagefault.memory_tiers.archival.knowledge import retention
from pagefault.memory_tiers.archival.knowledge.drawn import release_passages
from pagefault.memory_tiers.archival.knowledge.lessons import remove_outcomes
from pagefault.memory_tiers.archival.knowledge.search import KnowledgeSearch
from pagefault.memory_tiers.archival.knowledge.supersession import remove_facts
from pagefault.memory_tiers.items.fields import (
    When,
    check_paging,
    check_search_paging,
    checked_metadata,
    checked_origin,
    checked_tags,
    dated,
    end_of,
    expiry_of,
    optional_moment,
)
from pagefault.memory_tiers.items.item import Hit, Item, Refs, in_scopes, scope_of
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.search.filters import Filters
from pagefault.memory_tiers.search.index import SearchIndex

if TYPE_CHECKING:
    from pagefault.memory_tiers.archival.documents.uploads import Upload

if TYPE_CHECKING:
    from pagefault.memory_tiers.archival.documents.watching import WatchedFolders

KINDS = ("note", "chunk", "fact", "event", "episode", "reflection", "outcome", "lesson", "skill")


@dataclass(eq=False, repr=False)
class ArchivalMemory:
    """Where a method takes `archive`, it names a shared archive. Without it, writes go to the
    agent's own archive and reads cover all."""

    _log: ItemLog
    _index: SearchIndex
    _refs: Refs
    _archives: Archives
    _library: Library
    _search: KnowledgeSearch
    _zone: ZoneInfo

    def insert(
        self,
        text: str,
        tags: Iterable[str] | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
        created_at: When | None = None,
        importance: int | None = None,
        expires_at: When | None = None,
        archive: str | None = None,
        origin: Origin = "user",
        source: str | None = None,
        derived_from: Iterable[str] = (),
        outside_sources: Iterable[str] = (),
    ) -> Item:
        """Save a note. With an `importance` from 1 to 5, it is ranked and fades like a fact."""
        text = checked_text("A note", text)
        if not text.strip():
            raise PagefaultError("The note is empty. Give it some text.")
        row = ItemRow(
            kind="note",
            text=text,
            origin=checked_origin(origin),
            source=source,
            derived_from=list(derived_from) or None,
            outside_sources=list(outside_sources) or None,
            tags=checked_tags(tags) or None,
            details=checked_metadata(metadata),
            said_at=dated(created_at, self._zone, self._log.clock.now()),
        )
        with self._log.db.write_in(self._archives.lane):
            scope = self._archives.writable(archive)
            expiry = expiry_of(expires_at, self._zone, self._log.clock.now())
            if importance is None and expiry is None:
                self._log.append(scope, [row])
            else:
                weight = retention.ORDINARY if importance is None else importance
                retention.store(self._log, scope, row, weight, expiry)
            self._archives.note_written(row.id)
        return self._refs.item(row)

    def search(
        self,
        query: str,
        *,
        limit: int = 10,
        offset: int = 0,
        after: When | None = None,
        before: When | None = None,
        tags: Iterable[str] | None = None,
        metadata: Mapping[str, Any] | None = None,
        kinds: Iterable[str] = (),
        as_of: When | None = None,
        hops: int = 0,
        links: bool = True,
        past: bool = False,
        archive: str | None = None,
    ) -> list[Hit]:
        """Search notes, facts and documents, best first. An empty query lists the newest. Facts
        are those that hold now, or held at `as_of`. `hops` adds facts about related entities.
        `links` adds the passages of documents that the best matches lead to, with their `via`.
        `past` adds what was superseded, withdrawn or has expired."""
        check_search_paging(limit, offset)
        filters = Filters(
            after=optional_moment(after, self._zone, self._log.clock.now()),
            before=optional_moment(before, self._zone, self._log.clock.now()),
            tags=tuple(checked_tags(tags)),
            metadata=checked_metadata(metadata),
            kinds=checked_kinds(kinds),
        )
        found = self._search.archived(
            self._archives.readable(archive),
            checked_text("A query", query),
            filters,
            slice(offset, offset + limit),
            end_of(as_of, self._zone, self._log.clock.now()),
            hops,
            links,
            past,
        )
        return self._search.hits(found)

    def items(
        self, *, limit: int | None = None, offset: int = 0, archive: str | None = None
    ) -> list[Item]:
        """List the stored items, oldest first, one archive after another."""
        check_paging(limit, offset)
        readable = in_scopes(*self._archives.readable(archive))
        listed = select(ItemRow).where(readable).order_by(col(ItemRow.id))
        with self._log.db.read() as session:
            return [self._refs.item(r) for r in session.exec(listed.limit(limit).offset(offset))]

    def get(self, ref_or_id: str) -> Item:
        """The item with this ref or id, from any archive that the agent may read."""
        return self._refs.item(self._log.find(ref_or_id, self._refs, self._archives.readable()))

    def delete(self, ref_or_id: str) -> None:
        """Remove the item with this ref or id. What a removed fact superseded holds again."""
        with self._log.db.write():
            row = self._log.find(ref_or_id, self._refs, self._archives.readable())
            self._archives.check_writable(scope_of(row.id))
            remove_items(self._log, [row])

    def ingest(
        self,
        paths: PathName | Iterable[PathName],
        *,
        archive: str | None = None,
        watch: bool = False,
    ) -> IngestReport:
        """Read files and folders, replacing what changed since the last time. A file that cannot
        be read is in the report's `skipped`, or raises if it is all that `paths` names. With
        `watch`, they must be folders, and workers keep the archive in step with them."""
        from pagefault.memory_tiers.archival.documents.ingest import Ingest

        scope = self._archives.writable(archive)
        if watch:
            report = self.folders.watch(paths, scope)
        else:
            report = Ingest(self._log, self._library, scope).run(paths)
        self._index.embed_pending(scope)
        return report

    def watched(self, *, archive: str | None = None) -> list[WatchedFolder]:
        """The folders that are watched, each with what could not be read in it."""
        return self.folders.all(archive)

    def unwatch(self, folder: PathName, *, archive: str | None = None) -> WatchedFolder:
        """Stop following this folder. Its documents stay."""
        return self.folders.unwatch(folder, self._archives.writable(archive))

    @cached_property
    def folders(self) -> "WatchedFolders":
        from pagefault.memory_tiers.archival.documents.watching import WatchedFolders

        return WatchedFolders(self._log, self._archives, self._library)

    def upload(
        self, name: str, data: bytes, *, archive: str | None = None, replace: bool = True
    ) -> "Upload":
        """Read a file from its bytes, by the suffix of its name. It replaces the archive's document
        of that name or, without `replace`, is named like "plan (2).md".
        Raises if it cannot be read."""
        from pagefault.memory_tiers.archival.documents.uploads import upload

        scope = self._archives.writable(archive)
        done = upload(self._log, self._library, scope, name, data, replace)
        self._index.embed_pending(scope)
        return done

    def documents(self, *, archive: str | None = None) -> list[Document]:
        """The documents that have been ingested, one archive after another."""
        return self._library.documents(archive)

    def read_document(self, document: PathName) -> str:
        """The whole text, with its citations, of the document with this ref, name or path."""
        return self._library.read(document)[1]

    def remove_document(self, document: PathName, *, if_version: int | None = None) -> Document:
        """Remove the document with this ref, name or path. The file itself is left alone. With
        `if_version`, it raises `ConflictError` if the document has been replaced since."""
        return self._library.remove(document, if_version)

    def attach(self, archive: str, *, read_only: bool | None = None) -> None:
        """Share the named archive with every other agent that attaches it. The first creates it
        and may write. The others only read, unless they are given `read_only=False`."""
        self._archives.attach(archive, read_only)

    def detach(self, archive: str) -> None:
        """Stop sharing the named archive. It keeps its items, and can be attached again."""
        self._archives.detach(archive)

    def shared(self) -> list[str]:
        """The names of the shared archives that the agent has attached."""
        return [share.name for share in self._archives.shared()]


def remove_items(log: ItemLog, rows: Sequence[ItemRow]) -> None:
    """Remove items of any kind, and keep the facts, entities and lessons that remain right."""
    with log.db.write() as session:
        release_passages(log, rows)
        remove_facts(session, rows, log.clock.now())
        remove_outcomes(log, rows)
        log.remove(session, rows)


def checked_kinds(kinds: Iterable[str]) -> tuple[str, ...]:
    named = (kinds,) if isinstance(kinds, str) else tuple(kinds)
    if unknown := [kind for kind in named if kind not in KINDS]:
        raise PagefaultError(f"No item is of the kind {unknown[0]!r}. Use: {', '.join(KINDS)}.")
    return named

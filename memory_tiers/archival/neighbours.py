"""Reads the graph of facts and documents, a page at a time or whole, for whoever draws it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, select

from pagefault.foundation.files import PathName
from pagefault.foundation.tables.knowledge import FactRow, NameRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import checked_text
from pagefault.memory_tiers.archival.archives import Archives
from pagefault.memory_tiers.archival.documents.library import Document, Library
from pagefault.memory_tiers.archival.knowledge import graph, names
from pagefault.memory_tiers.archival.knowledge.fact_store import Fact, FactStore
from pagefault.memory_tiers.items.fields import check_search_paging
from pagefault.memory_tiers.items.item import Item, Refs, id_range
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.search.filters import holds
from pagefault.memory_tiers.search.links import table
from pagefault.memory_tiers.search.links.mentions import Role, is_file, key_of
from pagefault.memory_tiers.search.links.table import Holder

_PASSAGES = 10


@dataclass(frozen=True)
class LinkedDocument:
    document: Document
    by: tuple[str, ...]
    """The names, titles and files that link it."""
    passages: tuple[Item, ...]
    """The first few."""


@dataclass(frozen=True)
class Neighbours:
    """`limit` and `offset` count the facts, the entities and the documents, each by themselves."""

    facts: list[Fact]
    """Past ones too."""
    entities: list[str]
    documents: list[LinkedDocument]
    has_more: bool


@dataclass(eq=False, repr=False)
class Neighbourhoods:
    """Covers the agent's facts, and the documents in every archive that it may read."""

    _log: ItemLog
    _refs: Refs
    _archives: Archives
    _library: Library
    _facts: FactStore

    def entities(self, name: str = "", *, limit: int = 50, offset: int = 0) -> list[str]:
        """Those of facts that hold these letters, then those of documents that begin with them."""
        page, name = _page(limit, offset), checked_text("An entity's name", name).strip()
        holding = col(NameRow.key).contains(name.casefold(), autoescape=True)
        known = select(NameRow.name).filter_by(scope_id=self._refs.archive).where(holding)
        scopes = self._linked_scopes()
        with self._log.db.read() as session:
            found = list(session.exec(known.order_by(col(NameRow.key)).limit(page.stop)))
            if key_of(name) or not name:
                found += table.names_from(session.connection(), scopes, key_of(name), page.stop)
        return _distinct(found)[page]

    def of_entity(self, name: str, *, limit: int = 20, offset: int = 0) -> Neighbours:
        """Its facts, the entities at their other ends, and the passages that have any of its
        names. It is empty for a name that nothing has."""
        page, name = _page(limit, offset), names.subject(checked_text("An entity's name", name))
        scopes = self._linked_scopes()
        with self._log.db.read() as session:
            row = names.find(session, self._refs.archive, name)
            spellings = names.spellings(session, row.entity) if row else [name]
            ids = _first(session, page, graph.touching([row.entity])) if row else []
            keys = {key_of(each) for each in spellings} - {""}
            one_more = slice(page.start, page.stop + 1)
            found = table.holders_by_document(
                session.connection(), scopes, keys, one_more, _PASSAGES
            )
        facts = self._facts.where(col(FactRow.id).in_(ids[page]))
        ends = (end for fact in facts for end in (fact.subject, fact.value))
        entities = [end for end in _distinct(ends) if key_of(end) not in keys]
        has_more = len(ids) > page.stop or len(found) > limit
        return Neighbours(facts, entities, self._documents(found[:limit]), has_more)

    def of_document(self, which: PathName, *, limit: int = 20, offset: int = 0) -> Neighbours:
        """The facts that were drawn from it, the entities that it names most, and the passages of
        other documents that it is linked with, those with the rarest link first."""
        page, scopes = _page(limit, offset), self._linked_scopes()
        with self._log.db.read() as session:
            row = self._library.row(session, which)
            own = table.keys_within(session.connection(), row.runs)
            drawn = holds(ItemRow.outside_sources, row.name)
            ids = _first(
                session, page, col(FactRow.id).between(*id_range(self._refs.archive)), drawn
            )
            by_key = defaultdict(list)
            for scope in scopes:
                for titles in (True, False):
                    # Two files are not linked by having the same name.
                    keys = {key for key, _, is_title in own if not (titles and is_title)}
                    for each in table.holders(session.connection(), scope, keys, titles=titles):
                        if not any(first <= each.id <= last for first, last in row.runs):
                            by_key[each.key].append(each)
        by_document = defaultdict(list)
        for some in sorted(by_key.values(), key=len):
            for each in some:
                by_document[each.document].append(each)
        found = [some[:_PASSAGES] for some in by_document.values()]
        entities = _distinct(name for key, name, _ in own if not is_file(key))
        facts = self._facts.where(col(FactRow.id).in_(ids[page]))
        has_more = max(len(ids), len(entities), len(found)) > page.stop
        return Neighbours(facts, entities[page], self._documents(found[page]), has_more)

    def passages(self, which: PathName, name: str, *, limit: int = 3) -> list[Item]:
        """The first passages of a document that have this name."""
        with self._log.db.read() as session:
            runs = self._library.row(session, which).runs
            ids = table.holders_within(session.connection(), runs, key_of(name), limit)
            return [self._refs.item(row) for row in self._log.get_many(ids)]

    def add_documents(self, node_link: dict[str, Any]) -> None:
        """Add to the graph of facts each linked document, with an edge to the files that it points
        to, and to the entities that it shares with a fact or with another document."""
        scopes = self._linked_scopes(math.inf)
        with self._log.db.read() as session:
            found = table.by_document(session.connection(), scopes)
        nodes = {node["id"]: node for node in node_link["nodes"]}
        known = {key_of(name): id for id, node in nodes.items() for name in (id, *node["aliases"])}
        documents = {
            table.document_number(share.scope if share else self._refs.archive, each.name): each
            for each, share in self._library.with_archives(self._library.documents())
        }
        edges = {}

        def node_of(holder: Holder) -> str:
            document = documents[holder.document]
            nodes[document.ref] = {"id": document.ref, "aliases": [], "document": document.name}
            return document.ref

        def add(holder: Holder, relation: str, target: str) -> None:
            ends = {"source": node_of(holder), "target": target, "key": relation}
            passage = self._refs.of_archived(holder.id)
            edge = {"relation": relation, "kind": "link", "derived_from": [passage]}
            edges[*ends.values(),] = ends | edge

        for key, group in groupby(found, lambda each: each.key):
            some = [each for each in group if each.document in documents]
            if is_file(key):
                files = [each for each in some if each.is_title]
                for each in some if len(files) == 1 else ():
                    if each.document != files[0].document:
                        add(each, "points to", node_of(files[0]))
            elif key in known or _is_shared(some):
                for each in some:
                    entity = known.setdefault(key, each.name)
                    nodes.setdefault(entity, {"id": entity, "aliases": []})
                    add(each, "is about" if each.is_title else "names", entity)
        node_link["nodes"] = list(nodes.values())
        node_link["edges"] += edges.values()

    def _linked_scopes(self, batches: float = table.BATCHES_WHILE_WAITING) -> list[int]:
        for scope in (scopes := self._archives.readable()):
            table.catch_up(self._log.db, scope, batches)
        return scopes

    def _documents(self, found: Sequence[list[Holder]]) -> list[LinkedDocument]:
        rows = {row.id: row for row in self._log.get_many(each.id for each in chain(*found))}
        stored = ([each for each in some if each.id in rows] for some in found)
        return [
            LinkedDocument(
                document,
                tuple(_distinct(each.name for each in some)),
                tuple(self._refs.item(rows[id]) for id in sorted({each.id for each in some})),
            )
            for some in filter(None, stored)
            if (document := self._library.containing(rows[some[0].id]))
        ]


def _is_shared(holders: Sequence[Holder]) -> bool:
    """Sentences that merely begin alike share no name."""
    is_a_name = any(each.role > Role.OPENER for each in holders)
    return is_a_name and len({each.document for each in holders}) > 1


def _page(limit: int, offset: int) -> slice:
    check_search_paging(limit, offset)
    return slice(offset, offset + limit)


def _first(session: Session, page: slice, *conditions: ColumnElement[bool]) -> list[int]:
    """The ids of the newest facts, up to one past the page."""
    facts = select(FactRow.id).join(ItemRow, col(ItemRow.id) == FactRow.id).where(*conditions)
    return list(session.exec(facts.order_by(col(FactRow.id).desc()).limit(page.stop + 1)))


def _distinct(spellings: Iterable[str]) -> list[str]:
    first: dict[str, str] = {}
    for name in spellings:
        first.setdefault(key_of(name) or name, name)
    return list(first.values())

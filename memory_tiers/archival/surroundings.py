"""One node of the graph with a page of its edges, each with the facts and passages behind it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from pagefault.foundation.errors import PagefaultError
from pagefault.memory_tiers.archival.documents.library import Document, Library
from pagefault.memory_tiers.archival.knowledge import names
from pagefault.memory_tiers.archival.knowledge.fact_store import Fact
from pagefault.memory_tiers.archival.knowledge.facts import Facts
from pagefault.memory_tiers.archival.neighbours import Neighbourhoods, Neighbours
from pagefault.memory_tiers.items.item import Item
from pagefault.memory_tiers.search.links.mentions import key_of


@dataclass(frozen=True)
class Node:
    kind: Literal["entity", "document"]
    id: str
    """An entity's name, or a document's ref."""
    name: str


@dataclass(frozen=True)
class Edge:
    node: Node
    """At its other end."""
    facts: list[Fact] = field(default_factory=list)
    passages: list[Item] = field(default_factory=list)
    by: tuple[str, ...] = ()
    """For a document, the names that link it."""


@dataclass(frozen=True)
class Surroundings:
    centre: Node | None
    """None if the graph is empty."""
    edges: list[Edge]
    has_more: bool


@dataclass(eq=False, repr=False)
class GraphWalk:
    _graph: Neighbourhoods
    _library: Library
    _facts: Facts

    def nodes(self, name: str, limit: int) -> list[Node]:
        """At most `limit` of each kind."""
        documents = self._library.page(name, None, limit, 0)
        return [*map(_entity, self._graph.entities(name, limit=limit)), *map(_document, documents)]

    def around(
        self, entity: str | None, document: str | None, limit: int, offset: int
    ) -> Surroundings:
        """Given neither, it starts where there is something to see."""
        if entity and document:
            raise PagefaultError("Name an entity or a document, not both.")
        if document:
            return self._around_document(self._library.get(document), limit, offset)
        if entity:
            return self._around_entity(entity, limit, offset)
        if (of_user := self._around_entity(names.USER, limit, offset)).edges:
            return of_user
        for fact in self._facts.latest(limit=1):
            return self._around_entity(fact.subject, limit, offset)
        for newest in self._library.page("", None, 1, 0):
            return self._around_document(newest, limit, offset)
        return Surroundings(None, [], has_more=False)

    def _around_entity(self, name: str, limit: int, offset: int) -> Surroundings:
        found = self._graph.of_entity(name, limit=limit, offset=offset)
        others = {_key(each) for each in found.entities}
        edges: dict[str, Edge] = {}
        for fact in _standing(found.facts):
            # Both ends of an alias are the entity itself.
            end = fact.subject if _key(fact.subject) in others else fact.value
            edges.setdefault(_key(end), Edge(_entity(end))).facts.append(fact)
        return _surroundings(_entity(names.subject(name)), edges.values(), found)

    def _around_document(self, document: Document, limit: int, offset: int) -> Surroundings:
        found = self._graph.of_document(document.ref, limit=limit, offset=offset)
        edges = {
            _key(name): Edge(_entity(name), passages=self._graph.passages(document.ref, name))
            for name in found.entities
        }
        for fact in _standing(found.facts):
            edges.setdefault(_key(fact.subject), Edge(_entity(fact.subject))).facts.append(fact)
        return _surroundings(_document(document), edges.values(), found)


def _surroundings(centre: Node, entities: Iterable[Edge], found: Neighbours) -> Surroundings:
    documents = (Edge(_document(d.document), [], [*d.passages], d.by) for d in found.documents)
    return Surroundings(centre, [*entities, *documents], found.has_more)


def _standing(facts: list[Fact]) -> list[Fact]:
    """The newest first, without those that never held and the records of that."""
    kept = (f for f in facts if f.status != "withdrawn" and not (f.kind == "event" and f.ended))
    return sorted(kept, key=lambda fact: fact.held_from, reverse=True)


def _entity(name: str) -> Node:
    return Node("entity", name, name)


def _document(document: Document) -> Node:
    return Node("document", document.ref, document.name)


def _key(name: str) -> str:
    return key_of(name) or name

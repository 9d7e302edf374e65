"""Facts as a graph: entities are its nodes, and each fact is an edge."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, or_, select

from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.tables.knowledge import FactRow, NameRow, RetentionRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.knowledge import names, relations
from pagefault.memory_tiers.archival.knowledge.retention import TimeFrame
from pagefault.memory_tiers.archival.knowledge.supersession import FACT_ROWS
from pagefault.memory_tiers.items.item import Refs, id_range

MOST_HOPS = 2
_SUBJECT, _VALUE = col(FactRow.subject_id), col(FactRow.value_id)


@dataclass(frozen=True)
class Entity:
    name: str
    aliases: tuple[str, ...]


def check_hops(hops: int) -> None:
    if hops not in range(MOST_HOPS + 1):
        raise PagefaultError(f"hops must be from 0 to {MOST_HOPS}.")


def names_another(session: Session, scope: int, word: str) -> bool:
    """Whether the word is the proper name of a known entity other than the user."""
    known = names.find(session, scope, word)
    return bool(known and known.name[0].isupper() and known.entity not in user(session, scope))


def touching(entities: Any) -> ColumnElement[bool]:
    """A condition on facts. `entities` is a list of them, or a subquery."""
    ids = names.of_entities(entities)
    return or_(_SUBJECT.in_(ids), _VALUE.in_(ids))


def naming(session: Session, scope: int, spellings: Collection[str]) -> list[int]:
    """The ids of the facts that have one of these names anywhere, as in "lunch with Ana"."""
    text = col(ItemRow.text)
    likely = select(ItemRow.id, ItemRow.text).join(FactRow, col(FactRow.id) == ItemRow.id)
    likely = likely.where(
        col(FactRow.id).between(*id_range(scope)),
        or_(*(text.icontains(name, autoescape=True) for name in spellings)),
    )
    return [id for id, held in session.exec(likely) if any(names.is_in(n, held) for n in spellings)]


def near(
    session: Session,
    scope: int,
    entities: Collection[int],
    hops: int,
    frame: TimeFrame,
    limit: int | None = None,
) -> dict[int, int]:
    """The ids of the facts within reach, each with the hop that reaches it."""
    check_hops(hops)
    holding = select(FactRow.id).join(RetentionRow, col(RetentionRow.id) == FactRow.id)
    holding = holding.where(~frame.hides())
    best = (col(RetentionRow.importance).desc(), col(FactRow.id).desc())
    reached: dict[int, int] = {}
    ring: Any = list(entities)
    for hop in range(1, hops + 1):
        edges = holding.where(touching(ring))
        for id in session.exec(edges.order_by(*best).limit(limit)):
            reached.setdefault(id, hop)
        # Nearly everything is related to the user, so no path leads through them.
        ends = edges.join(NameRow, col(NameRow.id).in_([_SUBJECT, _VALUE]))
        onward = (~col(FactRow.ended), col(NameRow.entity).not_in(user(session, scope)))
        ring = ends.where(*onward).with_only_columns(col(NameRow.entity)).correlate(None)
    return reached


def user(session: Session, scope: int) -> set[int]:
    return {row.entity} if (row := names.find(session, scope, names.USER)) else set()


def ends_of(session: Session, facts: Collection[int]) -> set[int]:
    ends = select(NameRow.entity).join(FactRow, col(NameRow.id).in_([_SUBJECT, _VALUE]))
    return set(session.exec(ends.where(col(FactRow.id).in_(facts))))


def entities(session: Session, scope: int) -> list[Entity]:
    """Subjects, and values that are written like a name."""
    subjects = select(NameRow.entity).join(FactRow, col(NameRow.id) == _SUBJECT)
    spoken_of = set(session.exec(subjects.where(NameRow.scope_id == scope).distinct()))
    nodes = _nodes(session, scope)
    return [each for id, each in nodes.items() if id in spoken_of or each.name[0].isupper()]


def node_link(session: Session, refs: Refs) -> dict[str, Any]:
    nodes = _nodes(session, refs.archive)
    name_ids = session.exec(select(NameRow.id, NameRow.entity).filter_by(scope_id=refs.archive))
    node_of = {id: nodes[entity].name for id, entity in name_ids}
    facts = FACT_ROWS.where(col(FactRow.id).between(*id_range(refs.archive)))
    edges = [
        {
            "source": node_of[fact.subject_id],
            "target": node_of[fact.value_id],
            "key": refs.of(item),
            "relation": relations.as_written(fact.relation, item.text),
            "kind": item.kind,
            "ended": fact.ended,
            "held_from": _iso(retention.held_from),
            "held_until": _iso(retention.held_until),
            "origin": item.origin,
            "derived_from": item.derived_from or [],
        }
        for item, fact, retention, _ in session.exec(facts.order_by(col(FactRow.id)))
    ]
    listed = [{"id": each.name, "aliases": list(each.aliases)} for each in nodes.values()]
    return {"directed": True, "multigraph": True, "graph": {}, "nodes": listed, "edges": edges}


def _nodes(session: Session, scope: int) -> dict[int, Entity]:
    spellings = defaultdict(list)
    for row in session.exec(select(NameRow).filter_by(scope_id=scope).order_by(col(NameRow.id))):
        spellings[row.entity].append(row.name)
    return {id: Entity(name, tuple(aliases)) for id, (name, *aliases) in spellings.items()}


def _iso(when: datetime | None) -> str | None:
    return when.isoformat() if when else None

"""Names, and the entities that they resolve to. A fact that gives an alias joins two of them."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from sqlalchemy import ColumnElement, delete, exists
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from pagefault.foundation.tables.knowledge import FactRow, NameRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.knowledge.relations import ALIAS

USER = "User"
"""Whoever speaks to the agent without a name."""

_MEANS_USER = frozenset({"i", "me", "myself", "user", "the user"})
_ARTICLE = re.compile(r"^(?:an?|the) (?=\S)")
_QUOTES = '"“”'
_WORD = re.compile(r"\w[\w+#&.'’-]*")
_POSSESSIVE = re.compile(r"['’]s$")
_MOST_WORDS_IN_A_NAME = 4
_MOST_WORDS = 200
_ENDS = (col(FactRow.subject_id), col(FactRow.value_id))


def plain(name: str) -> str:
    """Without quotes around it all, an article or a full stop. Other marks may matter: C++."""
    name = " ".join(name.split())
    inside = name.strip(_QUOTES)
    bare = inside if set(inside).isdisjoint(_QUOTES) else name
    return _ARTICLE.sub("", bare.rstrip(".,;!")) or name


def subject(name: str) -> str:
    return USER if key_of(name) in _MEANS_USER else name


def key_of(name: str) -> str:
    name = plain(name)
    return (name.strip(_QUOTES) or name).casefold()


def find(session: Session, scope: int, name: str) -> NameRow | None:
    return session.exec(select(NameRow).filter_by(scope_id=scope, key=key_of(name))).first()


def register(session: Session, scope: int, name: str) -> NameRow:
    if not (row := find(session, scope, name)):
        session.add(row := NameRow(scope_id=scope, key=key_of(name), name=plain(name)))
        session.flush()
        row.entity = row.id
    return row


def of_entities(entities: Collection[int]) -> Any:
    """A subquery for the ids of all their names."""
    name = aliased(NameRow)
    return select(name.id).where(col(name.entity).in_(entities))


def mentioned(session: Session, scope: int, text: str) -> set[int]:
    """The entities that a text names."""
    words = [_POSSESSIVE.sub("", word.rstrip(".")) for word in _WORD.findall(text)[:_MOST_WORDS]]
    lengths = range(1, _MOST_WORDS_IN_A_NAME + 1)
    keys = {key_of(" ".join(words[i : i + n])) for i in range(len(words)) for n in lengths}
    named = select(NameRow.entity).where(NameRow.scope_id == scope, col(NameRow.key).in_(keys))
    return set(session.exec(named))


def spellings(session: Session, entity: int) -> list[str]:
    return list(session.exec(select(NameRow.name).filter_by(entity=entity)))


def is_in(name: str, text: str) -> bool:
    """As whole words, in scripts that have spaces. "Will" is not in "she will"."""
    if name.lower() == name.upper() and not name.isascii():
        return name in text
    case = re.NOFLAG if name[0].isupper() else re.IGNORECASE
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?![\w+#])", text, case))


def regroup(session: Session, entities: Collection[int]) -> list[int]:
    """Work out afresh which names of these entities belong together. Returns the names' ids."""
    rows = session.exec(select(NameRow).where(col(NameRow.entity).in_(entities))).all()
    groups = {row.id: {row.id} for row in rows}
    links = select(FactRow.subject_id, FactRow.value_id).where(
        col(FactRow.subject_id).in_(groups), FactRow.relation == ALIAS, ~col(FactRow.ended)
    )
    for one, other in session.exec(links.where(~_is_withdrawn())).all():
        joined = groups[one] | groups[other]
        groups.update(dict.fromkeys(joined, joined))
    for row in rows:
        row.entity = min(groups[row.id])
    return list(groups)


def _is_withdrawn() -> ColumnElement[bool]:
    """By a later record that stands. Which fact ends which is not known until names are grouped."""
    record = aliased(FactRow)
    return exists().where(
        col(record.value_id) == FactRow.value_id,
        col(record.subject_id) == FactRow.subject_id,
        col(record.relation) == ALIAS,
        col(record.ended),
        col(record.id) > FactRow.id,
        col(record.id) > FactRow.outlasts,
        col(ItemRow.id) == record.id,
        col(ItemRow.kind) == "event",
    )


def drop_unused(session: Session, ids: Iterable[int]) -> None:
    unused = (~exists().where(end == NameRow.id) for end in _ENDS)
    session.exec(delete(NameRow).where(col(NameRow.id).in_(list(ids)), *unused))

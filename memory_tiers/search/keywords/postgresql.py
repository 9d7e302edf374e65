"""The keyword index on PostgreSQL: a tsvector for each entry, under a GIN index.

A lexeme is a scope and the digest of a term. The scope keeps one agent's search from reading
another's entries. The digest keeps words out of the index's pages and the planner's statistics,
where they would outlast an erasure.
"""

from collections.abc import Sequence
from hashlib import blake2b

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    bindparam,
    column,
    delete,
    func,
    literal_column,
    select,
    table,
    text,
)

from pagefault.memory_tiers.items.item import scope_of
from pagefault.memory_tiers.search.filters import passing

PART_TERMS = 40_000
"""A tsvector holds 1 MB of lexemes, and ours have up to 23 bytes. More go in further rows, and a
search for several terms at once needs them in the same one."""

_INDEX = table("search_keyword", column("id", BigInteger))
_ADD = text(
    "INSERT INTO search_keyword(id, part, terms)"
    " VALUES (:id, :part, array_to_tsvector(string_to_array(:lexemes, ' ')))"
)
_ZERO = literal_column("0", BigInteger)
# The sum hides the primary key from the planner. It takes a scope's range of ids for a few rows,
# and would read them all for each term. The offset lets filters stop at the limit.
_MATCHES = (
    select((_INDEX.c.id + _ZERO).label("holder"))
    .where(text("terms @@ CAST(:match AS tsquery)"))
    .where((_INDEX.c.id + _ZERO).between(bindparam("low"), bindparam("high")))
    .order_by(literal_column("holder").desc())
    .offset(_ZERO)
    .subquery()
)
_HOLDERS = select(_MATCHES.c.holder).order_by(_MATCHES.c.holder.desc()).limit(bindparam("most"))


def add(connection: Connection, entries: Sequence[tuple[int, str]]) -> None:
    rows = []
    for id, terms in entries:
        lexemes = [_lexeme(id, term) for term in dict.fromkeys(terms.split())]
        for part, start in enumerate(range(0, len(lexemes), PART_TERMS)):
            some = " ".join(lexemes[start : start + PART_TERMS])
            rows.append({"id": id, "part": part, "lexemes": some})
    if rows:
        connection.execute(_ADD, rows)


def remove(connection: Connection, entries: Sequence[tuple[int, str]]) -> None:
    connection.execute(delete(_INDEX).where(_INDEX.c.id.in_([id for id, _ in entries])))


def purge(connection: Connection) -> None:
    """It never held a word."""


def holders(
    connection: Connection,
    span: tuple[int, int],
    terms: Sequence[str],
    limit: int,
    conditions: Sequence[ColumnElement[bool]],
) -> Sequence[int]:
    low, high = span
    match = " & ".join(_lexeme(low, term) for term in terms)
    query = _HOLDERS.where(*passing(_MATCHES.c.holder, conditions)) if conditions else _HOLDERS
    wanted = {"match": match, "low": low, "high": high, "most": limit}
    return connection.scalars(query, wanted).all()


def count(connection: Connection) -> int:
    return connection.execute(select(func.count(_INDEX.c.id.distinct()))).scalar_one()


def clear(connection: Connection) -> None:
    connection.execute(delete(_INDEX))


def _lexeme(id: int, term: str) -> str:
    return f"{scope_of(id)}.{blake2b(term.encode(), digest_size=6).hexdigest()}"

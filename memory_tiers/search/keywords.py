"""Which entries hold a term. This is all that knows of SQLite's FTS5."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, column, select, table
from sqlmodel import col

from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items import id_range
from pagefault.memory_tiers.search.terms import key

_INDEX = table("search_keyword", column("rowid"), column("search_keyword"))
_HOLDERS = """SELECT rowid FROM search_keyword
    WHERE search_keyword MATCH ? AND rowid BETWEEN ? AND ? ORDER BY rowid DESC LIMIT ?"""


def add(connection: Connection, entries: Sequence[tuple[int, str]]) -> None:
    statement = "INSERT INTO search_keyword(rowid, terms) VALUES (?, ?)"
    connection.exec_driver_sql(statement, [(id, _with_keys(terms)) for id, terms in entries])


def remove(connection: Connection, entries: Sequence[tuple[int, str]]) -> None:
    statement = "INSERT INTO search_keyword(search_keyword, rowid, terms) VALUES ('delete', ?, ?)"
    connection.exec_driver_sql(statement, [(id, _with_keys(terms)) for id, terms in entries])


def purge(connection: Connection) -> None:
    """A removal only adds a marker, which spells the term once more. Merging drops both."""
    connection.exec_driver_sql("INSERT INTO search_keyword(search_keyword) VALUES ('optimize')")


def holders(
    connection: Connection,
    scope: int,
    terms: Sequence[str],
    limit: int,
    conditions: Sequence[ColumnElement[bool]] = (),
) -> Sequence[int]:
    """The newest entries of a scope that hold all of the terms."""
    # Terms hold no ASCII punctuation, so quoting keeps them from being read as operators.
    match = " AND ".join(f'"{term}"' for term in terms)
    if not conditions:
        found = connection.exec_driver_sql(_HOLDERS, (match, *id_range(scope), limit))
        return found.scalars().all()
    # As a subquery, so that the planner can never put the item table in the outer loop.
    passes = select(col(ItemRow.id)).where(col(ItemRow.id) == _INDEX.c.rowid, *conditions).exists()
    query = select(_INDEX.c.rowid).where(
        _INDEX.c.search_keyword.match(match), _INDEX.c.rowid.between(*id_range(scope)), passes
    )
    return connection.scalars(query.order_by(_INDEX.c.rowid.desc()).limit(limit)).all()


def _with_keys(terms: str) -> str:
    return " ".join([terms, *filter(None, map(key, terms.split()))])

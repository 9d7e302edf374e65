"""The keyword index on SQLite: an FTS5 table that keeps no text."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, column, select, table

from pagefault.memory_tiers.search.filters import passing

_INDEX = table("search_keyword", column("rowid"), column("search_keyword"))
_HOLDERS = """SELECT rowid FROM search_keyword
    WHERE search_keyword MATCH ? AND rowid BETWEEN ? AND ? ORDER BY rowid DESC LIMIT ?"""


def add(connection: Connection, entries: Sequence[tuple[int, str]]) -> None:
    statement = "INSERT INTO search_keyword(rowid, terms) VALUES (?, ?)"
    connection.exec_driver_sql(statement, list(entries))


def remove(connection: Connection, entries: Sequence[tuple[int, str]]) -> None:
    statement = "INSERT INTO search_keyword(search_keyword, rowid, terms) VALUES ('delete', ?, ?)"
    connection.exec_driver_sql(statement, list(entries))


def purge(connection: Connection) -> None:
    """A removal only adds a marker, which spells the term once more. Merging drops both."""
    connection.exec_driver_sql("INSERT INTO search_keyword(search_keyword) VALUES ('optimize')")


def holders(
    connection: Connection,
    span: tuple[int, int],
    terms: Sequence[str],
    limit: int,
    conditions: Sequence[ColumnElement[bool]],
) -> Sequence[int]:
    # Terms hold no ASCII punctuation, so quoting keeps them from being read as operators.
    match = " AND ".join(f'"{term}"' for term in terms)
    if not conditions:
        # Asked for each term, and SQLAlchemy's part would cost more than the lookup.
        cursor = connection.connection.cursor()
        cursor.execute(_HOLDERS, (match, *span, limit))
        return [id for (id,) in cursor.fetchall()]
    id = _INDEX.c.rowid
    query = select(id).where(
        _INDEX.c.search_keyword.match(match), id.between(*span), *passing(id, conditions)
    )
    return connection.scalars(query.order_by(id.desc()).limit(limit)).all()


def count(connection: Connection) -> int:
    connection.exec_driver_sql(
        "CREATE VIRTUAL TABLE IF NOT EXISTS temp.keyword_use"
        " USING fts5vocab(main, search_keyword, instance)"
    )
    uses = connection.exec_driver_sql("SELECT count(DISTINCT doc) FROM temp.keyword_use")
    return int(uses.scalar_one())


def clear(connection: Connection) -> None:
    connection.exec_driver_sql("INSERT INTO search_keyword(search_keyword) VALUES ('delete-all')")

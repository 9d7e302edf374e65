"""The keyword index: which entries hold a term, by the database's own full-text search."""

import json
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import islice

from sqlalchemy import (
    BigInteger,
    Connection,
    String,
    bindparam,
    column,
    delete,
    func,
    literal_column,
    select,
    table,
    text,
)
from sqlalchemy.types import NullType

from pagefault.foundation import prepared
from pagefault.memory_tiers.items.item import scope_of
from pagefault.memory_tiers.search.filters import Conditions, passing
from pagefault.memory_tiers.search.terms import key

Entries = Sequence[tuple[int, str]]
"""Ids, each with its terms between spaces."""
Span = tuple[int, int]
"""The first and last id of a range within one scope."""

_FTS = table("search_keyword", column("rowid"), column("search_keyword"))
_FTS_POSTINGS = (
    select(_FTS.c.rowid)
    .where(_FTS.c.search_keyword.match(bindparam("match")))
    .where(_FTS.c.rowid.between(bindparam("low"), bindparam("high")))
    .order_by(_FTS.c.rowid.desc())
    .limit(bindparam("most"))
)
_FTS_OF_EACH = text("""SELECT (SELECT json_group_array(rowid) FROM (
        SELECT rowid FROM search_keyword WHERE search_keyword MATCH wanted.value
        AND rowid BETWEEN :low AND :high ORDER BY rowid DESC LIMIT :most
    )) AS ids FROM json_each(:matches) AS wanted ORDER BY wanted.key""").columns(ids=String)

_MERGED_PAGES = 512
"""Of 500 bytes each."""
_MOST_LEVELS = 1_000
"""In SQLite 3.40 each full merge adds two levels, and an index with over 2,000 cannot be read."""

_PART_TERMS = 40_000
"""A tsvector holds 1 MB of lexemes, and ours have up to 23 bytes. More go in further rows, and a
search for several terms at once needs them in the same one."""
_GIN = table("search_keyword", column("id", BigInteger))
_GIN_ADD = text(
    "INSERT INTO search_keyword(id, part, terms)"
    " VALUES (:id, :part, array_to_tsvector(string_to_array(:lexemes, ' ')))"
)
_ZERO = literal_column("0", BigInteger)
# The sum hides the primary key from the planner. It takes a scope's range of ids for a few rows,
# and would read them all for each term. The offset lets filters stop at the limit.
_MATCHES = (
    select((_GIN.c.id + _ZERO).label("holder"))
    .where(text("terms @@ CAST(:match AS tsquery)"))
    .where((_GIN.c.id + _ZERO).between(bindparam("low"), bindparam("high")))
    .order_by(literal_column("holder").desc())
    .offset(_ZERO)
    .subquery()
)
_GIN_POSTINGS = (
    select(_MATCHES.c.holder).order_by(_MATCHES.c.holder.desc()).limit(bindparam("most"))
)
_GIN_OF_EACH = text("""SELECT ARRAY(
        SELECT id + 0 FROM search_keyword WHERE terms @@ match
        AND id + 0 BETWEEN :low AND :high ORDER BY 1 DESC LIMIT :most
    ) AS ids FROM unnest(CAST(:matches AS tsquery[])) WITH ORDINALITY AS wanted(match, place)
    ORDER BY place""").columns(ids=NullType)


class SqliteKeywords:
    """An FTS5 table that keeps no text."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, entries: Entries) -> None:
        statement = "INSERT INTO search_keyword(rowid, terms) VALUES (?, ?)"
        self._connection.exec_driver_sql(statement, _with_keys(entries))

    def remove(self, entries: Entries) -> None:
        statement = (
            "INSERT INTO search_keyword(search_keyword, rowid, terms) VALUES ('delete', ?, ?)"
        )
        self._connection.exec_driver_sql(statement, _with_keys(entries))

    def start_purge(self) -> bool:
        """A removal only adds a marker, which spells the term once more. Merging all segments
        into a new top level drops both. False if the index must be built anew instead."""
        # FTS5 adds no level if all segments are on one, so it gets one more on the lowest.
        self.add(filler := [(0, "0")])
        self.remove(filler)
        levels = self._levels()
        sizes = [segments for _, segments in levels]
        on_one = max(sizes, default=0) + any(merging for merging, _ in levels) >= sum(sizes)
        if len(levels) > _MOST_LEVELS or (on_one and len(levels) > 2):
            return False
        # So that a step does nothing only if no merge is under way.
        self._command("usermerge", 2)
        self._command("merge", -1)
        return True

    def continue_purge(self) -> bool:
        """Merge a few more pages. False once it is done."""
        changes = select(func.total_changes())
        # Twice, since others' new segments may give the first something to do for ever.
        self._command("merge", _MERGED_PAGES)
        before: int = self._connection.execute(changes).scalar_one()
        self._command("merge", _MERGED_PAGES)
        return bool(self._connection.execute(changes).scalar_one() - before > 1)

    def postings(
        self, span: Span, terms: Sequence[str], limit: int, conditions: Conditions = ()
    ) -> Sequence[int]:
        """The ids of the newest entries that hold all of the terms."""
        wanted = {"match": _all_of(terms), "low": span[0], "high": span[1], "most": limit}
        passes = passing(_FTS.c.rowid, conditions)
        return prepared.rows(self._connection, _FTS_POSTINGS, *passes, **wanted)

    def postings_of_each(
        self, span: Span, groups: Sequence[Sequence[str]], limit: int
    ) -> list[list[int]]:
        """The same for each group of terms, in one statement."""
        matches, (low, high) = json.dumps([_all_of(terms) for terms in groups]), span
        found = prepared.rows(
            self._connection, _FTS_OF_EACH, matches=matches, low=low, high=high, most=limit
        )
        return [sorted(json.loads(ids), reverse=True) for ids in found]

    def count(self) -> int:
        """How many entries the index holds, by reading all of it."""
        self._connection.exec_driver_sql(
            "CREATE VIRTUAL TABLE IF NOT EXISTS temp.keyword_use"
            " USING fts5vocab(main, search_keyword, instance)"
        )
        uses = self._connection.exec_driver_sql("SELECT count(DISTINCT doc) FROM temp.keyword_use")
        return int(uses.scalar_one())

    def clear(self) -> None:
        self._command("delete-all")

    def _command(self, name: str, value: int | None = None) -> None:
        statement = "INSERT INTO search_keyword(search_keyword, rank) VALUES (?, ?)"
        self._connection.exec_driver_sql(statement, (name, value))

    def _levels(self) -> list[tuple[int, int]]:
        """How many segments each level is merging, and has, by FTS5's structure record."""
        statement = "SELECT block FROM search_keyword_data WHERE id = 10"
        numbers = _varints(self._connection.exec_driver_sql(statement).scalar_one()[4:])
        count, _segments, _writes = islice(numbers, 3)
        levels = []
        for _ in range(count):
            merging, segments = islice(numbers, 2)
            levels.append((merging, segments))
            list(islice(numbers, 3 * segments))
        return levels


class PostgresqlKeywords:
    """The same over a tsvector for each entry, under a GIN index.

    A lexeme is a scope and the digest of a term. The scope keeps one agent's search from reading
    another's entries. The digest keeps words out of the index's pages and the planner's statistics,
    where they would outlast an erasure.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, entries: Entries) -> None:
        rows = []
        for id, terms in _with_keys(entries):
            lexemes = [_lexeme(id, term) for term in dict.fromkeys(terms.split())]
            for part, start in enumerate(range(0, len(lexemes), _PART_TERMS)):
                some = " ".join(lexemes[start : start + _PART_TERMS])
                rows.append({"id": id, "part": part, "lexemes": some})
        if rows:
            self._connection.execute(_GIN_ADD, rows)

    def remove(self, entries: Entries) -> None:
        self._connection.execute(delete(_GIN).where(_GIN.c.id.in_([id for id, _ in entries])))

    def postings(
        self, span: Span, terms: Sequence[str], limit: int, conditions: Conditions = ()
    ) -> Sequence[int]:
        if not conditions:
            return self.postings_of_each(span, [terms], limit)[0]
        low, high = span
        query = _GIN_POSTINGS.where(*passing(_MATCHES.c.holder, conditions))
        wanted = {"match": _all_lexemes(low, terms), "low": low, "high": high, "most": limit}
        return self._connection.scalars(query, wanted).all()

    def postings_of_each(
        self, span: Span, groups: Sequence[Sequence[str]], limit: int
    ) -> list[list[int]]:
        low, high = span
        matches = [_all_lexemes(low, terms) for terms in groups]
        return prepared.rows(
            self._connection, _GIN_OF_EACH, matches=matches, low=low, high=high, most=limit
        )

    def count(self) -> int:
        return self._connection.execute(select(func.count(_GIN.c.id.distinct()))).scalar_one()

    def clear(self) -> None:
        self._connection.execute(delete(_GIN))


KeywordIndex = SqliteKeywords | PostgresqlKeywords


def keyword_index(connection: Connection) -> KeywordIndex:
    is_sqlite = connection.dialect.name == "sqlite"
    return SqliteKeywords(connection) if is_sqlite else PostgresqlKeywords(connection)


def _with_keys(entries: Entries) -> list[tuple[int, str]]:
    """Each term is also indexed by its first letters, which finds its variants."""
    return [
        (id, " ".join([terms, *filter(None, map(key, terms.split()))])) for id, terms in entries
    ]


def _varints(data: bytes) -> Iterator[int]:
    number = 0
    for byte in data:
        number = number << 7 | byte & 0x7F
        if byte < 0x80:
            yield number
            number = 0


def _all_of(terms: Sequence[str]) -> str:
    # Terms hold no ASCII punctuation, so quoting keeps them from being read as operators.
    return " AND ".join(f'"{term}"' for term in terms)


def _all_lexemes(id: int, terms: Sequence[str]) -> str:
    return " & ".join(_lexeme(id, term) for term in terms)


def _lexeme(id: int, term: str) -> str:
    return f"{scope_of(id)}.{blake2b(term.encode(), digest_size=6).hexdigest()}"

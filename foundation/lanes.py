"""Lanes, by which writes to PostgreSQL run side by side. SQLite has one writer, and ignores them.

A plain `Database.write` has the whole store to itself. A `write_in` must hold the lane of all that
it reads and then changes, and so must the writes that join it. What agents share is locked by the
code that owns it. A `run_alone` holds nothing but its rows, so it may run beside any write, unless
its statement has the condition `holding`.

So that no two writes wait for each other, one that locks more as it goes keeps to this order:
`NEW_AGENTS`, agents' lanes, rows of blocks, rows of agents, shared scopes. It locks a piece of
work, the lane before the row, only while it holds the lane of the agent, or the row of the scope,
that the work belongs to.
"""

from hashlib import blake2b
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Dialect, TypeDecorator, bindparam
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

STORE = "the whole store"
"""Whoever holds any other lane shares this one, and a plain `write` has it to itself."""
NEW_AGENTS = "new agents"
"""Which names are free, and all of an agent that no other write can see yet."""
TEAMS = "teams"
"""Which turns wait for other agents' turns."""
BOOKMARKS = "bookmarks"
"""Where the server's recent pages ended."""


def agent(id: int) -> str:
    """All that belongs to this agent alone."""
    return f"agent {id}"


def scope(id: int) -> str:
    """What is known of a shared archive's items, and the vectors of any scope."""
    return f"scope {id}"


def work(kind: str, target: int) -> str:
    """The lease of a piece of work: nobody takes that over while its holder writes."""
    return f"work {kind} {target}"


def caps(agent_id: int | None) -> str:
    """What is left under an agent's spending caps, or under the store's."""
    return f"caps {agent_id or 'of the store'}"


def key(lane: str) -> int:
    """That of its advisory lock."""
    return int.from_bytes(blake2b(lane.encode(), digest_size=8).digest(), signed=True)


def holding(parameter: str) -> ColumnElement[bool]:
    """A condition that is true once its statement holds the lane that this parameter names. With
    it, an UPDATE waits as a `write_in` would. It then changes a row only if the other conditions
    were true of that both before the wait and after."""
    return _Holding(bindparam(parameter, type_=_Key()))


class _Key(TypeDecorator[str]):
    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> int:
        return key(value or "")


class _Holding(FunctionElement[bool]):
    inherit_cache = True


@compiles(_Holding)
def _written(element: _Holding, compiler: SQLCompiler, **options: Any) -> str:
    lane = compiler.process(element.clauses, **options)
    if compiler.dialect.name == "sqlite":
        return f"({lane} IS NOT NULL)"
    store = f"pg_advisory_xact_lock_shared({key(STORE)})"
    return f"((SELECT pg_advisory_xact_lock({lane}) FROM {store}) IS NOT NULL)"

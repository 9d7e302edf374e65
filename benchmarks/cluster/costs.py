"""What the parts of a cluster use and store. `benchmarks.cluster` prints these figures."""

import re
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from textwrap import shorten

import psutil
import psycopg

from benchmarks.cluster.load import SlowModel, message, reply
from pagefault import Runtime
from pagefault.cli.trial_cluster.process import Background
from tests.support.cluster import Cluster
from tests.support.mock_provider import MockProvider

Figures = Iterator[tuple[str, object]]

AGENTS, TALKERS, TURNS, MESSAGES = 200, 40, 120, 2_100
DIMENSIONS = 384
"""As the default embedder has."""
IDLE_SECONDS = 20
COMMONEST = 25

_ACTIVITY = """SELECT sum(calls)::bigint, sum(shared_blks_hit + shared_blks_read)::bigint,
    pg_snapshot_xmax(pg_current_snapshot())::text::bigint, (pg_current_wal_lsn() - '0/0')::bigint
    FROM pg_stat_statements"""
_ACTIVITY_NAMES = ("statements", "pages_touched", "write_commits", "wal_bytes")
_CALLS = """SELECT regexp_replace(query, '\\s+', ' ', 'g'), sum(calls)::bigint
    FROM pg_stat_statements GROUP BY 1"""
_COLUMNS = re.compile(r"SELECT .{40,}?(?= FROM)")
_SIZE = "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables"


def connect(cluster: Cluster) -> psycopg.Connection:
    return psycopg.connect(cluster.postgres.address, autocommit=True)


def count_statements(cluster: Cluster) -> None:
    with connect(cluster) as connection:
        connection.execute("ALTER SYSTEM SET shared_preload_libraries = pg_stat_statements")
        connection.execute("CREATE EXTENSION pg_stat_statements")
    cluster.postgres.start()


class Meter:
    """Reads what each part has used so far."""

    def __init__(self, cluster: Cluster, nodes: Mapping[str, Iterable[Background]]) -> None:
        self._cluster = cluster
        self._parts = {**nodes, **{server.program: [server] for server in cluster.servers}}
        self.restart()

    def restart(self) -> None:
        self._calls_before, self._before = self._calls(), self._read()

    def each_of(self, count: float) -> dict[str, float]:
        """What was used since the start, shared among so many."""
        return {
            name: round((n - self._before[name]) / count, 1) for name, n in self._read().items()
        }

    def commonest(self, count: float) -> list[str]:
        """The statements that ran since the start, each with how often for one of so many."""
        since = (self._calls() - self._calls_before).most_common(COMMONEST)
        return [f"{n / count:.1f} {shorten(_COLUMNS.sub('SELECT', sql), 110)}" for sql, n in since]

    def idle_second(self) -> dict[str, float]:
        time.sleep(IDLE_SECONDS / 2)
        self.restart()
        began = time.perf_counter()
        time.sleep(IDLE_SECONDS)
        return self.each_of(time.perf_counter() - began)

    def _calls(self) -> Counter[str]:
        with connect(self._cluster) as connection:
            return Counter(dict(connection.execute(_CALLS).fetchall()))

    def _read(self) -> dict[str, float]:
        used = {f"{name}_cpu_ms": sum(map(_cpu_ms, parts)) for name, parts in self._parts.items()}
        with connect(self._cluster) as connection:
            used |= zip(_ACTIVITY_NAMES, connection.execute(_ACTIVITY).fetchone(), strict=True)
        with closing(sqlite3.connect(self._cluster.temporal.folder / "data.db")) as temporal:
            size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            (used["temporal_bytes"],) = temporal.execute(size).fetchone()
            (used["workflows"],) = temporal.execute("SELECT count(*) FROM executions").fetchone()
        return used


def _cpu_ms(part: Background) -> float:
    """With its children, both those that run and those that have ended."""
    parent, seconds = psutil.Process(part.pid), 0.0
    for process in (parent, *parent.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return 1000 * seconds


def stored_bytes(cluster: Cluster, model: SlowModel) -> Figures:
    """Tables and indexes, with no dead rows."""
    with (
        MockProvider(lambda request: reply(), dimensions=DIMENSIONS) as mock,
        Runtime(
            cluster.folder / "home",
            database_url=cluster.postgres.address,
            chroma_url=cluster.chroma.address,
            embedder="compatible/e",
            embedder_url=mock.url,
        ) as runtime,
    ):
        size = _database_bytes(cluster)

        def growth_for_each(count: int) -> int:
            nonlocal size
            before, size = size, _database_bytes(cluster)
            return round((size - before) / count)

        settings = {"model": "compatible/m", "base_url": mock.url, "consolidate": False}
        agents = [runtime.create_agent(f"user-{n}", **settings) for n in range(AGENTS)]
        yield "empty_agent", growth_for_each(AGENTS)

        talkers = agents[:TALKERS]
        for agent in talkers:
            agent.send(message())
        runtime.reindex()
        yield "first_turn", growth_for_each(len(talkers))

        for turn in range(TURNS):
            talkers[turn % len(talkers)].send(message())
        runtime.reindex()
        yield "later_turn_with_its_vectors", growth_for_each(TURNS)

        agents[-1].recall.add([{"role": "user", "content": message()} for _ in range(MESSAGES)])
        yield "past_message", growth_for_each(MESSAGES)

        chroma = _chroma_bytes(cluster)
        runtime.reindex()
        yield "vector_in_postgres", growth_for_each(MESSAGES)
        yield "vector_in_chroma", round((_chroma_bytes(cluster) - chroma) / MESSAGES)


def _database_bytes(cluster: Cluster) -> int:
    with connect(cluster) as connection:
        tables = connection.execute("SELECT relname FROM pg_stat_user_tables").fetchall()
        connection.execute("VACUUM FULL " + ", ".join(f'"{name}"' for (name,) in tables))
        return connection.execute(_SIZE).fetchone()[0]


def _chroma_bytes(cluster: Cluster) -> int:
    return sum(path.stat().st_size for path in (cluster.chroma.folder / "data").rglob("*"))

"""What the same work costs among few idle agents, and among many."""

import psycopg
from sqlalchemy import Table as Schema

from benchmarks.cluster.costs import Figures, Meter, connect
from benchmarks.cluster.load import SlowModel, Users
from pagefault.foundation.tables import Table
from tests.support.cluster import Cluster

TALKERS, TURNS = 4, 5
ZONE = "Asia/Kathmandu"
"""Its day is no day of UTC, so a cap reads the totals of each quarter of an hour."""

_COPIED = (
    *("scope", "agent", "agent_labels", "block", "agent_block"),
    *("conversation", "turn", "model_call", "work"),
)
# Far above the ids that the store gives out during a run, and further apart than one agent's.
_OFFSET = "(1000000 + 10 * n)"
_OWN_VALUES = {
    "uuid": "gen_random_uuid()",
    "name": "name || '-' || n",
    "due_at": "now() + interval '1 day'",
    "holder": "NULL",
    "created_at": "now() - interval '2 days'",
}


class Crowd:
    """Copies of the store's only agent, made in SQL since creating so many would take an hour.
    They have no messages, and all of their work is due tomorrow."""

    def __init__(self, connection: psycopg.Connection) -> None:
        self._run = connection.execute
        self._size = 0
        self._run("SET session_replication_role = replica")  # Spares the checks of references.
        for change in ("insert", "update"):
            self._run(f"ALTER TABLE model_call ENABLE ALWAYS TRIGGER total_{change}")
        for name in _COPIED:
            self._run(f"CREATE TEMPORARY TABLE first_{name} AS SELECT * FROM {name}")
        self._run("DELETE FROM first_work WHERE kind = 'workers'")

    def grow_to(self, size: int) -> None:
        for name in _COPIED:
            values = _copied_values(Table.metadata.tables[name])
            self._run(
                f"INSERT INTO {name} ({', '.join(values)}) SELECT {', '.join(values.values())} "
                f"FROM generate_series({self._size + 1}, {size}) AS n, first_{name}"
            )
        self._run(f"VACUUM ANALYZE {', '.join(_COPIED)}")
        self._size = size

    def spread_calls_over_today(self) -> None:
        so_far = f"now() - date_trunc('day', now(), '{ZONE}')"
        self._run(f"UPDATE model_call SET created_at = now() - random() * ({so_far})")
        self._run("VACUUM ANALYZE model_call, call_total")


def _copied_values(table: Schema) -> dict[str, str]:
    values = {}
    for column in table.columns:
        is_id = column.name in ("id", "target") or column.name.endswith("_id")
        name = f'"{column.name}"'
        values[name] = f"{name} + {_OFFSET}" if is_id else _OWN_VALUES.get(column.name, name)
    return values


def among_crowds(cluster: Cluster, model: SlowModel, sizes: list[int]) -> Figures:
    model.seconds = 0
    (api,) = cluster.api_nodes(1, url := model.url_for("worker"))
    workers, users = cluster.workers({"worker": url}, TALKERS), Users(api)
    meter = Meter(cluster, {"workers": workers.values(), "api": [api]})
    users.talk([users.new_agent()], 1)
    with connect(cluster) as connection:
        crowd = Crowd(connection)
        for size in sorted(sizes):
            crowd.grow_to(size)
            yield f"{size}: an idle second", meter.idle_second()
            yield from ((f"{size}: {what}", cost) for what, cost in _requests(users, meter))

        crowd.spread_calls_over_today()
    with cluster.runtime() as runtime:
        runtime.spending.set_caps(daily_tokens=10**12, timezone=ZONE)
    agents = [users.new_agent()]
    users.talk(agents, 1)
    meter.restart()
    users.talk(agents, TURNS)
    yield f"a turn under the store's cap, after {max(sizes)} recent calls", meter.each_of(TURNS)


def _requests(users: Users, meter: Meter) -> Figures:
    agents = [users.new_agent() for _ in range(TALKERS)]
    users.talk(agents, 2)
    meter.restart()
    users.talk(agents, TURNS)
    yield "a turn", meter.each_of(TALKERS * TURNS)
    yield "its commonest statements", meter.commonest(TALKERS * TURNS)

    requests = {
        "create": ("POST", "agents/", lambda name: {"json": {"name": name, "tags": [name]}}),
        "get": ("GET", "agents/{}", lambda name: {}),
        "find by name": ("GET", "agents/", lambda name: {"params": {"name": name}}),
        "find by tag": ("GET", "agents/", lambda name: {"params": {"tags": name}}),
        "delete": ("DELETE", "agents/{}", lambda name: {}),
    }
    names = [f"visitor-{n}" for n in range(10)]
    for what, (method, path, options) in requests.items():
        meter.restart()
        for name in names:
            answer = users.ask(method, path.format(name), **options(name))
            assert method == "DELETE" or name in answer.text
        yield what, meter.each_of(len(names))

"""Throughput of one worker and of four, the time to take over, and what a turn and an agent cost.

    uv run python -m benchmarks.cluster workers [--model-seconds 10] [--threads 4] [--kills 3]
    uv run python -m benchmarks.cluster bytes
    uv run python -m benchmarks.cluster crowd [--agents 1000 100000]

Each starts real servers, all on this machine. The mock model is slow so that turns in flight are
the limit, and the processor is not. It says nothing of any real model.
"""

import argparse
import json
import os
import signal
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil

from benchmarks.cluster.costs import Figures, Meter, connect, count_statements, stored_bytes
from benchmarks.cluster.crowd import among_crowds
from benchmarks.cluster.load import HOLD, PATIENCE_SECONDS, SlowModel, Users
from pagefault.cli.trial_cluster.process import Node
from tests.support.cluster import Cluster

WORKERS = 4
LEAST_GAIN = 3

_CONNECTIONS = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pagefault'"


def with_workers(cluster: Cluster, model: SlowModel, args: argparse.Namespace) -> Figures:
    urls = [(name := f"worker-{n}", model.url_for(name)) for n in range(WORKERS)]
    # The second serves nobody. What it spends on a turn, every API node does.
    api, bystander = cluster.api_nodes(2, model.url_for("api"))
    users, workers, rates = Users(api), {}, []
    meter = Meter(cluster, {"workers": workers.values(), "api": [api], "other_api": [bystander]})
    for count in (1, WORKERS):
        workers |= cluster.workers(dict(urls[len(workers) : count]), args.threads)
        # Twice as many users as places, so that a worker never lacks a turn to take.
        agents = [users.new_agent() for _ in range(2 * args.threads * count)]
        model.seconds = 0
        users.talk(agents, 2)  # Each worker loads its SDK and its embedder.
        model.seconds = args.model_seconds
        meter.restart()
        rates.append(users.talk(agents, args.turns))
        yield f"turns a second with {count}", round(rates[-1], 2)
        yield f"a turn with {count}", meter.each_of(len(agents) * args.turns)
        yield "its commonest statements", meter.commonest(len(agents) * args.turns)
        yield "load average", round(os.getloadavg()[0], 1)
    yield "gain", round(rates[1] / rates[0], 2)
    with connect(cluster) as connection:
        yield "connections", connection.execute(_CONNECTIONS).fetchone()[0]
    yield "an idle second", meter.idle_second()
    yield "worker megabytes", round(statistics.mean(map(_megabytes, workers.values())))
    yield "api megabytes", round(_megabytes(api))
    # A frozen worker looks as one on a lost machine does: nobody can see that it has died.
    for fault in (signal.SIGSTOP, signal.SIGKILL):
        seconds = [takeover(users, model, workers, fault) for _ in range(args.kills)]
        yield f"seconds to take over after {fault.name}", seconds


def takeover(
    users: Users, model: SlowModel, workers: dict[str, Node], fault: signal.Signals
) -> float:
    """From the fault, early in a turn's lease, until another worker asks the model."""
    with ThreadPoolExecutor(1) as pool:
        answered = pool.submit(users.send, users.new_agent(), HOLD)
        victim, first = model.held.get(timeout=PATIENCE_SECONDS)
        workers[victim].send(fault)
        began = time.perf_counter()
        heir, second = model.held.get(timeout=PATIENCE_SECONDS)
        seconds = time.perf_counter() - began
        first.set()
        second.set()
        answered.result()
    assert heir != victim
    workers[victim].send(signal.SIGCONT)
    return round(seconds, 1)


def _megabytes(node: Node) -> float:
    return psutil.Process(node.pid).memory_info().rss / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=("workers", "bytes", "crowd"))
    parser.add_argument("--model-seconds", type=float, default=10)
    parser.add_argument("--threads", type=int, default=4, help="turns in flight for each worker")
    parser.add_argument("--turns", type=int, default=4, help="for each user")
    parser.add_argument("--kills", type=int, default=WORKERS - 1, choices=range(WORKERS))
    parser.add_argument("--agents", type=int, nargs="+", default=[1_000, 100_000], help="idle")
    parser.add_argument("--embedder", help="by default, the default one")
    args, figures = parser.parse_args(), {}
    measure = {
        "workers": partial(with_workers, args=args),
        "bytes": stored_bytes,
        "crowd": partial(among_crowds, sizes=args.agents),
    }[args.part]
    with (
        tempfile.TemporaryDirectory() as folder,
        SlowModel(args.model_seconds) as model,
        Cluster(Path(folder), args.embedder) as cluster,
    ):
        cluster.start()
        count_statements(cluster)
        for name, figure in measure(cluster, model):
            figures[name] = figure
            print(f"{name}: {json.dumps(figure)}", flush=True)
    return int(figures.get("gain", LEAST_GAIN) < LEAST_GAIN)


if __name__ == "__main__":
    raise SystemExit(main())

"""Faults, each dealt to a cluster while all its clients send. Each asserts that it hit."""

import signal
from contextlib import contextmanager

import chromadb

from tests.cluster import checker
from tests.cluster.clients import Client
from tests.cluster.model import ANSWER, EDIT, PATIENCE, Model, agent_of
from tests.support.cluster import Cluster
from tests.support.mock_provider import MockProvider
from tests.support.waiting import eventually

CAP = 15_000
HISTORY = 2_100
"""Enough messages for an agent to get a collection in Chroma."""


@contextmanager
def drill(folder, agents, worker_module="pagefault.cli"):
    """Of every ten agents two have a job, two have a cap, and one of them has both."""
    with (
        MockProvider() as embedder,
        Cluster(folder, "compatible/e", embedder.url) as cluster,
        Model() as model,
    ):
        cluster.start()
        urls = {f"worker-{n}": model.url_for(f"worker-{n}") for n in (1, 2, 3)}
        workers = cluster.workers(urls, threads=8, module=worker_module)
        nodes = cluster.api_nodes(2, model.url_for("api"))
        clients = [
            Client(n, nodes, CAP if n % 10 in (8, 9) else None, has_job=n % 10 in (7, 8))
            for n in range(agents)
        ]
        for client in clients:
            cluster.callback(client.close)
            client.open()
        yield Drill(cluster, model, workers, clients)


class Drill:
    def __init__(self, cluster, model, workers, clients):
        self.cluster, self.model, self.workers, self.clients = cluster, model, workers, clients
        self._with_jobs = [client for client in clients if client.has_job]
        self._plain = {c.agent: c for c in clients if not (c.cap or c.has_job)}
        for client in self._with_jobs:
            client.add_job()

    def kill_a_worker(self):
        """Between a turn's memory edit and its answer."""
        trap = self._hold_a_turn(ANSWER)
        victim = self.workers[trap.call.worker]
        victim.send(signal.SIGKILL)
        victim.stop()
        trap.released.set()
        self._finish(self._send())
        assert self.model.workers_of(trap.call.tag) - {victim.name}
        victim.start()

    def freeze_a_worker(self):
        """It wakes to an answer from the model, for a turn that another worker has finished."""
        trap = self._hold_a_turn(EDIT)
        victim, client = self.workers[trap.call.worker], self._plain[agent_of(trap.call.tag)]
        victim.send(signal.SIGSTOP)
        try:
            trap.released.set()
            self._finish(self._send())
            assert self.model.workers_of(trap.call.tag) - {victim.name}
            billed = _tokens_in_the_ledger(client)
        finally:
            victim.send(signal.SIGCONT)
        # The ledger takes the late answer, which has been paid for. Nothing else may.
        eventually(lambda: _tokens_in_the_ledger(client) > billed, PATIENCE)

    def restart_postgres(self):
        """It stays down until every client has been refused, by when every lease has lapsed."""
        trap = self._hold_a_turn(EDIT)
        with _down(self.cluster.postgres):
            trap.released.set()
            sent = self._send()
            eventually(lambda: all(client.refusals for client in self.clients), PATIENCE)
            assert not any(each.accepted.done() for each in sent)
        self._finish(sent)

    def restart_chroma(self):
        """Turns and search go on without it, and it gets what it missed afterwards."""
        client = next(iter(self._plain.values()))
        self._add_history(client, "apple")
        eventually(lambda: self._vectors_in_chroma() >= HISTORY / 2, PATIENCE)
        trap = self._hold_a_turn(EDIT)
        with _down(self.cluster.chroma):
            trap.released.set()
            self._add_history(client, "pear")
            self._finish(self._send())
            for text in ("apple 1234", "pear 1234"):
                assert text in [hit["text"] for hit in client.get(f"/recall?query={text}")]
        eventually(lambda: self._vectors_in_chroma() > HISTORY, PATIENCE)

    def restart_temporal(self):
        """Messages are accepted while it is down."""
        trap = self._hold_a_turn(EDIT)
        with _down(self.cluster.temporal):
            trap.released.set()
            for each in (sent := self._send()):
                each.accepted.result(PATIENCE)
        self._finish(sent)

    def violations(self):
        """Ends the drill. The workers stop first, so that none has anything left to write."""
        for client in self._with_jobs:
            eventually(lambda client=client: client.get("/jobs/job/runs"), PATIENCE)
            client.ask("POST", "/jobs/job/pause")
        for client in self._with_jobs:
            eventually(lambda client=client: client.get("/jobs/job/runs")[-1]["ended_at"], PATIENCE)
        for worker in self.workers.values():
            worker.check()
            worker.stop()
        bills = self.model.bills
        return [text for c in self.clients for text in checker.violations(c, bills[c.agent])]

    def _hold_a_turn(self, step):
        """Every client sends, and one of their turns is left waiting for the model."""
        trap = self.model.trap(step, [client.next_tag() for client in self._plain.values()])
        for sent in self._send():
            sent.accepted.result(PATIENCE)
        trap.caught()
        return trap

    def _send(self):
        return [client.send() for client in self.clients]

    def _finish(self, latest):
        for sent in (*latest, *(sent for client in self.clients for sent in client.sent)):
            sent.answered.result(PATIENCE)

    def _add_history(self, client, word):
        past = [{"role": "user", "content": f"{word} {number}"} for number in range(HISTORY)]
        with self.cluster.runtime() as runtime:
            runtime.agent(client.agent).recall.add(past, conversation="past")

    def _vectors_in_chroma(self):
        settings = chromadb.Settings(anonymized_telemetry=False)
        chroma = chromadb.HttpClient("127.0.0.1", self.cluster.chroma.port, settings=settings)
        return sum(collection.count() for collection in chroma.list_collections())


@contextmanager
def _down(server):
    address = server.address
    server.stop()
    try:
        yield
    finally:
        server.start()
    assert server.address == address


def _tokens_in_the_ledger(client):
    totals = client.get("/usage")["totals"]
    return sum(line["input_tokens"] for line in totals if line["purpose"] != "embedding")

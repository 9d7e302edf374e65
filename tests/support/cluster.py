"""The three servers, with as many real workers and API nodes as a test or a benchmark starts."""

from contextlib import ExitStack, suppress

import httpx2

from pagefault import Runtime
from pagefault.cli.trial_cluster.process import Node
from pagefault.cli.trial_cluster.servers import KINDS, free_port, settings_for
from tests.support.serving import TOKEN, client
from tests.support.waiting import eventually


class Cluster(ExitStack):
    """Each node has a home folder of its own, so that nodes share nothing but the servers."""

    def __init__(self, folder, embedder=None, embedder_url=None):
        super().__init__()
        self.folder = folder
        self.servers = [kind(folder / kind.program) for kind in KINDS]
        self.postgres, self.chroma, self.temporal = self.servers
        self._embedding = {"embedder": embedder, "embedder_url": embedder_url}

    def start(self):
        for server in self.servers:
            self.enter_context(server)

    def runtime(self):
        return Runtime(
            self.folder / "home",
            database_url=self.postgres.address,
            chroma_url=self.chroma.address,
            temporal_address=self.temporal.address,
            **self._embedding,
        )

    def workers(self, model_urls, threads, module="pagefault.cli"):
        """A worker for each name, which finds its model at that URL."""
        arguments = ["-m", module, "worker", f"--threads={threads}"]
        nodes = {name: self._node(name, arguments, url) for name, url in model_urls.items()}
        for node in nodes.values():
            eventually(lambda node=node: node.check() or "Working on" in node.log.read_text(), 180)
        return nodes

    def api_nodes(self, count, model_url):
        """The nodes, each with an `http` client."""
        nodes = []
        for number in range(1, count + 1):
            port = free_port()
            arguments = ["-m", "pagefault.cli", "serve", f"--port={port}"]
            nodes.append(node := self._node(f"api-{number}", arguments, model_url))
            node.http = self.enter_context(client(f"http://127.0.0.1:{port}", TOKEN))
        for node in nodes:
            eventually(lambda node=node: _is_serving(node), 180)
        return nodes

    def _node(self, name, arguments, model_url):
        env = settings_for(self.servers) | {
            "PAGEFAULT_HOME": str(self.folder / name / "home"),
            "PAGEFAULT_TOKEN": TOKEN,
            "PAGEFAULT_MODEL": "compatible/m",
            "OPENAI_BASE_URL": model_url,
        }
        env |= {f"PAGEFAULT_{key.upper()}": value or "" for key, value in self._embedding.items()}
        return self.enter_context(Node(name, self.folder / name, arguments, env))


def _is_serving(node):
    node.check()
    with suppress(httpx2.TransportError):
        return node.http.get("/v1/health/").is_success
    return False

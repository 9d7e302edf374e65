"""A real server on loopback, in a thread of the test's process."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from subprocess import PIPE
from typing import Any

import httpx2
import pytest

from pagefault import Runtime

TOKEN = "a-token-for-tests"


@dataclass
class Served:
    url: str
    http: httpx2.Client
    """Holds the full token."""
    tokens: Any
    token: str = TOKEN

    def client_for(self, *agents):
        """A client whose token reaches only these agents."""
        return client(self.url, self.tokens.create(f"token {len(self.tokens.list())}", agents))


def client(url, token=None):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    return httpx2.Client(base_url=url, headers=headers, timeout=60, trust_env=False)


def letta_client(url, token=TOKEN, **options):
    """Fails on any answer that its own models do not describe."""
    from letta_client import Letta

    return Letta(base_url=url, api_key=token, _strict_response_validation=True, **options)


def openai_client(url, token=TOKEN):
    """Fails on any answer that its own models do not describe."""
    from openai import OpenAI

    return OpenAI(base_url=f"{url}/openai/v1", api_key=token, _strict_response_validation=True)


def frames(response):
    """The data of each server-sent event."""
    lines = [line[6:] for line in response.text.split("\n") if line.startswith("data: ")]
    return [line if line == "[DONE]" else json.loads(line) for line in lines]


@contextmanager
def serving(runtime, **options):
    from pagefault.server.access import Tokens
    from pagefault.server.gate import Options
    from pagefault.server.listening import Server

    server = Server(runtime, Options(TOKEN, port=0, **options))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        with client(server.url, TOKEN) as http:
            http.get("/v1/health/").raise_for_status()
            yield Served(server.url, http, Tokens.of(runtime))
    finally:
        server.stop()
        thread.join()


@contextmanager
def serving_source_tools(rt):
    """A second server on the same store, started with --allow-source-tools."""
    with Runtime(rt.home, allow_source_tools=True) as allowing, serving(allowing) as served:
        yield served


@contextmanager
def server_process(home, mock_url, log, **environment):
    """`pagefault serve` as a user runs it. Yields the process, and the link that it printed."""
    settings = {"PAGEFAULT_MODEL": "compatible/m", "OPENAI_BASE_URL": mock_url}
    settings = os.environ | {"PAGEFAULT_EMBEDDER": "none"} | settings | environment
    command = [sys.executable, "-m", "pagefault.cli", "--home", home, "serve", "--port", "0"]
    with (
        log.open("a") as errors,
        subprocess.Popen(command, env=settings, stdout=PIPE, stderr=errors, text=True) as process,
    ):
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


@pytest.fixture
def server(rt, mock, monkeypatch):
    """Serves `rt`. An agent that a request creates talks to `mock`, whichever vendor it names."""
    monkeypatch.setenv("PAGEFAULT_MODEL", "compatible/m")
    for vendor in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{vendor}_BASE_URL", mock.url)
        monkeypatch.setenv(f"{vendor}_API_KEY", "a-key-for-tests")
    with serving(rt) as served:
        yield served

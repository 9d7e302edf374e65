"""Many conversations at once through `pagefault serve`, against a mock that takes one second.

    uv run python -m benchmarks.serve [--conversations 200] [--turns 5] [--embedder none]

Each conversation has its own agent and sends its next message as soon as it has the last reply.
At the end each hands in three messages without waiting, which must be answered in order. The mock
proves plumbing only. The load and the mock share the machine's cores with the server.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from pathlib import Path

import httpx2
import psutil

from tests.support.mock_provider import mock_process
from tests.support.serving import TOKEN, server_process

MODEL_SECONDS = 1.0
BURST = 3
MOST_MEGABYTES = 500


class Conversation:
    def __init__(self, http: httpx2.AsyncClient) -> None:
        self.http = http
        self.sent: list[str] = []
        self.seconds: list[float] = []

    async def call(self, method: str, path: str, **body: object):
        response = await self.http.request(method, path, json=body or None)
        return response.raise_for_status().json()

    async def open(self) -> None:
        self.agent = f"/v1/agents/{(await self.call('POST', '/v1/agents/', tags=['load']))['id']}"

    def next_text(self) -> str:
        self.sent.append(f"Message {len(self.sent)} to {self.agent}")
        return self.sent[-1]

    async def talk(self, turns: int) -> None:
        for _ in range(turns):
            began = time.perf_counter()
            await self.call("POST", f"{self.agent}/messages", input=self.next_text())
            self.seconds.append(time.perf_counter() - began)

    async def burst(self) -> None:
        for _ in range(BURST):
            turn = await self.call("POST", f"{self.agent}/turns", text=self.next_text())
        await self.call("GET", f"{self.agent}/turns/{turn['id']}/reply")

    async def is_intact(self) -> bool:
        stored = await self.call("GET", f"{self.agent}/messages?order=asc")
        return [m["content"] for m in stored] == [t for sent in self.sent for t in (sent, "OK.")]


async def measure(url: str, server: psutil.Process, count: int, turns: int) -> dict[str, object]:
    peak = 0

    async def watch_memory() -> None:
        nonlocal peak
        while True:
            peak = max(peak, server.memory_info().rss)
            await asyncio.sleep(0.1)

    # A client for each, since the cost of one pool grows with the square of its connections.
    options = {"headers": {"authorization": f"Bearer {TOKEN}"}, "timeout": 600, "trust_env": False}
    options["verify"] = httpx2.create_ssl_context()
    warm_up, *load = [
        Conversation(httpx2.AsyncClient(base_url=url, **options)) for _ in range(count + 1)
    ]
    watcher = asyncio.create_task(watch_memory())
    for conversation in (warm_up, *load):
        await conversation.open()
    await warm_up.talk(4)

    began, cpu = time.perf_counter(), sum(server.cpu_times()[:2])
    await asyncio.gather(*(conversation.talk(turns) for conversation in load))
    seconds, cpu = time.perf_counter() - began, sum(server.cpu_times()[:2]) - cpu
    await asyncio.gather(*(conversation.burst() for conversation in load))
    intact = sum([await conversation.is_intact() for conversation in load])
    watcher.cancel()

    added = [1000 * (s - MODEL_SECONDS) for conversation in load for s in conversation.seconds]
    percentiles = statistics.quantiles(added, n=100, method="inclusive")
    return {
        "conversations": count,
        "intact": intact,
        "turns_a_second": round(len(added) / seconds, 1),
        "added_ms_p50": round(percentiles[49]),
        "added_ms_p99": round(percentiles[98]),
        "added_ms_alone": round(1000 * (statistics.median(warm_up.seconds[1:]) - MODEL_SECONDS)),
        "server_cpu_ms_a_turn": round(1000 * cpu / len(added), 1),
        "server_share_of_a_core": round(cpu / seconds, 2),
        "peak_megabytes": round(peak / 1e6),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--conversations", type=int, default=200)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--embedder", default="", help="by default, the default one")
    args = parser.parse_args()
    settings = {"PAGEFAULT_TOKEN": TOKEN, "PAGEFAULT_EMBEDDER": args.embedder}
    with tempfile.TemporaryDirectory() as home, mock_process(delay=MODEL_SECONDS) as mock_url:
        log = Path(home, "log")
        with server_process(home, mock_url, log, **settings) as (process, url):
            server = psutil.Process(process.pid)
            figures = asyncio.run(measure(url, server, args.conversations, args.turns))
        figures["errors_logged"] = log.read_text().count('"level": "error"')
    print(json.dumps(figures, indent=2))
    sound = figures["intact"] == args.conversations and not figures["errors_logged"]
    return 0 if sound and figures["peak_megabytes"] < MOST_MEGABYTES else 1


if __name__ == "__main__":
    raise SystemExit(main())

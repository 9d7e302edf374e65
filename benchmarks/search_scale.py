"""How the cost of a search and of a turn grows with an agent's messages, and with agents.

    uv run python benchmarks/search_scale.py FOLDER [--messages 1000000] [--agents 10000]

Text and vectors are synthetic. The stores are built in FOLDER, and reused if they are there.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from pagefault import Agent, Runtime
from pagefault.testing import ScriptedModel

SMALL = 10_000
DIMENSIONS = 64
ROUNDS = 200
LARGE_NEIGHBOURS = 12

SYLLABLES = [consonant + vowel for consonant in "bdfgkmnprtvz" for vowel in "aou"]
WORDS = np.random.default_rng(0).permutation(["".join(s) for s in product(SYLLABLES, repeat=3)])
ZIPF = np.cumsum(1 / np.arange(20, len(WORDS) + 20))


class BagOfWords:
    """Texts that share words get similar vectors, as they would from a model."""

    name = "bag-of-words"

    def __init__(self) -> None:
        self._rows = {word: row for row, word in enumerate(WORDS.tolist())}
        self._table = np.random.default_rng(1).normal(size=(len(WORDS), DIMENSIONS))

    def embed(self, texts: Sequence[str]) -> Any:
        return [self._table[[self._rows.get(w, 0) for w in t.split()]].sum(0) for t in texts]


def sentences(random: np.random.Generator, count: int, length: int) -> list[str]:
    ranks = np.searchsorted(ZIPF, random.random((count, length)) * ZIPF[-1])
    return [" ".join(words) for words in WORDS[ranks].tolist()]


def agent_with(rt: Runtime, name: str, messages: int) -> Agent:
    agent = rt.create_agent(name, model="compatible/unused", base_url="http://localhost")
    random, start = np.random.default_rng(list(name.encode())), datetime(2020, 1, 1, tzinfo=UTC)
    for done in range(0, messages, 2000):
        agent.recall.add(
            {
                "role": ("user", "assistant")[n % 2],
                "name": ("Sam", "Ada")[n % 2],
                "content": text,
                "created_at": start + timedelta(hours=4 * (n // 100)),
            }
            for n, text in enumerate(sentences(random, min(2000, messages - done), 12), done)
        )
    return agent


def store(folder: Path, messages: int, neighbours: int = 0) -> Runtime:
    rt = Runtime(folder / f"{messages}-{neighbours}", embedder=BagOfWords())
    if not rt.agents():
        agent_with(rt, "ada", messages)
        for n in range(neighbours):
            agent_with(rt, f"other-{n}", 2000 if n < LARGE_NEIGHBOURS else 20)
    rt.reindex()
    return rt


def compare(what: str, act: Callable[[Agent, str], object], agents: Sequence[Agent]) -> None:
    """Medians of CPU time, taking turns so that a busy machine affects both alike."""
    costs: list[list[float]] = [[] for _ in agents]
    for text in sentences(np.random.default_rng(2), ROUNDS, 4):
        for agent, spent in zip(agents, costs, strict=True):
            start = time.process_time()
            act(agent, text)
            spent.append(time.process_time() - start)
    base, grown = (1000 * statistics.median(spent) for spent in costs)
    print(f"{what}: {base:.1f} ms -> {grown:.1f} ms, {grown / base:.2f} times", flush=True)


def search(agent: Agent, text: str) -> None:
    assert agent.recall.search(text)


def by_agents(folder: Path, count: int) -> None:
    with store(folder, 1000) as alone, store(folder, 1000, count - 1) as crowded:
        compare(
            f"Search, 1 -> {count:,} agents", search, [rt.agent("ada") for rt in (alone, crowded)]
        )
        for searched in (count // 10, count):
            for agent in crowded.agents()[:searched]:
                search(agent, WORDS[0])
            print(f"Open files after searching {searched:,} agents: {psutil.Process().num_fds()}")


def by_messages(folder: Path, count: int) -> None:
    with store(folder, SMALL) as small, store(folder, count) as large:
        agents = [rt.agent("ada") for rt in (small, large)]
        growth = f"{SMALL:,} -> {count:,} messages"
        compare(f"Search, {growth}", search, agents)
        for agent in agents:
            agent.update(model=ScriptedModel(default="Noted."), auto_recall=False)
        compare(f"Turn, {growth}", lambda agent, text: agent.send(text), agents)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--agents", type=int, default=10_000)
    options = parser.parse_args()
    by_messages(options.folder, options.messages)
    by_agents(options.folder, options.agents)


if __name__ == "__main__":
    main()

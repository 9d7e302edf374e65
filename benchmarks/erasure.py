"""What erasing costs, and how long it keeps other agents waiting, in a store filled in bulk:
python -m benchmarks.erasure [--megabytes 100] [--keep FOLDER]"""

import argparse
import multiprocessing
import random
import shutil
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from multiprocessing.connection import Connection
from pathlib import Path
from string import ascii_lowercase
from tempfile import TemporaryDirectory

from pagefault import Runtime
from pagefault.testing import ScriptedModel

SECRET = "canary-7731"
AT_ONCE = 20
MESSAGES = 500
"""Of each agent, with 60 words each."""


def fill(home: Path, megabytes: int) -> None:
    chance = random.Random(0)
    words = ["".join(chance.choices(ascii_lowercase, k=7)) for _ in range(20_000)]
    with Runtime(home, embedder="none") as rt:
        count = 0
        while rt.components.db.size() < megabytes * 10**6 or count < 2 * AT_ONCE + 3:
            agent = rt.create_agent(f"agent-{count}", model=ScriptedModel(), consolidate=False)
            texts = [" ".join(chance.choices(words, k=60)) for _ in range(MESSAGES)]
            agent.recall.add({"role": "user", "content": text} for text in [*texts, SECRET])
            count += 1


def write_steadily(home: Path, pipe: Connection) -> None:
    """Another agent, in another process. Answers each request with its longest write since."""
    with Runtime(home, embedder="none") as rt:
        agent, longest = rt.agent("agent-0"), 0.0
        while True:
            began = time.perf_counter()
            agent.recall.add([{"role": "user", "content": "One more remark."}])
            longest = max(longest, time.perf_counter() - began)
            if pipe.poll(0.05):
                if not pipe.recv():
                    return
                pipe.send(longest)
                longest = 0.0


def rewrites(home: Path) -> int:
    """Each VACUUM adds one to this number."""
    with closing(sqlite3.connect(home / "pagefault.db")) as store:
        return int(store.execute("PRAGMA schema_version").fetchone()[0])


def measure(home: Path) -> None:
    spawning = multiprocessing.get_context("spawn")
    pipe, theirs = spawning.Pipe()
    (writer := spawning.Process(target=write_steadily, args=(home, theirs), daemon=True)).start()

    def longest_write() -> float:
        pipe.send(True)
        return float(pipe.recv())

    def timed(name: str, action: Callable[[], object]) -> None:
        longest_write()
        before, began, cpu = rewrites(home), time.perf_counter(), time.process_time()
        action()
        wall, cpu = time.perf_counter() - began, time.process_time() - cpu
        print(
            f"{name:<26} {rewrites(home) - before:>2} rewrites, {wall:6.2f} s, "
            f"{cpu:6.2f} s of CPU, another's longest write {longest_write():.2f} s",
            flush=True,
        )

    with Runtime(home, embedder="none") as rt, ThreadPoolExecutor(AT_ONCE) as threads:
        print(f"{rt.components.db.size() / 10**6:.0f} MB, {len(agents := rt.agents())} agents")
        timed("no erasure", lambda: time.sleep(2))
        timed("one deletion", agents[1].delete)
        timed("one forget", lambda: agents[2].forget(SECRET))
        some, more = agents[3 : 3 + AT_ONCE], agents[3 + AT_ONCE : 3 + 2 * AT_ONCE]
        timed(f"{AT_ONCE} deletions in threads", lambda: [*threads.map(lambda a: a.delete(), some)])
        timed(f"{AT_ONCE} in one call", lambda: rt.delete_agents(*(a.name for a in more)))
    pipe.send(False)
    writer.join()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="Keep the filled store here, for later runs.")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        filled = options.keep or Path(scratch, "filled")
        if not filled.exists():
            fill(filled, options.megabytes)
        measure(shutil.copytree(filled, Path(scratch, "home")))

"""What erasing costs, and how long it keeps other agents waiting, in a store filled in bulk:
python -m benchmarks.erasure [--megabytes 100] [--keep FOLDER]"""

import argparse
import multiprocessing
import os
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
WRITER = "agent-0"
AT_ONCE = 20
MESSAGES = 500
"""Of each agent, with 60 words each."""
LONG_LIVED, ITS_MESSAGES = "agent-2", 12_500
"""The one that forgets."""


def fill(home: Path, megabytes: int) -> None:
    chance = random.Random(0)
    words = ["".join(chance.choices(ascii_lowercase, k=7)) for _ in range(20_000)]
    with Runtime(home, embedder="none") as rt:
        count = 0
        while rt.components.db.size() < megabytes * 10**6 or count < 2 * AT_ONCE + 3:
            agent = rt.create_agent(f"agent-{count}", model=ScriptedModel(), consolidate=False)
            messages = ITS_MESSAGES if agent.name == LONG_LIVED else MESSAGES
            texts = [" ".join(chance.choices(words, k=60)) for _ in range(messages)]
            agent.recall.add({"role": "user", "content": text} for text in [*texts, SECRET])
            count += 1


def write_steadily(home: Path, pipe: Connection) -> None:
    """Another agent, in another process. Answers each request with its longest write since."""
    with Runtime(home, embedder="none") as rt:
        agent, longest = rt.agent(WRITER), 0.0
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
        long_lived = rt.agent(LONG_LIVED)
        one, *rest = (agent for agent in agents if agent.name not in (WRITER, LONG_LIVED))
        timed("no erasure", lambda: time.sleep(2))
        timed("one deletion", one.delete)
        timed("a preview", lambda: long_lived.forget(SECRET, preview=True))
        timed("one forget", lambda: long_lived.forget(SECRET))
        some, more = rest[:AT_ONCE], rest[AT_ONCE : 2 * AT_ONCE]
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
        home = shutil.copytree(filled, Path(scratch, "home"))
        with (home / "pagefault.db").open("r+b") as copy:
            os.fsync(copy)  # Or the first writes would wait for it to reach the disk.
        measure(home)

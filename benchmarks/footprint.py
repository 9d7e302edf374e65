"""What a whole process costs, from its start to its exit, with default settings.

    uv run python -m benchmarks.footprint [send worker] --locomo FOLDER [--keep FOLDER]

The embedder is the real one. The model is an instant mock, so the figures say nothing of any model.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.evidence.chats import Conversation
from benchmarks.evidence.locomo import read_folder
from benchmarks.turn import IN_WINDOW, build_store
from pagefault import Runtime
from pagefault.foundation.progress import ignore_progress
from pagefault.memory_tiers.search.embedders import DEFAULT
from pagefault.memory_tiers.search.embedders.local import LocalEmbedder
from pagefault.runtime.calls.tokens import TokenCounter
from tests.support.mock_provider import mock_process

MODEL = "openai/gpt-6-luna"
RUNS, MESSAGES, ROUNDS = 7, 5_000, 3
COMMAND = str(Path(sys.executable).with_name("pagefault"))
SDK_ALONE = "import openai; openai.OpenAI()"
PROGRAM = """
import sys
from pagefault import Runtime
with Runtime() as rt:
    print(rt.agent("ada").send(sys.argv[1]).text)
"""
# A process inherits its parent's peak memory, so the parent has to be a small one.
METER = """
import os, signal, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
signal.signal(signal.SIGTERM, lambda *_: os.kill(child.pid, signal.SIGTERM))
_, status, usage = os.wait4(child.pid, 0)
print(status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def start(home: Path, *command: str) -> subprocess.Popen[bytes]:
    # Without bytecode, each start would time the compiler.
    settings = {"PAGEFAULT_HOME": str(home), "PYTHONDONTWRITEBYTECODE": ""}
    metered = [sys.executable, "-c", METER, *command]
    return subprocess.Popen(metered, env=os.environ | settings, stdout=subprocess.PIPE)


def cost(process: subprocess.Popen[bytes]) -> Cost:
    status, seconds, peak = map(float, process.communicate()[0].split())
    if status:
        raise SystemExit(f"This failed: {process.args[3:]!r}")
    return Cost(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6)


def questions(chats: list[Conversation]) -> list[str]:
    return [each.text for some in zip(*(c.questions for c in chats), strict=False) for each in some]


def send(home: Path, url: str, chats: list[Conversation]) -> str:
    """A question to a default agent, over importing openai and making its client"""
    with Runtime(home) as rt:
        rt.agent("ada").update(model=MODEL, base_url=url)
    asked = cycle(questions(chats))
    commands = {
        "alone": lambda: (sys.executable, "-c", SDK_ALONE),
        "pagefault send": lambda: (COMMAND, "send", "ada", next(asked)),
        "a program": lambda: (sys.executable, "-c", PROGRAM, next(asked)),
    }
    # The first round warms the caches.
    rounds = [[cost(start(home, *each())) for each in commands.values()] for _ in range(RUNS + 1)]
    alone, *others = (
        Cost(median(run.seconds for run in runs), max(run.megabytes for run in runs))
        for runs in zip(*rounds[1:], strict=True)
    )
    lines = [
        f"  {name}: {ours.seconds:.2f} s over {alone.seconds:.2f} s = "
        f"{ours.seconds / alone.seconds:.2f}, and {ours.megabytes:.0f} MB at the peak"
        for name, ours in zip(list(commands)[1:], others, strict=True)
    ]
    return "\n".join(lines)


def worker(home: Path, url: str, chats: list[Conversation]) -> str:
    """The peak memory of a worker that answers three questions for each agent of 5,000 messages"""
    asked, peaks = cycle(questions(chats)), []
    with Runtime(home, embedder=DEFAULT) as rt:
        agents = rt.agents()
        for agent in agents:
            agent.update(model=MODEL, base_url=url)
        for served in (agents[:1], agents):
            process = start(home, COMMAND, "worker")
            try:
                for _ in range(ROUNDS):
                    for agent, turn in [(each, each.submit(next(asked))) for each in served]:
                        while (status := agent.turns.get(turn.id).status) != "done":
                            if status == "parked" or process.poll() is not None:
                                raise SystemExit("The worker could not answer.")
                            time.sleep(0.1)
            finally:
                process.terminate()
            peaks.append(cost(process).megabytes)
    one, many = peaks
    return (
        f"  {many:.0f} MB with {len(agents)} agents over {one:.0f} MB with one = {many / one:.2f}"
    )


class Remembering:
    """The default embedder, which is spared a text that it has seen."""

    name = DEFAULT

    def __init__(self) -> None:
        self._model = LocalEmbedder(DEFAULT.removeprefix("local/"), ignore_progress)
        self._made: dict[str, Sequence[float]] = {}

    def embed(self, texts: Sequence[str]) -> list[Sequence[float]]:
        new = [text for text in texts if text not in self._made]
        self._made.update(zip(new, self._model.embed(new), strict=True))
        return [self._made[text] for text in texts]


def build_agents(home: Path, chats: list[Conversation], agents: int) -> None:
    """Those that are missing. All have the same messages, repeated if there are too few."""
    history = list(islice(cycle(each for chat in chats for each in chat.messages()), MESSAGES))
    with Runtime(home, embedder=Remembering()) as rt:
        for number in range(len(rt.agents()), agents):
            rt.create_agent(f"agent{number}", model=MODEL).recall.add(history)
        rt.reindex()


def build_one(home: Path, chats: list[Conversation]) -> None:
    if not (home / "pagefault.db").exists():
        said = [turn for chat in chats for turn in chat.turns]
        build_store(home, said[:-IN_WINDOW], said[-IN_WINDOW:])


def main() -> None:
    measures = {"send": send, "worker": worker}
    parser = argparse.ArgumentParser("python -m benchmarks.footprint")
    parser.add_argument("measure", nargs="*", help="send or worker; by default both")
    parser.add_argument("--locomo", type=Path, required=True, help="LoCoMo's file or a folder")
    parser.add_argument("--keep", type=Path, help="a folder for the stores, to build them once")
    parser.add_argument("--agents", type=int, default=100, help="for worker")
    options = parser.parse_args()
    if unknown := set(options.measure) - measures.keys():
        parser.error(f"there is no measure {unknown.pop()!r}. Choose send or worker")
    chats = read_folder(options.locomo)
    os.environ["OPENAI_API_KEY"] = "for-the-mock"
    print("Tokens are", "those of o200k_base." if TokenCounter().exact else "a cautious estimate.")
    with tempfile.TemporaryDirectory() as scratch, mock_process() as url:
        for name in options.measure or measures:
            built = Path(options.keep or scratch, name)
            if name == "send":
                build_one(built, chats)
            else:
                build_agents(built, chats, options.agents)
            home = shutil.copytree(built, Path(scratch, f"{name}-copy"))
            print(measures[name].__doc__, measures[name](home, url, chats), sep="\n", flush=True)


if __name__ == "__main__":
    main()

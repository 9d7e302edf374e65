"""Recall@5 on questions that need several documents, and what the links between them cost.

    uv run python -m benchmarks.multi_hop FOLDER [--vectors FILE]

FOLDER holds a JSON file for each set: `passages`, each with a `title` and a `text`, and
`questions`, each with a `question` and the places of its `supporting` passages. Each passage is
ingested as a Markdown file, named by a number, with default settings. No chat model takes part.

The measured sets are from HotpotQA (Yang et al., 2018) and MuSiQue (Trivedi et al., 2022), whose
authors wrote and labelled the questions, as sampled for HippoRAG (Gutiérrez et al., 2024).
"""

import argparse
import json
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.evidence.baselines import Remembering, baselines
from benchmarks.evidence.chats import Conversation, Question, Turn
from pagefault import Agent, Runtime
from pagefault.testing import ScriptedModel

BEST = 5
TIMED_FILES = 100
WAYS = {"Pagefault, links=False": False, "Pagefault": True}


def load(file: Path) -> Conversation:
    data, now = json.loads(file.read_text(encoding="utf-8")), datetime.now(UTC)
    passages = [
        Turn(str(place), None, (f"# {each['title']}\n\n{each['text']}",), now)
        for place, each in enumerate(data["passages"])
    ]
    questions = [
        Question(each["question"], "", "", frozenset(map(str, each["supporting"])))
        for each in data["questions"]
    ]
    return Conversation(file.stem, passages, questions)


def write_files(folder: Path, passages: Sequence[Turn]) -> list[Path]:
    folder.mkdir()
    for passage in passages:
        (folder / f"{passage.id}.md").write_text(f"{passage.text}\n", encoding="utf-8")
    return [folder / f"{passage.id}.md" for passage in passages]


def search(agent: Agent, questions: Sequence[Question]) -> tuple[dict[str, list[float]], float]:
    """Each way's recall for each question, and the share of CPU that links add. The ways take
    turns to go first. A second passage of one file takes a place among the five."""
    recalls, cpu = defaultdict(list), Counter[bool]()
    agent.archival.search("Loading the model is not part of the measurement.")
    for number, question in enumerate(questions):
        for way, links in [*WAYS.items()][:: -1 if number % 2 else 1]:
            began = time.process_time_ns()
            hits = agent.archival.search(question.text, limit=BEST, links=links)
            cpu[links] += time.process_time_ns() - began
            recalls[way].append(question.recall(Path(h.metadata["document"]).stem for h in hits))
    return recalls, cpu[True] / cpu[False] - 1


def added_to_ingesting(home: Path, files: Sequence[Path]) -> float:
    """With the real embedder. The first two ingests warm it up."""
    cpu = Counter[bool]()
    with Runtime(home) as rt:
        for number, links in enumerate([True, False, False, True, True, False]):
            agent = rt.create_agent(f"agent-{number}", model=ScriptedModel())
            with nullcontext() if links else patch("pagefault.memory_tiers.search.links.table.add"):
                began = time.process_time_ns()
                agent.archival.ingest(files if number > 1 else files[:5])
                cpu[links] += (time.process_time_ns() - began) * (number > 1)
    return cpu[True] / cpu[False] - 1


def measure(data: Conversation, embedder: Remembering, work: Path) -> None:
    files = write_files(work / "passages", data.turns)
    with Runtime(work / "store", embedder=embedder) as rt:
        rt.create_agent("reader", model=ScriptedModel()).archival.ingest(work / "passages")
    recalls = defaultdict(list)
    for question, rankings in zip(data.questions, baselines(data, embedder), strict=True):
        for way, ranking in rankings.items():
            recalls[way].append(question.recall(map(str, ranking[:BEST])))
    with Runtime(work / "store", embedder=embedder.name) as rt:  # Queries are really embedded.
        ours, searching = search(rt.agent("reader"), data.questions)
    ingesting = added_to_ingesting(work / "timed", files[:TIMED_FILES])

    print(f"\n{data.name}: {len(data.questions)} questions, {len(files):,} passages")
    print(f"{f'Recall@{BEST}':24}   All   Odd  Even")
    for way, values in (recalls | ours).items():
        halves = (mean(some) for some in (values, values[::2], values[1::2] or values))
        print(f"{way:24}", *(f"{100 * value:5.1f}" for value in halves))
    print(f"Links add {searching:.0%} to the CPU of a search, and {ingesting:.0%} to ingesting.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--vectors", default=":memory:", help="Keep vectors here between runs.")
    options = parser.parse_args()
    if not (files := sorted(options.folder.glob("*.json"))):
        parser.error(f"{options.folder} holds no JSON file.")
    embedder = Remembering(options.vectors)
    for file in files:
        with TemporaryDirectory() as work:
            measure(load(file), embedder, Path(work))


if __name__ == "__main__":
    main()

"""Stores conversations word for word, then searches them. No chat model is involved."""

import sys
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean, median
from typing import Any

from benchmarks.evidence.chats import Conversation, Question, Turn
from benchmarks.peers.processes import Answer, Contender, ask_each, running
from benchmarks.turn import sentence
from pagefault.memory_tiers.search.embedders import DEFAULT

DEPTH = 10


def contenders(url: str, mem0: Path) -> list[Contender]:
    same = {"url": url, "embedder": DEFAULT.removeprefix("local/")}
    return [
        Contender("Pagefault", Path(sys.executable), "pagefault_search", same),
        Contender("Mem0", mem0, "mem0_search", same),
    ]


def made_up(turns: int = 500, questions: int = 100) -> Conversation:
    """Good for timing only: its questions have no evidence."""
    now = datetime.now(UTC)
    return Conversation(
        f"made-up-{turns}",
        [Turn(str(number), "Sam", (sentence(20),), now) for number in range(turns)],
        [Question(sentence(3), "", 0, frozenset()) for _ in range(questions)],
    )


def search(
    contenders: list[Contender], conversations: list[Conversation], folder: Path
) -> dict[str, dict[str, Any]]:
    adds: list[dict[str, Answer]] = []
    finds: list[dict[str, Answer]] = []
    recalls: dict[str, list[float]] = defaultdict(list)
    with running(contenders, folder) as processes:
        # The first one loads the models, and is not counted.
        for conversation in [made_up(1, 1), *conversations]:
            ask_each(processes, "begin", conversation.name)
            adds.append(added := ask_each(processes, "add", conversation.messages()))
            for question in conversation.questions:
                finds.append(found := ask_each(processes, "search", question.text, DEPTH))
                for name in found if question.evidence else ():
                    turns = dict(zip(added[name].value, conversation.turns, strict=True))
                    recalls[name].append(question.recall([turns[i].id for i in found[name].value]))
        resident = {process.name: process.resident_bytes() for process in processes}
    messages = sum(len(conversation.turns) for conversation in conversations)
    return {
        p.name: {
            "messages": messages,
            "questions": len(finds[1:]),
            "depth": DEPTH,
            "recall": mean(recalls[p.name]) if recalls else None,
            "add_cpu_ms": sum(add[p.name].cpu_ms for add in adds[1:]) / messages,
            "add_wall_ms": sum(add[p.name].wall_ms for add in adds[1:]) / messages,
            "search_cpu_ms": median(find[p.name].cpu_ms for find in finds[1:]),
            "search_wall_ms": median(find[p.name].wall_ms for find in finds[1:]),
            "resident_bytes": resident[p.name],
            "stored_bytes": p.stored_bytes(),
        }
        for p in processes
    }

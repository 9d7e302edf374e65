"""Three measures of a chat: its turns, starting up, and a chat that outgrows its window."""

import sys
import time
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.peers.processes import Contender, ask_each, running
from benchmarks.peers.traffic import Traffic
from benchmarks.turn import BEHIND, fresh_agent, sentence
from pagefault.memory_tiers.search.embedders import DEFAULT
from tests.support.mock_provider import DEFAULT_TEXT, MockProvider, call

WINDOW = 32_000
SHORT_TURNS = 325
STARTS = 5
LONG_TURNS = 500
EDIT_EVERY = 10
Figures = dict[str, dict[str, Any]]


def contenders(mock: MockProvider, langgraph: Path) -> list[Contender]:
    """The bare call comes first. All get Pagefault's system text, tool schemas and room."""
    with fresh_agent(mock.url, context_tokens=WINDOW) as (_, agent):
        agent.send("Hello")
    request, ours = mock.requests.pop(), Path(sys.executable)
    same = {
        "url": mock.url,
        "system": request.system,
        "tools": request.body["tools"],
        "window": WINDOW,
        "embedder": DEFAULT.removeprefix("local/"),
        "room": WINDOW - request.max_output_tokens - request.tokens,
    }
    return [
        Contender("Bare SDK call", ours, "bare_chat", same),
        Contender("Pagefault", ours, "pagefault_chat", same),
        Contender("LangGraph", langgraph, "langgraph_chat", same | {"tuned": False}),
        Contender("LangGraph, tuned", langgraph, "langgraph_chat", same | {"tuned": True}),
    ]


def short_turns(
    mock: MockProvider, contenders: list[Contender], said: list[str], folder: Path
) -> Figures:
    """The last of what was `said` are the turns. The rest, repeated if need be, is the history."""
    if len(said) <= SHORT_TURNS:
        raise SystemExit(f"The conversations must hold more than {SHORT_TURNS} messages.")
    with running(contenders, folder) as processes:
        ask_each(processes, "add", list(islice(cycle(said[:-SHORT_TURNS]), BEHIND)))
        mock.instant = True
        turns = [ask_each(processes, "send", text) for text in said[-SHORT_TURNS:]]
        mock.instant = False
        resident = {process.name: process.resident_bytes() for process in processes}
    assert all(answer.value == DEFAULT_TEXT for turn in turns for answer in turn.values())
    return {
        process.name: {
            "cpu_ms": [round(turn[process.name].cpu_ms, 2) for turn in turns],
            "wall_ms": [round(turn[process.name].wall_ms, 2) for turn in turns],
            "resident_bytes": resident[process.name],
            "stored_bytes": process.stored_bytes(),
        }
        for process in processes
    }


def starts(mock: MockProvider, contenders: list[Contender], folder: Path) -> Figures:
    """From a new process to its request's arrival. The first round only warms the caches."""
    with running(contenders, folder) as processes:
        ask_each(processes, "add", [sentence()])  # Or there would be nothing to search.
    arrivals: list[float] = []
    mock.respond = lambda request: arrivals.append(time.perf_counter())
    seconds: dict[str, list[float]] = {contender.name: [] for contender in contenders}
    for contender in contenders * (1 + STARTS):
        began = time.perf_counter()
        with running([contender], folder) as [process]:
            process.ask("send", sentence())
        seconds[contender.name].append(round(arrivals[-1] - began, 3))
    return {name: {"seconds": times[1:]} for name, times in seconds.items()}


def long_chat(mock: MockProvider, contenders: list[Contender], folder: Path) -> Figures:
    """Turns of about 150 tokens, with memory edits and summaries. Nothing here is timed."""
    exchanges, summary = [(sentence(40), sentence(40)) for _ in range(LONG_TURNS)], sentence(300)
    mock.respond = lambda request: None if request.tools else summary
    return {c.name: _long_chat(mock, c, folder, exchanges) for c in contenders}


def _long_chat(
    mock: MockProvider, contender: Contender, folder: Path, exchanges: list[tuple[str, str]]
) -> dict[str, int]:
    traffic, summaries = Traffic(), 0
    with running([contender], folder) as [process]:
        for turn, (message, reply) in enumerate(exchanges, 1):
            mock.requests.clear()
            if turn % EDIT_EVERY == 0:
                mock.script(call("core_memory_append", label="human", content=f"Fact {turn}"))
            mock.script(reply)
            assert process.ask("send", message).value == reply
            for request in mock.requests:
                traffic.add(request.body)
                summaries += not request.tools
    assert f"Fact {EDIT_EVERY}\n" in request.system, f"{contender.name} lost a memory edit"
    return {
        "turns": len(exchanges),
        "tokens": traffic.sent,
        "repeated_tokens": traffic.repeated,
        "summaries": summaries,
        "stored_bytes": process.stored_bytes(),
    }

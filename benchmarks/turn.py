"""What a turn costs, against an instant mock in another process.

    uv run python -m benchmarks.turn [cpu prompt storage prefix age] [--locomo FOLDER]

CPU is the whole process's, every thread counted. The mock is scripted, so these figures measure
the runtime and say nothing of any model.
"""

import argparse
import json
import random
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, update_wrapper
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import openai

from benchmarks.evidence.chats import Turn
from benchmarks.evidence.locomo import read_folder
from pagefault import Agent, Runtime
from pagefault.runtime.calls.tokens import TokenCounter
from pagefault.testing import ScriptedModel
from tests.support.mock_provider import MockProvider, call, mock_process

VOCABULARY = """garden train letter sister coffee meeting budget winter doctor kitchen project
weekend museum ticket neighbour recipe bicycle invoice holiday concert window market lesson river"""
WORDS = VOCABULARY.split()
BEHIND, IN_WINDOW, WARM_UP, TIMED, ROUND = 3_000, 100, 5, 60, 5
SENT = 1_000
dice = random.Random(0)


def sentence(words: int = 5) -> str:
    return f"I thought about the {' '.join(dice.choices(WORDS, k=words))} today."


@contextmanager
def fresh_agent(url: str, **settings: Any) -> Iterator[tuple[Runtime, Agent]]:
    with tempfile.TemporaryDirectory() as home, Runtime(home) as rt:
        settings = {"auto_recall": False} | settings
        yield rt, rt.create_agent("ada", model="compatible/m", base_url=url, **settings)


def chat(agent: Agent, turns: int) -> None:
    for _ in range(turns):
        agent.send(sentence())


def cpu_seconds(
    work: Callable[[], object], times: int = 1, clock: Callable[[], float] = time.process_time
) -> float:
    began = clock()
    for _ in range(times):
        work()
    return clock() - began


def bare_call(client: openai.OpenAI, agent: Agent) -> Callable[[], str]:
    """The agent's latest request, as a program with no runtime would send it. The SDK walks
    through typed arguments at some cost, which `extra_body` avoids, as Pagefault does."""
    sent = agent.turns.context(agent.turns.list(last=1)[0].id)
    messages = [{"role": "system", "content": sent.system}]
    messages += [{"role": message.role, "content": message.text} for message in sent.messages]
    tools = [{"type": "function", "function": vars(tool)} for tool in sent.tools]
    body = {"messages": messages, "tools": tools}

    def send() -> str:
        chunks = client.chat.completions.create(
            model="m", stream=True, messages=[], extra_body=body
        )
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)

    return send


def build_store(home: Path, past: list[Turn], in_window: list[Turn]) -> None:
    """A default agent with an indexed history. One that is too short is repeated."""
    with MockProvider() as mock, Runtime(home) as rt:
        agent = rt.create_agent("ada", model="compatible/m", base_url=mock.url)
        agent.recall.add(
            {"role": "user", "name": turn.speaker, "content": turn.text, "created_at": turn.said_at}
            for turn in islice(cycle(past), BEHIND)
        )
        rt.reindex()
        for message, reply in zip(in_window[::2], in_window[1::2], strict=True):
            mock.script(reply.text)
            agent.send(message.text)
        rt.reindex()


@contextmanager
def seasoned_agent(
    url: str, locomo: Path, kept: Path | None
) -> Iterator[tuple[Runtime, Agent, list[str]]]:
    """The main case, warmed up, with the messages to time, which it has not seen."""
    said = [turn for conversation in read_folder(locomo) for turn in conversation.turns]
    new = WARM_UP + TIMED
    if len(said) <= IN_WINDOW + new:
        raise SystemExit(f"{locomo} must hold more than {IN_WINDOW + new} messages.")
    texts = [turn.text for turn in said[-new:]]
    with tempfile.TemporaryDirectory() as scratch:
        built = kept or Path(scratch, "built")
        if not (built / "pagefault.db").exists():
            build_store(built, said[: -new - IN_WINDOW], said[-new - IN_WINDOW : -new])
        with Runtime(shutil.copytree(built, Path(scratch, "home"))) as rt:
            agent = rt.agent("ada")
            agent.update(base_url=url)
            for text in texts[:WARM_UP]:
                agent.send(text)
            rt.reindex()
            yield rt, agent, texts[WARM_UP:]


def cpu(url: str, locomo: Path, kept: Path | None) -> str:
    """A default agent's turn and its indexing, over a bare streamed SDK call with ready JSON"""
    client = openai.OpenAI(base_url=url, api_key="none")
    with seasoned_agent(url, locomo, kept) as (rt, agent, texts):
        bare_call(client, agent)()
        began, aside, bare = time.process_time(), 0.0, 0.0
        for first in range(0, TIMED, ROUND):
            for text in texts[first : first + ROUND]:
                agent.send(text)
            # All that other threads do meanwhile is ours.
            paused = time.thread_time()
            bare += cpu_seconds(bare_call(client, agent), ROUND, time.thread_time)
            aside += time.thread_time() - paused
        rt.reindex()
        ours = time.process_time() - began - aside
    return f"{ours / TIMED * 1e3:.1f} ms over {bare / TIMED * 1e3:.2f} ms = {ours / bare:.1f}"


def prompt(url: str) -> str:
    """A new agent's system text and tool schemas, as compact JSON"""
    with MockProvider() as mock, fresh_agent(mock.url) as (_, agent):
        agent.send("Hello")
    body, counter = mock.requests[0].body, TokenCounter()
    fixed = json.dumps([body["messages"][0], body["tools"]], separators=(",", ":"))
    return f"{counter.count(fixed):,} tokens ({'o200k_base' if counter.exact else 'estimated'})"


def storage(url: str) -> str:
    """Bytes stored for a short turn, vectors aside"""
    with fresh_agent(url) as (rt, _):
        rt.close()
        empty = _bytes_in(rt.home)
        with Runtime(rt.home) as again:
            chat(again.agent("ada"), 900)
        return f"{(_bytes_in(rt.home) - empty) / 900:,.0f}"


def prefix(url: str, locomo: Path) -> str:
    """Input that repeats a prefix: defaults, 1,000 real messages and replies, an edit in ten"""
    said = (turn.text for conversation in read_folder(locomo) for turn in conversation.turns)
    texts = list(islice(said, 2 * SENT))
    if len(texts) < 2 * SENT:
        raise SystemExit(f"{locomo} must hold at least {2 * SENT:,} messages.")
    with MockProvider() as mock, fresh_agent(mock.url, auto_recall=True) as (_, agent):
        mock.respond = lambda request: None if request.tools else _longest_summary(request.system)
        for turn, (message, reply) in enumerate(zip(texts[::2], texts[1::2], strict=True)):
            if turn % 10 == 0:
                mock.script(call("core_memory_append", label="human", content=f"Fact {turn}"))
            mock.script(reply)
            agent.send(message)
    sent = sum(request.tokens for request in mock.requests)
    cached = sum(request.cached_tokens for request in mock.requests)
    summaries = [request.tokens for request in mock.requests if not request.tools]
    recalled = sum("<recalled" in request.last.text for request in mock.requests)
    return (
        f"{cached / sent:.1%} of {sent:,} tokens in {len(mock.requests):,} requests. "
        f"{len(summaries)} were the summarizer's, with {sum(summaries) / sent:.1%} of the tokens, "
        f"and {recalled} added recalled text"
    )


def _longest_summary(instructions: str) -> str:
    [words] = re.findall(r"at most (\d+) words", instructions)
    return sentence(int(words))


def age(url: str) -> str:
    """CPU for turn 100,000 over turn 1,000, in a window of 4,096 tokens"""
    with (
        fresh_agent(url, context_tokens=4096) as (_, young),
        fresh_agent(url, context_tokens=4096) as (_, old),
    ):
        for agent, turns in ((young, 1_000), (old, 100_000)):
            # The turns that are not timed store the same rows without HTTP.
            agent.update(model=(model := ScriptedModel(default="OK.")))
            for _ in range(turns // 100):
                chat(agent, 100)
                model.requests.clear()
            agent.update(model="compatible/m", base_url=url)
            chat(agent, 1)
        pairs = [[cpu_seconds(lambda a=a: chat(a, 50)) for a in (old, young)] for _ in range(10)]
    return f"{sum(pair[0] for pair in pairs) / sum(pair[1] for pair in pairs):.2f}"


def _bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.glob("pagefault.db*"))


def main() -> None:
    measures: dict[str, Any] = {f.__name__: f for f in (cpu, prompt, storage, prefix, age)}
    parser = argparse.ArgumentParser("python -m benchmarks.turn")
    parser.add_argument("measure", nargs="*", help=f"{', '.join(measures)}; by default all")
    parser.add_argument("--locomo", type=Path, help="LoCoMo's file or a folder, for cpu and prefix")
    parser.add_argument("--keep", type=Path, help="a folder for cpu's store, to build it only once")
    options = parser.parse_args()
    names = options.measure or list(measures)
    if unknown := [name for name in names if name not in measures]:
        parser.error(f"there is no measure {unknown[0]!r}. Choose from {', '.join(measures)}")
    if {"cpu", "prefix"} & {*names} and not options.locomo:
        parser.error("cpu and prefix need real messages. Name them with --locomo")
    measures["cpu"] = update_wrapper(partial(cpu, locomo=options.locomo, kept=options.keep), cpu)
    measures["prefix"] = update_wrapper(partial(prefix, locomo=options.locomo), prefix)
    with mock_process() as url:
        for name in names:
            print(f"{measures[name].__doc__}: {measures[name](url)}", flush=True)


if __name__ == "__main__":
    main()

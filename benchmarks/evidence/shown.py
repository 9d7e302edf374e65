"""What reaches the model: through the real loop, with a script in the model's place."""

import shutil
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.evidence.chats import Conversation, Question
from pagefault import Runtime
from pagefault.runtime.calls.tokens import TokenCounter
from pagefault.testing import FakeClock, ScriptedModel, call

IN_A_ROW = 120
"""A message counts as shown if so many of its characters are, or all of it."""
COUNTER = TokenCounter()


class Shown(NamedTuple):
    first: float
    first_tokens: int
    searched: float
    searched_tokens: int


def day_after(chat: Conversation) -> FakeClock:
    return FakeClock(max(turn.said_at for turn in chat.turns) + timedelta(days=1))


def ask(store: Path, embedder: Any, chat: Conversation, question: Question) -> Shown:
    """The question meets a fresh copy of the store, and the model then searches for it once."""
    copy = shutil.copytree(store, store.with_name("copy"))
    model = ScriptedModel(call("conversation_search", query=question.text), "OK.")
    with Runtime(copy, embedder=embedder, clock=day_after(chat)) as rt:
        agent = rt.agent("reader")
        agent.update(model=model)
        agent.send(question.text)
    shutil.rmtree(copy)
    figures = []
    for request in model.requests:
        prompt = "\n".join(message.text for message in request.messages)
        turns = (turn for turn in chat.turns if turn.id in question.evidence)
        figures.append(question.recall(turn.id for turn in turns if _is_in(turn.text, prompt)))
        figures.append(sum(map(COUNTER.message, request.messages)))
    return Shown(*figures)


def replay(home: Path, embedder: Any, chat: Conversation) -> list[int]:
    """The tokens recalled at each turn, when a user sends the chat's messages one by one. Each
    sitting is a new conversation, so that all earlier ones are out of view."""
    model, clock, recalled = ScriptedModel(default="OK."), FakeClock(), []
    with Runtime(home, embedder=embedder, clock=clock) as rt:
        agent = rt.create_agent("friend", model=model, timezone="UTC")
        for turn in chat.turns:
            clock.set(turn.said_at)
            agent.send(turn.text, conversation=f"{turn.said_at:%Y-%m-%d}")
            before, tag, _ = model.requests.pop().messages[-1].text.rpartition("</recalled>")
            recalled.append(COUNTER.count(before + tag))
    return recalled


def _is_in(text: str, prompt: str) -> bool:
    starts = range(max(len(text) - IN_A_ROW, 0) + 1)
    return any(text[start : start + IN_A_ROW] in prompt for start in starts)

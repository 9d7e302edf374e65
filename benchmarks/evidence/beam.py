"""Reads chats in BEAM's format: a folder for each, with its probing questions."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from benchmarks.evidence.chats import Conversation, Question, Turn

_WHOLE_CHAT = ("summarization", "event_ordering")
_PLAN_MARK = re.compile(r" ?->->[^\n]*\Z")


def read_folder(folder: Path) -> list[Conversation]:
    """`folder` holds the chats' folders, or is one. Every kind of question is kept."""
    files = sorted(folder.glob("**/chat.json"), key=lambda path: (len(str(path)), path))
    if not files:
        raise SystemExit(f"{folder} holds no chat.json. Name a folder of BEAM chats.")
    try:
        return [_conversation(file.parent) for file in files]
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise SystemExit(f"Cannot read {folder} in BEAM's format: {error!r}") from None


def with_evidence(chat: Conversation) -> Conversation:
    """Only the questions that a few messages answer."""
    asked = [q for q in chat.questions if q.evidence and q.kind not in _WHOLE_CHAT]
    return replace(chat, questions=asked)


def _conversation(folder: Path) -> Conversation:
    turns = list(_turns(json.loads((folder / "chat.json").read_bytes())))
    known = frozenset(turn.id for turn in turns)
    probing = json.loads((folder / "probing_questions" / "probing_questions.json").read_bytes())
    questions = [
        Question(
            each["question"],
            str(each.get("answer", "")),
            kind,
            known.intersection(_ids(each.get("source_chat_ids") or [])),
            tuple(each["rubric"]),
        )
        for kind, some in probing.items()
        for each in some
    ]
    return Conversation(f"beam-{folder.name}", turns, questions)


def _turns(batches: list[dict[str, Any]]) -> Iterator[Turn]:
    """A message is dated by the last anchor before it, and comes a minute after the last."""
    when = datetime(2024, 1, 1, tzinfo=UTC)
    for message in (m for batch in batches for exchange in batch["turns"] for m in exchange):
        if anchor := message.get("time_anchor"):
            when = datetime.strptime(anchor, "%B-%d-%Y").replace(hour=9, tzinfo=UTC)
        when += timedelta(minutes=1)
        text = _PLAN_MARK.sub("", message["content"])
        yield Turn(str(message["id"]), None, (text,), when, message["role"])


def _ids(named: Any) -> list[str]:
    if isinstance(named, dict | list):
        parts = named.values() if isinstance(named, dict) else named
        return [id for part in parts for id in _ids(part)]
    return [str(named)]

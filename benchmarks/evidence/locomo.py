"""Reads conversations in LoCoMo's format, and rewrites them the way people text."""

import json
import random
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchmarks.evidence.chats import Conversation, Question, Turn
from pagefault.memory_tiers.search.english import STOP_WORDS

ADVERSARIAL = 5
KINDS = {1: "several turns", 2: "time", 3: "inference", 4: "one turn"}
TYPOS = 0.06
_CLAUSE_END = re.compile(r",\s+|\s+[-–]\s+|\s+(?=(?:and|but|so|because) )")


def read_folder(folder: Path) -> list[Conversation]:
    """A file holds one conversation, or a list of them as the published locomo10.json does.
    `folder` may also be one such file."""
    found: list[Conversation] = []
    for path in [folder] if folder.is_file() else sorted(folder.glob("*.json")):
        try:
            found += _conversations(path)
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise SystemExit(f"Cannot read {path} in LoCoMo's format: {error!r}") from None
    if not any(conversation.questions for conversation in found):
        raise SystemExit(f"{folder} holds no question. Name a folder of LoCoMo conversations.")
    return found


def _conversations(path: Path) -> Iterator[Conversation]:
    data = json.loads(path.read_bytes())
    for number, sample in enumerate(data if isinstance(data, list) else [data]):
        turns = _turns(sample.get("conversation", sample))
        yield Conversation(f"{path.stem}-{number}", turns, _questions(sample, turns))


def _turns(conversation: dict[str, Any]) -> list[Turn]:
    sessions = [key for key in conversation if re.fullmatch(r"session_\d+", key)]
    turns = []
    for session in sorted(sessions, key=lambda key: int(key.removeprefix("session_"))):
        stamp = conversation[f"{session}_date_time"]
        said_at = datetime.strptime(stamp, "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for turn in conversation[session]:
            pieces = [*re.split(r"(?<=[.!?])\s+", turn["text"].strip()), turn.get("blip_caption")]
            turns.append(
                Turn(turn["dia_id"], turn["speaker"], tuple(filter(None, pieces)), said_at)
            )
    return turns


def _questions(sample: dict[str, Any], turns: list[Turn]) -> list[Question]:
    known = frozenset(turn.id for turn in turns)
    return [
        Question(qa["question"], str(qa.get("answer", "")), KINDS[qa["category"]], evidence)
        for qa in sample["qa"]
        if qa["category"] != ADVERSARIAL
        and (evidence := known.intersection(re.split(r"[;\s]+", " ".join(qa["evidence"]))))
    ]


def as_texting(conversation: Conversation) -> Conversation:
    """A message for each sentence, typos, and a handle in place of the first speaker's name.
    The evidence becomes the sentence that shares most words with the answer and the question."""
    chance = random.Random(0)
    first = conversation.turns[0].speaker
    names = _stems(" ".join({turn.speaker for turn in conversation.turns}))
    pieces = {turn.id: turn.pieces for turn in conversation.turns}

    def mistyped(match: re.Match[str]) -> str:
        word, i = match[0], chance.randrange(1, len(match[0]) - 1)
        slips = (word[i + 1], word[i + 1] + word[i], word[i] + word[i : i + 2])
        return word[:i] + chance.choice(slips) + word[i + 2 :] if chance.random() < TYPOS else word

    def sentence(question: Question, id: str) -> str:
        answer, asked = _stems(question.answer), _stems(question.text) - names
        fits = [(2 * len(_stems(p) & answer) + len(_stems(p) & asked), len(p)) for p in pieces[id]]
        return f"{id}.{fits.index(max(fits))}"

    turns = [
        Turn(
            f"{turn.id}.{number}",
            "xx_42" if turn.speaker == first else turn.speaker,
            (re.sub(r"[A-Za-z]{5,}", mistyped, piece).rstrip("."),),
            turn.said_at,
        )
        for turn in conversation.turns
        for number, piece in enumerate(turn.pieces)
    ]
    questions = [
        replace(q, evidence=frozenset(sentence(q, id) for id in q.evidence))
        for q in conversation.questions
    ]
    return Conversation(f"{conversation.name}-texting", turns, questions)


def as_bursts(conversation: Conversation) -> Conversation:
    """Like `as_texting`, with a message for each clause."""
    turns = [
        replace(turn, pieces=tuple(c for p in turn.pieces for c in _CLAUSE_END.split(p) if c))
        for turn in conversation.turns
    ]
    return as_texting(Conversation(f"{conversation.name}-bursts", turns, conversation.questions))


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"\w+", text.lower()) if word not in STOP_WORDS}

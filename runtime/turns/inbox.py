"""The inbox: each accepted message is a turn, which any process may run."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from os import PathLike
from typing import Any

from sqlalchemy import bindparam, func
from sqlmodel import col, select

from pagefault.foundation import lanes, limits
from pagefault.foundation.errors import (
    BusyError,
    ConflictError,
    LimitError,
    PagefaultError,
)
from pagefault.foundation.messages import Image, Message, Origin, Text
from pagefault.foundation.tables.work import (
    UNFINISHED,
    TurnRow,
    TurnStatus,
    WorkRow,
)
from pagefault.foundation.tables.working import ConversationRow
from pagefault.foundation.text import checked_name, checked_text, one_line, storable
from pagefault.memory_tiers.items.blobs import ImageSource, read_image
from pagefault.memory_tiers.items.erased import ERASED, fits
from pagefault.memory_tiers.items.fields import checked_metadata
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.recall.messages import message_of
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.output.formats import OutputFormat
from pagefault.runtime.turns.table import TURNS, TurnTable

# A worker leaves a turn to its sender for this long, who can then stream it.
_HEAD_START = timedelta(seconds=5)
_BY_KEY = select(TurnRow).filter_by(conversation_id=bindparam("conversation"), key=bindparam("key"))
_OF_CONVERSATION = select(TurnRow).filter_by(conversation_id=bindparam("conversation"))
_LATEST = _OF_CONVERSATION.order_by(col(TurnRow.id).desc()).limit(2 * limits.QUEUED_TURNS)
_QUEUED = select(func.count(col(TurnRow.id))).filter_by(
    conversation_id=bindparam("conversation"), status=TurnStatus.QUEUED
)
_DUE = select(func.count(col(WorkRow.target))).where(
    col(WorkRow.due_at) <= bindparam("now"), col(WorkRow.kind) + "" == TURNS
)
_WAITING = select(_QUEUED.scalar_subquery(), _DUE.scalar_subquery())
_DUE_OF_AGENT = _DUE.join(ConversationRow, col(ConversationRow.id) == WorkRow.target).where(
    col(ConversationRow.agent_id) == bindparam("agent")
)
_UNFINISHED = _OF_CONVERSATION.where(col(TurnRow.status).in_(UNFINISHED)).order_by(col(TurnRow.id))


@dataclass(frozen=True)
class Submission:
    """A message for an agent, and who sends it."""

    text: str
    conversation: str = MAIN
    images: Sequence[ImageSource] = ()
    """Only bytes, if they come from a remote caller: a path would let it read our files."""
    key: str | None = None
    """An idempotency key."""
    output: OutputFormat | None = None
    metadata: Mapping[str, Any] | None = None
    steer: bool = False
    """It joins the turn that is under way, if it can."""
    max_steps: int | None = None
    outside_source: str | None = None
    """Who sends it, if not the user."""
    resent_within: timedelta | None = None
    """Set if a client with no key says that it is retrying: how old its first try may be."""
    job: str | None = None
    """The name of the job whose run this is."""
    cause_id: int | None = None
    """For a message from another agent, the turn that began the exchange."""
    conversation_id: str | None = None
    """In place of the name: this very conversation, whatever it is called now, or none."""

    @property
    def origin(self) -> Origin:
        return "runtime" if self.job else "tool" if self.outside_source else "user"


class Inbox(TurnTable):
    """The table of turns, with the one way into it."""

    def accept(
        self,
        memory: AgentMemory,
        submission: Submission,
        tools: Iterable[str],
        *,
        followed: bool = False,
        limit_backlog: bool = False,
    ) -> TurnRow:
        """Commit a message as a queued turn, or return the turn that it already has.

        A process must have the `tools` to run the turn. One that is `followed` is left to its
        sender for a moment. With `limit_backlog`, a full queue raises `BusyError`."""
        text, images = _checked_message(submission)
        key = None if submission.key is None else checked_name("A message's key", submission.key)
        digests = [image.digest for image in images]
        output, details = submission.output, _checked_metadata(submission.metadata)
        with self._db.write_in(lanes.agent(memory.agent_id)):
            if submission.conversation_id is None:
                conversation_id = memory.conversations.open(submission.conversation)
            else:
                conversation_id = memory.conversations.with_id(submission.conversation_id).id
            for earlier in self._earlier_tries(conversation_id, key, submission.resent_within):
                if _repeats(message_of_turn(memory, earlier), text, digests):
                    check_same_request(earlier, submission)
                    return earlier
                if key:
                    raise key_reused(key)
            if limit_backlog:
                self._check_room(memory.agent_id, conversation_id)
            stored = [replace(i, digest=memory.blobs.put(i.data), data=b"") for i in images]
            turn = TurnRow(
                conversation_id=conversation_id,
                key=key,
                input=(Text(text), *stored),
                tools=list(tools),
                job=submission.job,
                origin=submission.origin,
                speaker=submission.outside_source,
                cause_id=submission.cause_id,
                max_steps=submission.max_steps,
                output=output.stored() if output else None,
                details=details,
                created_at=self._clock.now(),
            )
            if output:
                output.attach(turn)
            if submission.steer:
                self._aim(turn)
            self._db.insert(turn)
            due_at = turn.created_at + _HEAD_START if followed else None
            self._queue.schedule(TURNS, conversation_id, due_at)
        return turn

    def backlog(self) -> int:
        """How many conversations wait for a thread."""
        return self._db.first(_DUE, now=self._clock.now()) or 0

    def _aim(self, message: TurnRow) -> None:
        """A steering message is for the turn that has begun. If none has, it keeps its place, and
        is for the one before it."""
        if ahead := self._db.rows(_UNFINISHED, conversation=message.conversation_id):
            begun = next((turn.id for turn in ahead if turn.status != TurnStatus.QUEUED), None)
            message.steers_id = begun or ahead[-1].steers_id or ahead[-1].id
        for turn in ahead:
            if not turn.steered:
                self.change(turn, steered=True)

    def _earlier_tries(
        self, conversation_id: int, key: str | None, within: timedelta | None
    ) -> list[TurnRow]:
        """The turns that it may repeat: the one with its key, or for a retry the recent ones."""
        if key:
            return self._db.rows(_BY_KEY, conversation=conversation_id, key=key)
        if not within:
            return []
        now, latest = self._clock.now(), self._db.rows(_LATEST, conversation=conversation_id)
        return [turn for turn in latest if abs(now - turn.created_at) <= within]

    def _check_room(self, agent_id: int, conversation: int) -> None:
        now = self._clock.now()
        [(queued, backlog)] = self._db.rows(_WAITING, conversation=conversation, now=now)
        if queued >= limits.QUEUED_TURNS:
            raise BusyError(
                f"This conversation has {limits.QUEUED_TURNS} messages waiting, which is the "
                "limit. Send this one again when some have been answered."
            )
        if backlog >= limits.QUEUED_CONVERSATIONS:
            raise BusyError(
                f"{limits.QUEUED_CONVERSATIONS:,} conversations are waiting, which is the limit. "
                "Send this message again in a moment."
            )
        share = limits.QUEUED_CONVERSATIONS_OF_AGENT
        if (
            backlog >= share
            and (self._db.first(_DUE_OF_AGENT, agent=agent_id, now=now) or 0) >= share
        ):
            raise BusyError(
                f"This agent has {share:,} conversations waiting, which is the limit. "
                "Send this message again in a moment."
            )


def message_of_turn(memory: AgentMemory, turn: TurnRow) -> Message:
    """The one that the turn answers."""
    if turn.input_ref:
        return message_of(memory.find(turn.input_ref))
    return Message("user", turn.input or ())


def key_reused(key: str) -> ConflictError:
    return ConflictError(
        f"The key {one_line(key, 60)!r} was sent with another message. "
        "Give each message a key of its own."
    )


def check_same_request(earlier: TurnRow, again: Submission) -> None:
    """A message that is repeated must have the same metadata and output, or its sender would get
    a reply that was made for someone or something else."""
    schema = again.output and again.output.schema
    stored = earlier.details, (earlier.output or {}).get("schema")
    if stored != (_checked_metadata(again.metadata), schema) and ERASED not in str(stored):
        raise ConflictError(
            "That message was sent before with other metadata or another output. "
            "Repeat it as it was, or give it a key of its own."
        )
    if again.output:
        again.output.attach(earlier)


def _checked_metadata(metadata: Mapping[str, Any] | None) -> dict[str, Any] | None:
    if not isinstance(metadata, Mapping | None):
        raise PagefaultError(f"Metadata must be a dict, not {type(metadata).__name__}.")
    checked = checked_metadata(metadata)
    if checked and len(json.dumps(checked, ensure_ascii=False)) > limits.TURN_METADATA_CHARS:
        raise LimitError(
            f"A message's metadata may take {limits.TURN_METADATA_CHARS:,} characters as JSON. "
            "Send an id, and have the tool look up the rest."
        )
    return checked


def _checked_message(submission: Submission) -> tuple[str, list[Image]]:
    text, images = checked_text("The message", submission.text), submission.images
    if isinstance(images, str | bytes | PathLike):
        images = [images]
    if not text.strip() and not images:
        raise PagefaultError("The message is empty. Write something to send.")
    if len(images) > limits.IMAGES_IN_A_MESSAGE:
        raise LimitError(f"A message takes {limits.IMAGES_IN_A_MESSAGE} images. Send fewer.")
    return text, [read_image(image) for image in images]


def _repeats(earlier: Message, text: str, image_digests: list[str]) -> bool:
    text = storable(text)
    same = fits(earlier.text, text) if ERASED in earlier.text else text == earlier.text
    return same and image_digests == [image.digest for image in earlier.images]

"""The tree of an agent's exchanges, and where in it a resent history belongs.

Front ends seldom resend a history exactly. They keep only the last messages, drop old images,
let users delete messages, and trim or decorate replies. So a history is known by the user's words,
and replies only have to resemble ours. An exchange that was erased from has no hash, and is known
by its place and by what is left of its words.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import dropwhile, islice
from typing import Any, NamedTuple

from sqlalchemy import bindparam
from sqlmodel import col, select

from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.messages import Message
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.server import ExchangeRow
from pagefault.foundation.tables.work import TurnRow, TurnStatus
from pagefault.foundation.text import storable
from pagefault.memory_tiers.items.blobs import digest_of
from pagefault.memory_tiers.items.erased import ERASED, fits, is_erased_form_of
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.turns.inbox import Inbox, message_of_turn

_MOST_CANDIDATES = 200
_ANCESTORS = 100
_COMPARED = 20
# How well a resent reply matches the stored one.
_OTHER, _ALIKE, _SAME = range(3)

_MINE = select(ExchangeRow).filter_by(agent_id=bindparam("agent"))
_BY_ID = _MINE.filter_by(id=bindparam("id"))
_OF_TURN = _MINE.filter_by(turn_id=bindparam("turn"))
_CHILD = select(ExchangeRow.id).filter_by(parent_id=bindparam("parent")).limit(1)
_OF_KEY = _MINE.filter_by(key=bindparam("key"))
_ERASED_FROM = _MINE.filter_by(digest=ERASED).order_by(col(ExchangeRow.id).desc())
_WITH_WORDS = (
    _MINE.filter_by(digest=bindparam("digest"))
    .order_by(col(ExchangeRow.id).desc())
    .limit(_MOST_CANDIDATES)
)


@dataclass(frozen=True)
class Exchange:
    """As a client tells it. Either side may be empty."""

    text: str = ""
    images: tuple[bytes, ...] = ()
    reply: str = ""

    @cached_property
    def digest(self) -> str:
        return digest_of(_plain(self.text).encode())


class Aligned(NamedTuple):
    row: ExchangeRow
    resent: Exchange
    skipped: Sequence[ExchangeRow]
    """Those straight after it that the history leaves out."""


class ExchangeTree:
    """Lives for one request, and caches what it reads."""

    def __init__(self, memory: AgentMemory, inbox: Inbox) -> None:
        self._memory = memory
        self._db = memory.db
        self._clock = memory.clock
        self._inbox = inbox
        self._agent = memory.agent_id
        self._replies: dict[int, tuple[str, bool]] = {}
        self._get = cache(lambda id: self._db.first(_BY_ID, agent=self._agent, id=id))
        self._words_left = cache(lambda id: self._words_of(self._get(id)))
        self.with_words = cache(
            lambda digest: self._db.rows(_WITH_WORDS, agent=self._agent, digest=digest)
        )
        """The exchanges that began with these words, newest first."""

    def of_turn(self, turn_id: str) -> ExchangeRow:
        with suppress(NotFoundError):
            turn = self._inbox.find(self._agent, turn_id)
            if row := self._db.first(_OF_TURN, agent=self._agent, turn=turn.id):
                return row
        raise NotFoundError("This agent gave no response with that id. Check previous_response_id.")

    def place(self, history: Sequence[Exchange]) -> tuple[ExchangeRow | None, Sequence[Exchange]]:
        """The last exchange of the history that is known, and those that follow it."""
        for end in range(len(history), 0, -1):
            if known := self._best(history[max(end - _COMPARED, 0) : end]):
                return self._past_erased(known, history[end:])
        return self._past_erased(None, history)

    def aligned(self, last: ExchangeRow, history: Sequence[Exchange]) -> Iterator[Aligned]:
        """Newest first, for as long as the history is known. It ends with the exchange `last`."""
        lineage = self.lineage(last)
        for resent in reversed(history):
            skipped = []
            for row in lineage:
                if row.digest == resent.digest:
                    break
                skipped.append(row)
            else:
                return
            yield Aligned(row, resent, skipped)

    def since_edit(self, last: ExchangeRow, history: Sequence[Exchange]) -> list[Aligned]:
        """Oldest first, from the first reply that the user has rewritten."""
        recent = list(self.aligned(last, history[-_COMPARED:]))
        return list(dropwhile(lambda each: not self.is_edited(each), reversed(recent)))

    def is_edited(self, each: Aligned) -> bool:
        return bool(reply := _plain(each.resent.reply)) and not self._likeness(each.row, reply)

    def parent(self, row: ExchangeRow) -> ExchangeRow | None:
        return self._get(row.parent_id)

    def with_key(self, key: str) -> ExchangeRow | None:
        return self._db.first(_OF_KEY, agent=self._agent, key=key)

    def is_same(self, row: ExchangeRow, exchange: Exchange) -> bool:
        """In its words and its images, as far as an erasure has left them."""
        if not self.may_match(row, exchange):
            return False
        if row.digest == ERASED or not (turn := self.turn(row)):
            return True
        images = message_of_turn(self._memory, turn).images
        return [image.digest for image in images] == [*map(digest_of, exchange.images)]

    def with_words_once(self, exchange: Exchange) -> Iterator[ExchangeRow]:
        """The exchanges that have these words, or what an erasure has left of them."""
        yield from self.with_words(exchange.digest)
        for row in self.with_words(ERASED):
            if is_erased_form_of(self._words_left(row.id), _plain(exchange.text)):
                yield row

    def may_match(self, row: ExchangeRow, exchange: Exchange) -> bool:
        if row.digest != ERASED:
            return row.digest == exchange.digest
        return fits(self._words_left(row.id), storable(exchange.text))

    def lineage(self, row: ExchangeRow | None) -> Iterator[ExchangeRow]:
        """The exchange and those before it, newest first."""
        for _ in range(_ANCESTORS):
            if not row:
                return
            yield row
            row = self._get(row.parent_id)

    def is_last(self, row: ExchangeRow) -> bool:
        return not self._db.first(_CHILD, parent=row.id)

    def turn(self, row: ExchangeRow) -> TurnRow | None:
        return self._inbox.get(row.turn_id) if row.turn_id else None

    def question(self, row: ExchangeRow) -> ItemRow | None:
        return self._stored((self.turn(row) or row).input_ref)

    def answer(self, row: ExchangeRow) -> ItemRow | None:
        return self._stored((self.turn(row) or row).reply_ref)

    def add(self, exchange: Exchange, parent: ExchangeRow | None, **columns: Any) -> ExchangeRow:
        row = ExchangeRow(
            agent_id=self._agent,
            parent_id=parent.id if parent else None,
            digest=ERASED if ERASED in exchange.text else exchange.digest,
            created_at=self._clock.now(),
            **columns,
        )
        self._db.insert(row)
        return row

    def _past_erased(
        self, known: ExchangeRow | None, rest: Sequence[Exchange]
    ) -> tuple[ExchangeRow | None, Sequence[Exchange]]:
        """Go on from the last known exchange, for as long as erased ones follow it."""
        erased = self._db.rows(_ERASED_FROM, agent=self._agent) if rest else []
        children = defaultdict(list)
        for row in erased:
            children[row.parent_id].append(row)
        found = known, rest
        # A history that is cut short may begin anywhere. Each row comes with whether anything but
        # its being erased speaks for it.
        ways = [(row, bool(known)) for row in (children[known.id] if known else erased)]
        for end, resent in enumerate(rest, 1):
            reply = _plain(resent.reply)
            ways = [
                (row, is_sure or not row.parent_id or self._words_left(row.id) != ERASED)
                for row, is_sure in ways
                if (not resent.text or self.may_match(row, resent)) and self._likeness(row, reply)
            ]
            if likely := [row for row, is_sure in ways if is_sure or self.is_last(row)]:
                ranks = {row.id: (self._likeness(row, reply), self.is_last(row)) for row in likely}
                found = max(likely, key=lambda row: ranks[row.id]), rest[end:]
            if not (ways := [(child, sure) for row, sure in ways for child in children[row.id]]):
                break
        return found

    def _words_of(self, row: ExchangeRow | None) -> str:
        if row and (turn := self.turn(row)) and turn.input:
            return Message("user", turn.input).text
        return asked.text if row and (asked := self.question(row)) else ERASED

    def _best(self, history: Sequence[Exchange]) -> ExchangeRow | None:
        """Two chats may read alike. One that is still open at this point is preferred."""
        resent = history[::-1]
        # A history that was cut short may begin with a reply whose question it has lost.
        asked = resent[:-1] if len(resent) > 1 and not history[0].text else resent
        ranked, reply = [], _plain(history[-1].reply)
        for row in self.with_words(resent[0].digest):
            if not (likeness := self._likeness(row, reply)):
                continue
            before = self.lineage(row)
            if all(any(self.may_match(each, exchange) for each in before) for exchange in asked):
                line = list(islice(self.lineage(row), _COMPARED))
                exact = len(line) == len(resent) and all(map(self.may_match, line, resent))
                unedited = not self.since_edit(row, history)
                ranked.append((rank := (likeness, exact, unedited, self.is_last(row)), row))
                if rank == (_SAME, True, True, True):
                    break
        return max(ranked, key=lambda each: each[0])[1] if ranked else None

    def _likeness(self, row: ExchangeRow, theirs: str) -> int:
        if row.id not in self._replies:
            stored, turn = self.answer(row), self.turn(row)
            ours = _plain(stored.text) if stored else ""
            self._replies[row.id] = (
                ours,
                ERASED in ours or bool(turn and turn.status != TurnStatus.DONE),
            )
        ours, unknowable = self._replies[row.id]
        if ours == theirs:
            return _SAME
        answered = row.turn_id or row.reply_ref
        return _ALIKE if answered and (unknowable or ours in theirs or theirs in ours) else _OTHER

    def _stored(self, ref: str | None) -> ItemRow | None:
        with suppress(NotFoundError):  # It was erased.
            return self._memory.find(ref) if ref else None
        return None


class PartlyErased:
    """Finds what erasures have left of the messages that a client sends again. It goes by their
    words alone, for a history whose place among the exchanges is not known."""

    def __init__(self, memory: AgentMemory) -> None:
        self._log = memory.log
        self._scope = memory.refs.recall

    def of_exchange(self, exchange: Exchange) -> tuple[str, str]:
        """Its text and its reply, each as it is stored if something has been erased from it."""
        text, reply = exchange.text, exchange.reply
        asked = (row.text for row in self._left_of("user", text) if self._was_answered(row, reply))
        answered = (row.text for row in self._left_of("assistant", reply))
        return next(asked, text), next(answered, reply)

    def of_instructions(self, field: str, text: str) -> ItemRow | None:
        return next((row for row in self._left_of("system", text) if row.source == field), None)

    def _left_of(self, role: str, text: str) -> Iterator[ItemRow]:
        return (row for row in self._all if row.role == role and is_erased_form_of(row.text, text))

    @cached_property
    def _all(self) -> list[ItemRow]:
        return self._log.partly_erased(self._scope)

    def _was_answered(self, asked: ItemRow, reply: str) -> bool:
        """In these words, or in words that are gone."""
        stored = self._log.reply_to(asked)
        return fits(stored, reply) or stored in reply


def _plain(text: str) -> str:
    return " ".join(storable(text).split())

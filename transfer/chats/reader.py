"""Puts old chats into recall memory, oldest first, leaving out what is there already."""

import math
import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple
from uuid import NAMESPACE_OID, uuid5

from pydantic import ValidationError

from pagefault.agents.assembler import Assembler
from pagefault.foundation import limits
from pagefault.foundation.database import Database
from pagefault.foundation.dates import moment
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import Skipped
from pagefault.foundation.progress import Progress
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import checked_text, one_line, storable
from pagefault.memory_tiers.items.erased import ERASED, fits, id_in_place_of_hash, is_erased_form_of
from pagefault.memory_tiers.items.log import ItemLog
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.recall.messages import message_row
from pagefault.transfer.chats import chatgpt, claude, transcript
from pagefault.transfer.chats.chat import Chat, ChatMessage
from pagefault.transfer.records import Record, first_fault
from pagefault.transfer.run import ImportRun

_BATCH = 500
_IN_MEMORY_BYTES = 4 * limits.MB


class _Placed(NamedTuple):
    conversation: str
    source: str
    message: ChatMessage


class _ErasedMessages:
    """Recognises the messages of a file that was imported before, once an erasure has replaced
    their ids. Each stored message stands for one in the file."""

    def __init__(self, stored: Iterable[ItemRow]) -> None:
        self.sources: set[str | None] = set()
        """The sources in which it has met a text that was erased."""
        self._matched: set[int] = set()
        self._by_time: defaultdict[datetime, list[ItemRow]] = defaultdict(list)
        self._by_text: defaultdict[str, list[ItemRow]] = defaultdict(list)
        self._edited: list[ItemRow] = []
        for row in stored:
            if ERASED in row.text:
                self._edited.append(row)
                self._by_time[row.said_at].append(row)
            else:
                self._by_text[row.text].append(row)

    def match(self, new: ItemRow, *, dated: bool) -> bool:
        """Whether it is stored already, whole or in part."""
        edited = self._by_time.get(new.said_at, []) if dated else self._edited
        for row in (*self._by_text.get(new.text, ()), *edited):
            if row.id in self._matched or row.role != new.role:
                continue
            same = row.said_at == new.said_at if dated else fits(row.source or "", new.source or "")
            if fits(row.text, new.text) if same else is_erased_form_of(row.text, new.text):
                self._matched.add(row.id)
                self.sources |= {new.source} if ERASED in row.text else set()
                return True
        return False


def recognises(record: Record) -> bool:
    return any(kind.recognises(record) for kind in (chatgpt, claude, transcript))


def read(
    db: Database, log: ItemLog, assembler: Assembler, run: ImportRun, records: Iterable[Record]
) -> list[AgentRow]:
    # The whole file is read first: a damaged one stores nothing, and chats can be put in order.
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
        places, total = [], 0
        for chat in _chats(records, run.report.skipped):
            places.append((chat.began.timestamp() if chat.began else math.inf, spool.tell()))
            pickle.dump(chat, spool)
            total += len(chat.messages)
        if not total:
            return []
        memory = assembler.memory(agent := run.destination())
        messages = _messages(spool, sorted(places))
        done, erased = 0, _ErasedMessages(log.with_replaced_ids(memory.refs.recall))
        while batch := list(islice(messages, _BATCH)):
            with db.write():
                added = _store(log, memory, agent.uuid, batch, erased)
            run.report.messages += added
            run.report.duplicates += len(batch) - added
            done += len(batch)
            log.progress(Progress("Importing messages", done, total))
    return [agent]


def _chats(records: Iterable[Record], skipped: list[Skipped]) -> Iterator[Chat]:
    lines = transcript.Transcript()
    for record in _once_dates_are_clear(records, lines):
        try:
            if chatgpt.recognises(record):
                chat = chatgpt.read(record)
            elif claude.recognises(record):
                chat = claude.read(record, skipped)
            else:
                chat = lines.read(record, skipped)
            for message in chat.messages:
                checked_text("A message", message.text)
        except ValidationError as error:
            skipped.append(record.skipped(f"It is not in a known form ({first_fault(error)})."))
        except PagefaultError as error:
            skipped.append(record.skipped(error))
        else:
            yield chat


def _once_dates_are_clear(
    records: Iterable[Record], lines: transcript.Transcript
) -> Iterator[Record]:
    """From the first unclear date on, records wait for the end: a later one may settle it."""
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
        held = 0
        for record in records:
            if lines.note_dates(record) or held:
                pickle.dump(record, spool)
                held += 1
            else:
                yield record
        spool.seek(0)
        yield from (pickle.load(spool) for _ in range(held))


def _messages(spool: IO[bytes], places: list[tuple[float, int]]) -> Iterator[_Placed]:
    for _, offset in places:
        spool.seek(offset)
        chat: Chat = pickle.load(spool)
        conversation, source = (one_line(storable(n)) for n in (chat.conversation, chat.source))
        yield from (_Placed(conversation, source, message) for message in chat.messages)


def _store(
    log: ItemLog, memory: AgentMemory, agent_id: str, batch: list[_Placed], erased: _ErasedMessages
) -> int:
    """A message's id comes from its agent and its key, so it can be stored only once."""
    rows: dict[str, tuple[str, ItemRow]] = {}
    dated = set()
    for conversation, source, message in batch:
        row = message_row(
            message.role,
            storable(message.text),
            uuid=str(uuid5(NAMESPACE_OID, storable(f"{agent_id} {message.key}"))),
            speaker=message.speaker,
            origin="import",
            source=source,
            said_at=moment(message.when, memory.zone) if message.when else log.clock.now(),
        )
        rows.setdefault(row.uuid, (conversation, row))
        if message.when:
            dated.add(row.uuid)
    for uuid in log.stored_uuids(rows):
        del rows[uuid]
    rows = {id: r for id, r in rows.items() if not erased.match(r[1], dated=id in dated)}
    conversation_id = cache(memory.conversations.open)
    for conversation, row in rows.values():
        row.conversation_id = conversation_id(conversation)
        if row.source in erased.sources:  # Its key may cover the text that was erased.
            row.uuid = id_in_place_of_hash()
    if rows:
        log.append(memory.refs.recall, [row for _, row in rows.values()])
    return len(rows)

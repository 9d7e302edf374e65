"""Puts old chats into recall memory, oldest first, leaving out what is there already."""

import math
import pickle
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple
from uuid import NAMESPACE_OID, uuid5

from pydantic import ValidationError
from sqlmodel import col, select

from pagefault.foundation import limits
from pagefault.foundation.dates import moment
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import Skipped
from pagefault.foundation.progress import Progress
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import checked_text, one_line, storable
from pagefault.memory_tiers.items.erased import id_in_place_of_hash
from pagefault.memory_tiers.memory import AgentMemory
from pagefault.memory_tiers.recall.messages import message_row
from pagefault.transfer.chats import chatgpt, claude, transcript
from pagefault.transfer.chats.remnants import Remnants
from pagefault.transfer.chats.said import Chat, Said
from pagefault.transfer.records import Record, first_fault
from pagefault.transfer.run import ImportRun

FORMATS = "ChatGPT and Claude exports, JSON Lines of role and content"

_BATCH = 500
_IN_MEMORY_BYTES = 4 * limits.MB


class _Placed(NamedTuple):
    conversation: str
    source: str
    said: Said


def recognises(record: Record) -> bool:
    return any(kind.recognises(record) for kind in (chatgpt, claude, transcript))


def load(records: Iterable[Record], run: ImportRun) -> None:
    # The whole file is read first: a damaged one stores nothing, and chats can be put in order.
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
        places, total = [], 0
        for chat in _chats(records, run.report.skipped):
            places.append((chat.began.timestamp() if chat.began else math.inf, spool.tell()))
            pickle.dump(chat, spool)
            total += len(chat.messages)
        if not total:
            return
        agent, memory = run.destination()
        messages = _messages(spool, sorted(places))
        done, remnants = 0, Remnants(memory)
        while batch := list(islice(messages, _BATCH)):
            added = _store(memory, agent.id, batch, remnants)
            run.report.messages += added
            run.report.duplicates += len(batch) - added
            done += len(batch)
            memory.log.progress(Progress("Importing messages", done, total))
    memory.index.embed_pending(memory.refs.recall)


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
            for said in chat.messages:
                checked_text("A message", said.text)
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
        yield from (_Placed(conversation, source, said) for said in chat.messages)


def _store(memory: AgentMemory, agent_id: str, batch: list[_Placed], remnants: Remnants) -> int:
    """A message's id comes from its agent and its key, so it can be stored only once."""
    rows: dict[str, tuple[str, ItemRow]] = {}
    dated = set()
    for conversation, source, said in batch:
        row = message_row(
            said.role,
            storable(said.text),
            uuid=str(uuid5(NAMESPACE_OID, storable(f"{agent_id} {said.key}"))),
            speaker=said.speaker,
            origin="import",
            source=source,
            said_at=moment(said.when, memory.zone) if said.when else memory.clock.now(),
        )
        rows.setdefault(row.uuid, (conversation, row))
        if said.when:
            dated.add(row.uuid)
    with memory.db.write() as session:
        for uuid in session.exec(select(ItemRow.uuid).where(col(ItemRow.uuid).in_(rows))):
            del rows[uuid]
        rows = {id: r for id, r in rows.items() if not remnants.claim(r[1], dated=id in dated)}
        conversation_id = cache(memory.conversations.open)
        for conversation, row in rows.values():
            row.conversation_id = conversation_id(conversation)
            if row.source in remnants.in_sources:  # Its key may cover the text that was erased.
                row.uuid = id_in_place_of_hash()
        if rows:
            memory.log.append(memory.refs.recall, [row for _, row in rows.values()])
    return len(rows)

"""Working memory: what one conversation has in view, and the log of how that changed."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal

from cachetools import LRUCache
from sqlalchemy import bindparam, update
from sqlmodel import Session, col, select

from pagefault.foundation import forks
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.messages import Message
from pagefault.foundation.tables.catalog import owned
from pagefault.foundation.tables.working import ConversationRow, RebuildRow, WindowEntryRow
from pagefault.memory_tiers.items.blobs import Blobs
from pagefault.memory_tiers.items.erased import ERASED

Kind = Literal[
    "summary",
    "task_note",
    "pin",
    "notice",
    "pressure",
    "recalled",
    "message",
    "page",
    "stub",
    "format",
]
"""A "page" is a tool result that opened its first `shows`; a "stub" is what was paged out. "format"
is a request for typed output, an answer that missed it, or the correction."""

_STATE = select(ConversationRow).filter_by(id=bindparam("id"))
_APPENDED = (
    select(WindowEntryRow)
    .where(
        WindowEntryRow.rebuild_id == bindparam("rebuild"),
        col(WindowEntryRow.id) > bindparam("after"),
    )
    .order_by(col(WindowEntryRow.id))
)


@dataclass(frozen=True, slots=True)
class Entry:
    """One piece of a prompt. It has an id once it is stored."""

    kind: Kind
    message: Message
    tokens: int
    ref: str | None = None
    shows: tuple[str, ...] = ()
    turn_id: int | None = None
    id: int | None = None
    outside_sources: tuple[str, ...] = ()
    quotes: tuple[str, ...] = ()
    """If it has no `ref`, the refs of all whose words it holds. Erasure follows them."""


@dataclass(frozen=True)
class Frame:
    """The part of a prompt that is frozen from one rebuild to the next."""

    setup: str = ""
    system: str = ""
    tools: str = "[]"
    tokens: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Window:
    frame: Frame = field(default_factory=Frame)
    entries: tuple[Entry, ...] = ()
    rebuild_id: int | None = None
    last_id: int = 0

    @cached_property
    def fixed_tokens(self) -> int:
        return sum(self.frame.tokens.values())

    @cached_property
    def entry_tokens(self) -> int:
        return sum([entry.tokens for entry in self.entries])

    @property
    def tokens(self) -> int:
        return self.fixed_tokens + self.entry_tokens

    def in_view(self) -> set[str]:
        shown = [entry for entry in self.entries if entry.kind != "stub"]
        return {e.ref for e in shown if e.ref} | {ref for e in shown for ref in e.shows}

    def of_turn(self, turn_id: int | None) -> list[Entry]:
        return [entry for entry in self.entries if turn_id and entry.turn_id == turn_id]

    def requests_of(self, turn_id: int | None) -> list[Entry]:
        """The message that a turn answers, and those that steered it."""
        return [e for e in self.of_turn(turn_id) if e.ref and e.message.role == "user"]


class WindowCache:
    """Recent windows by rebuild and by the agent's count of erasures. Between erasures entries are
    only appended, so a copy can never be wrong."""

    def __init__(self) -> None:
        self._windows: LRUCache[tuple[int, int], Window] = LRUCache(256)
        self._lock = forks.lock()

    def take(self, key: tuple[int, int]) -> Window | None:
        with self._lock:
            return self._windows.get(key)

    def keep(self, key: tuple[int, int], window: Window) -> None:
        with self._lock:
            self._windows[key] = window


@dataclass(eq=False)
class WorkingMemory:
    """One conversation's state and windows. `_erasures` is its agent's count of them."""

    _db: Database
    _clock: Clock
    _blobs: Blobs
    _cache: WindowCache
    conversation_id: int
    _erasures: int

    def state(self) -> ConversationRow:
        """The task note, the summary's ref, the pins, and what is about to leave."""
        if row := self._db.first(_STATE, id=self.conversation_id):
            return row
        raise NotFoundError("This conversation has been deleted. Start a new one.")

    def change(self, **fields: Any) -> None:
        with self._db.write() as session:
            session.exec(update(ConversationRow).filter_by(id=self.conversation_id).values(fields))

    def mark_leaving(self, refs: Iterable[str]) -> None:
        """These go out of view at the next rebuild, which this also brings about."""
        self.change(leaving=[*self.state().leaving, *refs])

    def window(self, rebuild_id: int | None) -> Window:
        """Call it outside any write, so that nothing uncommitted is cached."""
        if rebuild_id is None:
            return Window()
        key = rebuild_id, self._erasures
        if not (window := self._cache.take(key)):
            with self._db.read() as session:
                window = self._as_rebuilt(session, rebuild_id)
        if rows := self._db.rows(_APPENDED, rebuild=rebuild_id, after=window.last_id):
            entries = (*window.entries, *map(_entry, rows))
            window = replace(window, entries=entries, last_id=rows[-1].id)
        self._cache.keep(key, window)
        return window

    def append(self, rebuild_id: int | None, entries: Sequence[Entry]) -> None:
        with self._db.write():
            for entry in entries:
                self._db.insert(_row(rebuild_id, entry))

    def rebuild(self, frame: Frame, entries: Sequence[Entry]) -> None:
        """Start the prompt afresh. Entries that are stored already are reused, not copied."""
        with self._db.write() as session:
            rebuild = RebuildRow(
                conversation_id=self.conversation_id,
                setup=frame.setup,
                system_digest=self._blobs.put(frame.system.encode()),
                tools_digest=self._blobs.put(frame.tools.encode()),
                tokens=frame.tokens,
                entry_ids=[],
                created_at=self._clock.now(),
            )
            session.add(rebuild)
            session.flush()
            new = {n: _row(rebuild.id, entry) for n, entry in enumerate(entries) if not entry.id}
            session.add_all(new.values())
            session.flush()
            rebuild.entry_ids = [entry.id or new[n].id for n, entry in enumerate(entries)]
            self.change(rebuild_id=rebuild.id, prepared=None)

    def _as_rebuilt(self, session: Session, rebuild_id: int) -> Window:
        rebuild = session.get_one(RebuildRow, rebuild_id)
        kept = select(WindowEntryRow).where(col(WindowEntryRow.id).in_(rebuild.entry_ids))
        entries = {row.id: _entry(row) for row in session.exec(kept)}
        system, tools = map(self._blobs.get, (rebuild.system_digest, rebuild.tools_digest))
        return Window(
            Frame(rebuild.setup, system.decode(), tools.decode(), rebuild.tokens),
            tuple(entries[id] for id in rebuild.entry_ids),
            rebuild_id,
            max(rebuild.entry_ids, default=0),
        )


@dataclass(eq=False)
class PromptHistory:
    """Rewrites the stored prompts of all of an agent's conversations. They are otherwise only
    appended to, and only an erasure may change them."""

    _db: Database
    _blobs: Blobs
    _agent_id: int

    def rewrite_entry(self, id: int, **fields: Any) -> None:
        with self._db.write() as session:
            session.connection().execute(update(WindowEntryRow).filter_by(id=id).values(fields))

    def rewrite_system_texts(self, change: Callable[[str], str]) -> int:
        """Returns how many were changed. A text is stored under its hash, so the old one goes."""
        replaced: dict[str, str] = {}
        with self._db.write() as session:
            mine = select(RebuildRow).where(owned(RebuildRow, self._agent_id))
            for rebuild in session.exec(mine).all():
                if (digest := rebuild.system_digest) not in replaced:
                    old = self._blobs.get(digest).decode()
                    new = change(old)
                    replaced[digest] = digest if new == old else self._blobs.put(new.encode())
                rebuild.system_digest = replaced[digest]
            self._blobs.delete(replaced.keys() - replaced.values())
        return sum(old != new for old, new in replaced.items())

    def drop_frames(self, conversation_ids: Collection[int]) -> None:
        """Delete the system texts and schemas that only these conversations were sent. Once their
        rebuilds are gone, no erasure would find them."""
        digests = select(RebuildRow.system_digest, RebuildRow.tools_digest).distinct()
        digests = digests.where(owned(RebuildRow, self._agent_id))
        theirs = col(RebuildRow.conversation_id).in_(conversation_ids)
        with self._db.write() as session:
            going, staying = ({*chain(*session.exec(digests.where(c)))} for c in (theirs, ~theirs))
            self._blobs.delete(going - staying)

    def rebuild_all(self, is_gone: Callable[[str], bool]) -> None:
        """Have each conversation rebuild its prompt before its next model call, without the pins
        whose refs are gone."""
        with self._db.write() as session:
            mine = select(ConversationRow).filter_by(agent_id=self._agent_id)
            for state in session.exec(mine).all():
                state.prepared = None  # It may retell what is erased, in any words.
                state.pins = [pin for pin in state.pins if not is_gone(pin[0])]
                state.leaving = [*(ref for ref in state.leaving if not is_gone(ref)), ERASED]


def _entry(row: WindowEntryRow) -> Entry:
    kind: Any = row.kind
    message = Message(row.role, row.parts)
    shows, sources = tuple(row.shows), tuple(row.outside_sources or ())
    quotes = tuple(row.quotes or ())
    return Entry(kind, message, row.tokens, row.ref, shows, row.turn_id, row.id, sources, quotes)


def _row(rebuild_id: int | None, entry: Entry) -> WindowEntryRow:
    return WindowEntryRow(
        rebuild_id=rebuild_id or 0,
        kind=entry.kind,
        role=entry.message.role,
        parts=entry.message.parts,
        tokens=entry.tokens,
        ref=entry.ref,
        shows=list(entry.shows),
        quotes=list(entry.quotes) or None,
        turn_id=entry.turn_id,
        outside_sources=list(entry.outside_sources) or None,
    )

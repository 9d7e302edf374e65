"""Episodes: a few dated sentences for each sitting, which lists its messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlmodel import col, select

from pagefault.agents.consolidation.batches import Batch, sittings
from pagefault.agents.consolidation.notes import Notes
from pagefault.agents.consolidation.timing import PAUSE
from pagefault.foundation.tables.knowledge import RetentionRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.archival.knowledge import provenance, retention
from pagefault.memory_tiers.items.item import Item, Refs, id_range
from pagefault.memory_tiers.memory import AgentMemory

_IMPORTANCE = 2
_LONGEST = 200
"""In messages. A sitting that goes on becomes several."""
_CHARS = 600
_FULL = _CHARS // 2
"""A longer episode is not extended, since the model would have to cram or drop what it says."""


@dataclass(frozen=True)
class Episode:
    text: str
    messages: Sequence[ItemRow]
    continues: ItemRow | None
    """The episode of this sitting so far, which the new one replaces."""


def proposed(notes: Notes, batch: Batch, so_far: ItemRow | None, refs: Refs) -> list[Episode]:
    groups = [[said.row for said in sitting] for sitting in sittings(batch)]
    place_of = {refs.of(row): place for place, rows in enumerate(groups) for row in rows}
    texts: dict[int, str] = {}
    for place, episode in enumerate(notes.episodes):
        in_turn = place if len(notes.episodes) == len(groups) else None
        at = place_of.get(f"m{episode.first.lstrip('m')}", in_turn if len(groups) > 1 else 0)
        if at is not None and episode.text.strip():
            texts[at] = f"{texts.get(at, '')} {episode.text}"
    if not texts and notes.episode:
        texts, groups = {0: notes.episode}, [[said.row for said in batch]]
    return [
        Episode(one_line(text.strip(), _CHARS), groups[at], None if at else so_far)
        for at, text in sorted(texts.items())
    ]


def store(memory: AgentMemory, episode: Episode) -> Item | None:
    if not memory.learning.allows("episodes", episode.text):
        return None
    # The date stands in the text, to anchor any "yesterday" that follows it.
    first, last = (episode.messages[at].said_at.astimezone(memory.zone).date() for at in (0, -1))
    days = first if last - first <= timedelta(1) else f"{first} to {last}"
    sources = [*filter(None, [episode.continues]), *episode.messages]
    row = provenance.derived("episode", f"{days}: {episode.text}", sources, memory.refs)
    with memory.db.write() as session:
        if earlier := episode.continues:
            row.derived_from = [
                *(earlier.derived_from or ()),
                *map(memory.refs.of, episode.messages),
            ]
            memory.log.remove(session, [session.get_one(ItemRow, earlier.id)])
        retention.store(memory.log, memory.refs.archive, row, _IMPORTANCE)
    return memory.refs.item(row)


def latest(memory: AgentMemory) -> ItemRow | None:
    id = col(RetentionRow.id)
    mine = select(ItemRow).join(RetentionRow).where(id.between(*id_range(memory.refs.archive)))
    with memory.db.read() as session:
        return session.exec(
            mine.where(ItemRow.kind == "episode").order_by(id.desc()).limit(1)
        ).first()


def so_far(memory: AgentMemory, first: ItemRow) -> ItemRow | None:
    """The episode of the sitting that this message goes on with."""
    episode = latest(memory) if "episodes" in memory.learning.learn else None
    if not episode or len(episode.derived_from or ()) >= _LONGEST or len(episode.text) > _FULL:
        return None
    return episode if timedelta() <= first.said_at - episode.said_at < PAUSE else None

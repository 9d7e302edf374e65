"""Facts that were drawn from documents last as long as a passage that states them."""

from collections.abc import Sequence

from sqlmodel import col, select

from pagefault.foundation.tables.knowledge import FactRow
from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.archival.knowledge.supersession import remove_facts
from pagefault.memory_tiers.items.item import (
    Refs,
    id_range,
    is_from_document,
    joint_outside_sources,
    scope_of,
)
from pagefault.memory_tiers.items.log import ItemLog


def release_passages(log: ItemLog, going: Sequence[ItemRow]) -> None:
    """For items that are about to be removed. A fact that other passages state too cites those."""
    ids = {row.id for row in going}
    for scope in {scope_of(row.id) for row in going if row.kind == "chunk"}:
        refs = Refs(recall=0, archive=scope)
        imported = select(ItemRow.id, ItemRow.derived_from).join(FactRow)
        imported = imported.where(
            col(FactRow.id).between(*id_range(scope)), ItemRow.origin == "import"
        )
        with log.db.write() as session:
            cited = {
                id: {source for ref in sources or () if (source := refs.id_of(ref))}
                for id, sources in session.exec(imported)
                if id not in ids
            }
            unstated = []
            for id in (id for id, sources in cited.items() if sources & ids):
                if not is_from_document(fact := session.get_one(ItemRow, id)):
                    continue
                if left := log.get_many(cited[id] - ids):
                    fact.source, fact.derived_from = left[0].source, [refs.of(row) for row in left]
                    fact.outside_sources = joint_outside_sources(left)
                else:
                    unstated.append(fact)
            remove_facts(session, unstated, log.clock.now())
            log.remove(session, unstated)

"""Puts a hosted embedder's calls under the same caps as a chat model's."""

from collections.abc import Sequence

from sqlmodel import func, select

from pagefault.foundation.database import Database
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.memory import AgentArchiveRow
from pagefault.memory_tiers.search.embedders import RemoteEmbedder
from pagefault.runtime.model import Usage
from pagefault.runtime.spending.ledger import Charge
from pagefault.runtime.spending.meter import Meter


def embed_metered(
    db: Database, meter: Meter, embedder: RemoteEmbedder, scope: int, texts: Sequence[str]
) -> Sequence[Sequence[float]]:
    """A shared archive is charged to the first agent that has it, or else to the store alone."""
    owners = select(AgentRow.id).where(
        (AgentRow.recall_id == scope) | (AgentRow.archive_id == scope)
    )
    first_sharer = select(func.min(AgentArchiveRow.agent_id)).filter_by(scope_id=scope)
    with db.read() as session:
        agent_id = session.exec(owners).first() or session.scalar(first_sharer)
    most = Usage(sum(len(text.encode()) // 2 + 2 for text in texts))
    with meter.call(Charge(agent_id, "embedding"), embedder.name, most, lambda: most) as call:
        vectors, tokens = embedder.metered(texts)
        call.usage = Usage(tokens) if tokens or not call.capped else most
    return vectors

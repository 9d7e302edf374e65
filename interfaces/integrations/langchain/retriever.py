"""An agent's search, as a LangChain retriever."""

from itertools import chain, zip_longest
from typing import Any, Literal

from langchain_core.callbacks import CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from pydantic import Field

from pagefault.agents.agent import Agent
from pagefault.memory_tiers.items import Hit


class PagefaultRetriever(BaseRetriever):
    """Finds notes, facts and documents in archival memory, and past messages in recall memory."""

    agent: Agent
    k: int = 4
    tiers: tuple[Literal["archival", "recall"], ...] = ("archival", "recall")
    search_kwargs: dict[str, Any] = Field(default_factory=dict)
    """For each tier's `search`, such as `tags` or `after`."""

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun
    ) -> list[Document]:
        options = {"limit": self.k} | self.search_kwargs
        found = [getattr(self.agent, tier).search(query, **options) for tier in self.tiers]
        # Scores of different searches cannot be compared, so the tiers take turns.
        return [_document(hit) for hit in chain(*zip_longest(*found)) if hit][: self.k]


def _document(hit: Hit) -> Document:
    about = {name: getattr(hit, name) for name in ("ref", "kind", "role", "source", "score")}
    about |= {"tags": list(hit.tags), "created_at": hit.created_at.isoformat()}
    return Document(hit.text, id=hit.id, metadata=hit.metadata | about)

"""An agent's search, as a LangChain retriever."""

from inspect import signature
from itertools import chain, zip_longest
from typing import Any, Literal

from langchain_core.callbacks import CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from pydantic import Field

from pagefault.agents.agent import Agent
from pagefault.foundation.errors import PagefaultError
from pagefault.memory_tiers.items.item import Hit


class PagefaultRetriever(BaseRetriever):
    """Finds notes, facts and documents in archival memory, and past messages in recall memory."""

    agent: Agent
    k: int = 4
    tiers: tuple[Literal["archival", "recall"], ...] = ("archival", "recall")
    search_kwargs: dict[str, Any] = Field(default_factory=dict)
    """For each tier's `search`, such as `tags` or `after`. A tier that lacks one is left out."""

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun
    ) -> list[Document]:
        options = dict(self.search_kwargs)
        k = options.pop("k", self.k)  # Where LangChain's own retrievers take it.
        searches = [getattr(self.agent, tier).search for tier in self.tiers]
        able = [each for each in searches if options.keys() <= signature(each).parameters.keys()]
        if not able:
            raise PagefaultError(
                f"No search of {' or '.join(self.tiers)} memory takes {', '.join(options)}. "
                "Use filters such as tags, metadata, after and before."
            )
        found = [search(query, **({"limit": k} | options)) for search in able]
        # Scores of different searches cannot be compared, so the tiers take turns.
        return [_document(hit) for hit in chain(*zip_longest(*found)) if hit][:k]


def _document(hit: Hit) -> Document:
    about = {name: getattr(hit, name) for name in ("ref", "kind", "role", "source", "score")}
    about |= {"tags": list(hit.tags), "created_at": hit.created_at.isoformat()}
    return Document(hit.text, id=hit.id, metadata=hit.metadata | about)

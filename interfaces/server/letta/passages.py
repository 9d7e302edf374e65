"""Passages, which is what Letta calls the items of archival memory."""

from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from pagefault.agents.agent import Agent
from pagefault.foundation import limits
from pagefault.memory_tiers.items.item import Hit, Item
from pagefault.server.letta.fields import Fields, Id, Paging, contains
from pagefault.server.routing import TheAgent, TheBookmarks

router = APIRouter(prefix="/agents/{agent_id}/archival-memory")

_MOST_TAGS = 50


class Passage(BaseModel):
    id: str
    text: str
    tags: list[str]
    metadata: dict[str, Any]
    created_at: datetime
    ref: str
    kind: str
    embedding: None = None
    embedding_config: None = None


class Result(BaseModel):
    id: str
    content: str
    tags: list[str]
    timestamp: datetime


class Results(BaseModel):
    count: int
    results: list[Result]


class NewPassage(Fields):
    text: str
    tags: list[str] | None = None
    created_at: str | None = None


class PassageQuery(Paging):
    search: str | None = None
    ascending: bool = True


class PassageSearch(Fields):
    query: str
    top_k: int = Field(10, ge=1, le=limits.PAGE_ITEMS)
    tags: list[str] = Field([], max_length=_MOST_TAGS)
    tag_match_mode: Literal["any", "all"] = "any"
    start_datetime: str | None = None
    end_datetime: str | None = None

    def hits_in(self, agent: Agent) -> list[Hit]:
        """`archival.search` wants every tag, so where one is enough, each gets its own search."""
        search = partial(
            agent.archival.search,
            limit=self.top_k,
            after=self.start_datetime,
            before=self.end_datetime,
        )
        if self.tag_match_mode == "all" or len(self.tags) < 2:
            return search(self.query, tags=self.tags)
        found = [hit for tag in self.tags for hit in search(self.query, tags=[tag])]
        found.sort(key=lambda hit: -hit.score)
        return list({hit.id: hit for hit in found}.values())[: self.top_k]


@router.post("")
def create_passage(agent: TheAgent, body: NewPassage) -> list[Passage]:
    return [_passage(agent.archival.insert(body.text, body.tags, created_at=body.created_at))]


@router.get("")
def list_passages(
    bookmarks: TheBookmarks, agent: TheAgent, query: Annotated[PassageQuery, Query()]
) -> list[Passage]:
    memory, cursor = agent.memory(), query.cursor(bookmarks, "asc" if query.ascending else "desc")
    rows = memory.log.page(
        memory.archives.readable(), cursor, lambda r: contains(r.text, query.search)
    )
    return [_passage(memory.refs.item(row)) for row in rows]


@router.get("/search")
def search_passages(agent: TheAgent, search: Annotated[PassageSearch, Query()]) -> Results:
    results = [
        Result(id=f"passage-{h.id}", content=h.text, tags=list(h.tags), timestamp=h.created_at)
        for h in search.hits_in(agent)
    ]
    return Results(count=len(results), results=results)


@router.delete("/{memory_id}")
def delete_passage(agent: TheAgent, memory_id: Id) -> dict[str, str]:
    agent.archival.delete(memory_id)
    return {"message": "The passage is deleted."}


def _passage(item: Item) -> Passage:
    return Passage.model_validate(vars(item) | {"id": f"passage-{item.id}"})

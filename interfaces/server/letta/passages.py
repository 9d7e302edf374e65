"""Passages, which is what Letta calls the items of archival memory."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from pagefault.foundation import limits
from pagefault.memory_tiers.items.item import Item
from pagefault.server.depends import TheAgent, TheHost
from pagefault.server.letta.fields import Fields, Id, Paging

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


@router.post("")
def create_passage(agent: TheAgent, body: NewPassage) -> list[Passage]:
    return [_passage(agent.archival.insert(body.text, body.tags, created_at=body.created_at))]


@router.get("")
def list_passages(
    host: TheHost, agent: TheAgent, query: Annotated[PassageQuery, Query()]
) -> list[Passage]:
    cursor = query.cursor("asc" if query.ascending else "desc")
    return [_passage(item) for item in host.history.archived(agent, cursor, query.search)]


@router.get("/search")
def search_passages(
    host: TheHost, agent: TheAgent, search: Annotated[PassageSearch, Query()]
) -> Results:
    hits = host.history.search_archive(
        agent,
        search.query,
        search.tags,
        search.tag_match_mode == "all",
        limit=search.top_k,
        after=search.start_datetime,
        before=search.end_datetime,
    )
    results = [
        Result(id=f"passage-{h.id}", content=h.text, tags=list(h.tags), timestamp=h.created_at)
        for h in hits
    ]
    return Results(count=len(results), results=results)


@router.delete("/{memory_id}")
def delete_passage(agent: TheAgent, memory_id: Id) -> dict[str, str]:
    agent.archival.delete(memory_id)
    return {"message": "The passage is deleted."}


def _passage(item: Item) -> Passage:
    return Passage.model_validate(vars(item) | {"id": f"passage-{item.id}"})

"""The history of core blocks, search over recall and archival memory, and erasure."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from pagefault.agents.erasure.report import ErasureReport
from pagefault.foundation import limits
from pagefault.foundation.errors import NotFoundError
from pagefault.memory_tiers.core.revisions import Revision
from pagefault.memory_tiers.items.item import Hit
from pagefault.server.agents import visible_report
from pagefault.server.blocks import LabelledBlock
from pagefault.server.routing import (
    Body,
    Caller,
    Limit,
    Offset,
    TheAgent,
    TheBlocks,
    image_response,
)

router = APIRouter(prefix="/agents/{agent_id}", tags=["Memory"])


class Search(Body):
    query: str = Field("", description="Empty lists what passes the filters, newest first.")
    limit: int = Field(10, ge=1, le=limits.PAGE_ITEMS)
    offset: int = Field(0, ge=0)
    after: str | None = None
    before: str | None = None
    tags: list[str] = []


class RecallSearch(Search):
    role: str | None = None
    conversation: str | None = None


class ArchivalSearch(Search):
    kinds: list[str] = []
    links: bool = Field(True, description="Also the passages that the best matches lead to.")
    past: bool = Field(False, description="Also what was superseded, withdrawn or has expired.")
    as_of: str | None = None


class Undo(Body):
    version: int | None = Field(None, description="Without it, the latest edit that stands.")


class Erasure(Body):
    """A text, a ref, a source or a time range."""

    text: str | None = None
    ref: str | None = None
    source: str | None = None
    after: str | None = None
    before: str | None = None
    preview: bool = False
    confirm: str | None = None
    """A preview's `token`. If anything else would go, the answer is 409 and nothing is erased."""


@router.get("/core-memory/blocks/{label:path}/history")
def block_history(agent: TheAgent, label: str) -> list[Revision]:
    """Oldest first, each with its author and its diff."""
    return agent.core.history(label)


@router.post("/core-memory/blocks/{label:path}/undo")
def undo_edit(
    blocks: TheBlocks, access: Caller, agent: TheAgent, label: str, body: Undo | None = None
) -> LabelledBlock:
    """Take back one edit, and keep those made since."""
    return blocks.undo(access, agent.core.get(label).id, body.version if body else None)


@router.get("/recall")
def search_recall(agent: TheAgent, search: Annotated[RecallSearch, Query()]) -> list[Hit]:
    return agent.recall.search(**dict(search))


@router.get("/archival")
def search_archival(agent: TheAgent, search: Annotated[ArchivalSearch, Query()]) -> list[Hit]:
    return agent.archival.search(**dict(search))


@router.get(
    "/pictures/{ref}", response_class=Response, responses={200: {"content": {"image/*": {}}}}
)
def get_picture(agent: TheAgent, ref: str, number: Annotated[int, Query(ge=1)] = 1) -> Response:
    """The picture behind a hit, a message or a document. A message may have several."""
    if not (images := agent.page(ref).images[number - 1 :]):
        raise NotFoundError(f"{ref} has no picture {number}.")
    return image_response(images[0].data)


@router.post("/forget")
def forget(
    access: Caller, agent: TheAgent, body: Erasure, limit: Limit | None = None, offset: Offset = 0
) -> ErasureReport:
    """Erase every copy, for good. A `preview` changes nothing. `limit` and `offset` choose which
    `items` the report lists, not which are erased."""
    report = visible_report(access, agent.forget(**dict(body)))
    return replace(report, items=report.items[offset:][:limit])

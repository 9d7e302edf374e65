"""The routes behind the inspector's Core memory, Search and Documents."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from pagefault.foundation import limits
from pagefault.foundation.files import Skipped
from pagefault.memory_tiers.core.revisions import Revision
from pagefault.server.blocks import LabelledBlock, Merge
from pagefault.server.findings import Finding, Findings, Standing, Tier
from pagefault.server.routing import Body, Caller, Limit, Offset, TheAgent, TheBlocks

router = APIRouter(prefix="/inspector", include_in_schema=False)

_MOST_SKIPPED = 10


class Edit(Body):
    value: str
    if_version: int


class StaleEdit(Body):
    value: str
    begun_at: int = Field(ge=1, lt=2**31)


class Refs(Body):
    refs: Annotated[list[str], Field(max_length=limits.PAGE_ITEMS)]


@dataclass(frozen=True)
class Folder:
    path: str
    archive: str | None
    files: int
    problem: str | None
    skipped: list[Skipped]
    """The first few."""
    more_skipped: int


@router.get("/agents/{agent_id}/folders")
def list_folders(access: Caller, agent: TheAgent) -> list[Folder]:
    access.require_full("see the server's folders")
    return [
        Folder(
            *(each.path, each.archive, each.files, each.problem),
            each.skipped[:_MOST_SKIPPED],
            len(each.skipped[_MOST_SKIPPED:]),
        )
        for each in agent.archival.watched()
    ]


@router.get("/agents/{agent_id}/blocks")
def list_blocks(blocks: TheBlocks, agent: TheAgent) -> list[LabelledBlock]:
    return blocks.of(agent)


@router.put("/blocks/{block_id}")
def edit_block(blocks: TheBlocks, access: Caller, block_id: str, body: Edit) -> LabelledBlock:
    return blocks.update(access, block_id, dict(body))


@router.get("/blocks/{block_id}/history")
def page_of_history(
    blocks: TheBlocks,
    access: Caller,
    block_id: str,
    before: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
    limit: Limit = 10,
) -> list[Revision]:
    return blocks.revisions(access, block_id, before, limit)


@router.post("/blocks/{block_id}/merge")
def merge_edit(blocks: TheBlocks, access: Caller, block_id: str, body: StaleEdit) -> Merge:
    return blocks.merge(access, block_id, body.value, body.begun_at)


@router.get("/agents/{agent_id}/search/{tier}")
def search(
    agent: TheAgent,
    tier: Tier,
    query: str = "",
    after: str | None = None,
    before: str | None = None,
    limit: Limit = 10,
    offset: Offset = 0,
) -> list[Finding]:
    return Findings(agent.memory()).search(tier, query, after, before, limit, offset)


@router.post("/agents/{agent_id}/search/standing")
def search_standing(agent: TheAgent, body: Refs) -> Standing:
    return Findings(agent.memory()).standing(body.refs)

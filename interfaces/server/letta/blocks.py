"""Blocks: by id across the store, and by label within an agent."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from pagefault.server.blocks import LabelledBlock
from pagefault.server.letta.fields import Fields, Id, Paging, contains, has_tags
from pagefault.server.routing import Caller, TheAgent, TheBlocks, TheBookmarks

router = APIRouter()

_LETTAS_LIMIT = 100_000


class Block(BaseModel):
    id: str
    label: str
    value: str
    limit: int
    description: str | None
    read_only: bool
    tags: list[str]
    metadata: dict[str, Any]
    version: int


class BlockChange(Fields):
    label: str | None = None
    value: str | None = None
    limit: int | None = None
    description: str | None = None
    read_only: bool | None = None
    tags: list[str] | None = None
    metadata: dict[str, Any] | None = None

    tuning = frozenset({"hidden", "preserve_on_migration", "project_id", "template_name"})


class NewBlock(BlockChange):
    label: str
    value: str
    limit: int | None = _LETTAS_LIMIT


class BlockEdit(BlockChange):
    if_version: int | None = None
    """Fail with 409 if the block has been edited since this version."""


class BlockQuery(Paging):
    label: str | None = None
    label_search: str | None = None
    value_search: str | None = None
    description_search: str | None = None
    tags: list[str] = []
    match_all_tags: bool = False

    def keeps(self, block: LabelledBlock) -> bool:
        return (
            self.label in (None, block.label)
            and contains(block.label, self.label_search)
            and contains(block.value, self.value_search)
            and contains(block.description, self.description_search)
            and has_tags(block.tags, self.tags, self.match_all_tags)
        )


def shown_block(block: LabelledBlock) -> Block:
    return Block.model_validate(
        vars(block) | {"id": f"block-{block.id}", "description": block.description or None}
    )


@router.post("/blocks/")
def create_block(blocks: TheBlocks, access: Caller, body: NewBlock, response: Response) -> Block:
    body.report(response)
    return shown_block(blocks.create(access, dict(body)))


@router.get("/blocks/")
def list_blocks(
    blocks: TheBlocks,
    bookmarks: TheBookmarks,
    access: Caller,
    query: Annotated[BlockQuery, Query()],
) -> list[Block]:
    page = blocks.page(access, query.cursor(bookmarks, size=50), query.keeps)
    return [shown_block(block) for block in page]


@router.get("/blocks/{block_id}")
def get_block(blocks: TheBlocks, access: Caller, block_id: Id) -> Block:
    return shown_block(blocks.get(access, block_id))


@router.patch("/blocks/{block_id}")
def update_block(
    blocks: TheBlocks, access: Caller, block_id: Id, body: BlockEdit, response: Response
) -> Block:
    body.report(response)
    return shown_block(blocks.update(access, block_id, dict(body)))


@router.delete("/blocks/{block_id}")
def delete_block(blocks: TheBlocks, access: Caller, block_id: Id) -> None:
    blocks.delete(access, block_id)


@router.get("/agents/{agent_id}/core-memory/blocks")
def list_agent_blocks(
    blocks: TheBlocks, bookmarks: TheBookmarks, agent: TheAgent, query: Annotated[Paging, Query()]
) -> list[Block]:
    page = query.cursor(bookmarks).page_of_list(f"blocks {agent.id}", blocks.of(agent))
    return [shown_block(block) for block in page]


@router.get("/agents/{agent_id}/core-memory/blocks/{label:path}")
def get_agent_block(blocks: TheBlocks, access: Caller, agent: TheAgent, label: str) -> Block:
    return get_block(blocks, access, agent.core.get(label).id)


@router.patch("/agents/{agent_id}/core-memory/blocks/{label:path}")
def update_agent_block(
    blocks: TheBlocks,
    access: Caller,
    agent: TheAgent,
    label: str,
    body: BlockEdit,
    response: Response,
) -> Block:
    return update_block(blocks, access, agent.core.get(label).id, body, response)

"""Blocks: by id across the store, and by label within an agent."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from pagefault.server.depends import Caller, TheAgent, TheHost
from pagefault.server.letta.fields import Fields, Id, Paging
from pagefault.server.services.blocks import LabelledBlock
from pagefault.server.services.labels import contains, has_tags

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
def create_block(host: TheHost, access: Caller, body: NewBlock, response: Response) -> Block:
    body.report(response)
    return shown_block(host.blocks.create(access, dict(body)))


@router.get("/blocks/")
def list_blocks(
    host: TheHost, access: Caller, query: Annotated[BlockQuery, Query()]
) -> list[Block]:
    return [shown_block(b) for b in host.blocks.page(access, query.cursor(size=50), query.keeps)]


@router.get("/blocks/{block_id}")
def get_block(host: TheHost, access: Caller, block_id: Id) -> Block:
    return shown_block(host.blocks.get(access, block_id))


@router.patch("/blocks/{block_id}")
def update_block(
    host: TheHost, access: Caller, block_id: Id, body: BlockEdit, response: Response
) -> Block:
    body.report(response)
    return shown_block(host.blocks.update(access, block_id, dict(body)))


@router.delete("/blocks/{block_id}")
def delete_block(host: TheHost, access: Caller, block_id: Id) -> None:
    host.blocks.delete(access, block_id)


@router.get("/agents/{agent_id}/core-memory/blocks")
def list_agent_blocks(
    host: TheHost, agent: TheAgent, query: Annotated[Paging, Query()]
) -> list[Block]:
    page = host.paginator.page_list(f"blocks {agent.id}", host.blocks.of(agent), query.cursor())
    return [shown_block(block) for block in page]


@router.get("/agents/{agent_id}/core-memory/blocks/{label:path}")
def get_agent_block(host: TheHost, access: Caller, agent: TheAgent, label: str) -> Block:
    return get_block(host, access, agent.core.get(label).id)


@router.patch("/agents/{agent_id}/core-memory/blocks/{label:path}")
def update_agent_block(
    host: TheHost, access: Caller, agent: TheAgent, label: str, body: BlockEdit, response: Response
) -> Block:
    return update_block(host, access, agent.core.get(label).id, body, response)

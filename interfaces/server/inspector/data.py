"""What the page needs beyond the API, whose Letta shapes are heavy and know no versions."""

from fastapi import APIRouter
from pydantic import BaseModel

from pagefault.server.depends import Caller, TheAgent, TheHost
from pagefault.server.inspector.markdown import Node, trees_of
from pagefault.server.native.shapes import Body
from pagefault.server.services.blocks import LabelledBlock

router = APIRouter(prefix="/inspector")


class Named(BaseModel, from_attributes=True):
    id: str
    name: str


class NewAgent(Body):
    name: str
    model: str | None = None
    human: str = ""


class Edit(Body):
    value: str
    if_version: int


@router.get("/agents")
def list_agents(host: TheHost, access: Caller) -> list[Named]:
    return [Named.model_validate(agent) for agent in host.agents.all(access)]


@router.post("/agents")
def create_agent(host: TheHost, access: Caller, body: NewAgent) -> Named:
    return Named.model_validate(host.agents.create_plain(access, **dict(body)))


@router.get("/agents/{agent_id}/blocks")
def list_blocks(host: TheHost, agent: TheAgent) -> list[LabelledBlock]:
    return host.blocks.of(agent)


@router.put("/blocks/{block_id}")
def edit_block(host: TheHost, access: Caller, block_id: str, body: Edit) -> LabelledBlock:
    return host.blocks.update(access, block_id, dict(body))


@router.post("/markdown", response_model=None)
def parse_markdown(texts: list[str]) -> list[list[Node]]:
    return trees_of(texts)

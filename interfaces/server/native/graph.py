"""The graph of entities and documents, a node at a time."""

from typing import Annotated

from fastapi import APIRouter, Query

from pagefault.agents.agent import Agent
from pagefault.memory_tiers.archival.surroundings import GraphWalk, Node, Surroundings
from pagefault.server.routing import Offset, TheAgent

router = APIRouter(prefix="/agents/{agent_id}", tags=["Knowledge"])

Few = Annotated[int, Query(ge=1, le=100)]


@router.get("/graph")
def surroundings(
    agent: TheAgent,
    entity: str | None = None,
    document: str | None = None,
    limit: Few = 10,
    offset: Offset = 0,
) -> Surroundings:
    """A node and its edges. `limit` and `offset` count its facts and its passages separately."""
    return _walk(agent).around(entity, document, limit, offset)


@router.get("/graph/nodes")
def find_nodes(agent: TheAgent, name: str = "", limit: Few = 10) -> list[Node]:
    return _walk(agent).nodes(name, limit)


def _walk(agent: Agent) -> GraphWalk:
    memory = agent.memory()
    return GraphWalk(memory.graph, memory.library, memory.facts)

"""The routes that `letta-client` calls, at /v1."""

from fastapi import APIRouter

from pagefault.server.letta import (
    agents,
    blocks,
    messages,
    models,
    passages,
    runs,
    schedules,
    tools,
)

router = APIRouter(prefix="/v1", tags=["Letta"])
for module in (models, agents, messages, runs, blocks, passages, tools, schedules):
    router.include_router(module.router)

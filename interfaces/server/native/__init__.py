"""What only Pagefault has, beside Letta's routes at /v1 and in the same style."""

from fastapi import APIRouter

from pagefault.server.native import (
    conversations,
    documents,
    graph,
    jobs,
    knowledge,
    memory,
    oversight,
    turns,
    window,
)

router = APIRouter(prefix="/v1")
for module in (turns, conversations, window, memory, knowledge, graph, documents, jobs, oversight):
    router.include_router(module.router)

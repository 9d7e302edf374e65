"""What only Pagefault has, beside Letta's routes at /v1 and in the same style."""

from fastapi import APIRouter

from pagefault.server.native import conversations, documents, jobs, memory, oversight, turns, window

router = APIRouter(prefix="/v1")
for module in (turns, conversations, window, memory, documents, jobs, oversight):
    router.include_router(module.router)

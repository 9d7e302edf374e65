"""The routes that `letta-client` calls, at /v1."""

from fastapi import APIRouter

from pagefault.server.letta import service

router = APIRouter(prefix="/v1", tags=["Letta"])
router.include_router(service.router)

"""The web inspector at /. Its own routes serve its page alone, and are no part of the API."""

from fastapi import APIRouter

from pagefault.server.inspector import data, pages

router = APIRouter(include_in_schema=False)
router.include_router(data.router)
router.include_router(pages.router)

"""Routes about the server itself."""

from fastapi import APIRouter, Request

router = APIRouter()


@router.get("/health/")
async def health(request: Request) -> dict[str, str]:
    """The one route that needs no token."""
    return {"version": request.app.version, "status": "ok"}

"""Documents: uploading, listing, reading and removing them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request

from pagefault.foundation.files import Skipped
from pagefault.memory_tiers.archival.documents.library import Document
from pagefault.server.routing import TheAgent

router = APIRouter(prefix="/agents/{agent_id}", tags=["Documents"])

_BYTES = {"content": {"application/octet-stream": {"schema": {"format": "binary"}}}}


@dataclass(frozen=True)
class ShownDocument:
    """Without its path, which is the server's own business."""

    ref: str
    name: str
    chunks: int
    stored_at: datetime
    version: int


@dataclass(frozen=True)
class Uploaded:
    outcome: str
    document: ShownDocument
    unread: list[Skipped]


async def _body(request: Request) -> bytes:
    return await request.body()


@router.post("/documents", openapi_extra={"requestBody": _BYTES})
def upload_document(
    agent: TheAgent,
    data: Annotated[bytes, Depends(_body)],
    name: Annotated[str, Query(description="Its suffix says how it is read.")],
    archive: str | None = None,
) -> Uploaded:
    """The body is the file itself. It replaces the archive's document of the same name."""
    done = agent.archival.upload(name, data, archive=archive)
    return Uploaded(done.outcome, _shown(done.document), done.unread)


def _shown(document: Document) -> ShownDocument:
    return ShownDocument(
        document.ref, document.name, document.chunks, document.stored_at, document.version
    )

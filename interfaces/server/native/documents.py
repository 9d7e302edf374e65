"""Documents: uploading, listing, reading and removing them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request

from pagefault.agents.agent import Agent
from pagefault.foundation.files import Skipped
from pagefault.memory_tiers.archival.documents.library import DOCUMENT_REF, Document
from pagefault.server.routing import Limit, Offset, TheAgent

router = APIRouter(prefix="/agents/{agent_id}", tags=["Documents"])

Ref = Annotated[str, Path(pattern=f"^{DOCUMENT_REF.pattern}$", description="Its ref, such as d3.")]
_BYTES = {"content": {"application/octet-stream": {"schema": {"format": "binary"}}}}


@dataclass(frozen=True)
class ShownDocument:
    """Without its path, which is the server's own business."""

    ref: str
    name: str
    chunks: int
    stored_at: datetime
    version: int
    archive: str | None
    """The name of the shared archive that holds it, or none for the agent's own."""
    read_only: bool


@dataclass(frozen=True)
class Archive:
    name: str
    read_only: bool


@dataclass(frozen=True)
class Passage:
    ref: str
    source: str | None
    """How it is cited."""
    text: str
    has_picture: bool
    """It begins the text of a picture, which is at /pictures/REF."""


@dataclass(frozen=True)
class Reading:
    document: ShownDocument
    passages: list[Passage]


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
    replace: Annotated[bool, Query(description="If false, a taken name gets a number.")] = True,
) -> Uploaded:
    """The body is the file itself. It replaces the archive's document of the same name."""
    done = agent.archival.upload(name, data, archive=archive, replace=replace)
    return Uploaded(done.outcome, _shown(agent, done.document)[0], done.unread)


@router.get("/documents")
def list_documents(
    agent: TheAgent,
    query: str = "",
    archive: str | None = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> list[ShownDocument]:
    """The last one stored first. Each word of `query` must be part of the name."""
    return _shown(agent, *agent.memory().library.page(query, archive, limit, offset))


@router.get("/documents/{document}")
def read_document(agent: TheAgent, document: Ref, limit: Limit = 10, offset: Offset = 0) -> Reading:
    """Some of its passages, in order."""
    memory = agent.memory()
    found, rows = memory.library.passages(document, limit, offset)
    pictured = memory.pictures.beginning_at(row.id for row in rows)
    passages = [Passage(memory.refs.of(r), r.source, r.text, r.id in pictured) for r in rows]
    return Reading(_shown(agent, found)[0], passages)


@router.delete("/documents/{document}")
def remove_document(agent: TheAgent, document: Ref, if_version: int | None = None) -> None:
    """If its `version` is no longer `if_version`, the answer is 409."""
    agent.archival.remove_document(document, if_version=if_version)


@router.get("/archives")
def list_archives(agent: TheAgent) -> list[Archive]:
    """The shared archives that the agent has attached."""
    return [Archive(each.name, each.read_only) for each in agent.memory().archives.shared()]


def _shown(agent: Agent, *documents: Document) -> list[ShownDocument]:
    return [
        ShownDocument(
            *(each.ref, each.name, each.chunks, each.stored_at, each.version),
            archive=share.name if share else None,
            read_only=bool(share and share.read_only),
        )
        for each, share in agent.memory().library.with_archives(documents)
    ]

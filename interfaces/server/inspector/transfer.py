"""The routes with which the inspector uploads a file to import, and downloads an export."""

import asyncio
import re
import shutil
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from pagefault.foundation.drafts import scratch_folder
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import Skipped
from pagefault.server.inspector.agents import Named
from pagefault.server.routing import Caller, TheAgent, TheAgents, TheRuntime, provided
from pagefault.transfer.importer import Importer

IMPORT = "/inspector/import"

router = APIRouter(include_in_schema=False)

_NOT_IN_A_NAME = re.compile(r'[\x00-\x1f/\\:*?"<>|]')
_NAME_BYTES = 200


class Imported(BaseModel, from_attributes=True):
    agents: list[Named]
    blocks: int
    documents: int
    messages: int
    memories: int
    skills: int
    jobs: int
    duplicates: int
    skipped: list[Skipped]
    notes: list[str]


@router.post(IMPORT)
async def import_body(
    request: Request,
    runtime: TheRuntime,
    importer: Annotated[Importer, provided(Importer)],
    agents: TheAgents,
    access: Caller,
    name: str,
    into: str | None = None,
) -> Imported:
    """The body is the file. It goes to disk as it comes, since an export may have gigabytes."""
    access.require_full("import")
    agent = await asyncio.to_thread(agents.get, access, into) if into else None
    with scratch_folder(runtime.home) as scratch:
        await _receive(request, file := scratch / _plain_name(name))
        report = await asyncio.to_thread(importer.import_copy, file, agent.id if agent else None)
    return Imported.model_validate(report)


@router.get("/inspector/agents/{agent_id}/export")
def export(
    runtime: TheRuntime, access: Caller, agent: TheAgent, form: Literal["af", "markdown"] = "af"
) -> Response:
    """An Agent File, or a zip of readable pages."""
    access.require_full("export agents")
    with scratch_folder(runtime.home) as scratch:
        report = runtime.export(scratch / "a.af", agents=[agent.id], markdown=form == "markdown")
        pages = report.markdown and shutil.make_archive(str(scratch / "a"), "zip", report.markdown)
        content = Path(pages or report.file).read_bytes()
    headers = {"pagefault-masked": str(report.masked), "content-disposition": "attachment"}
    return Response(content, headers=headers, media_type="application/octet-stream")


def _plain_name(name: str) -> str:
    """Its end tells the format, and imported messages name it as their source."""
    short = name.encode()[-_NAME_BYTES:].decode(errors="ignore")
    return _NOT_IN_A_NAME.sub("_", short).rstrip(". ") or "upload"


async def _receive(request: Request, file: Path) -> None:
    try:
        with file.open("wb") as copy:
            async for chunk in request.stream():
                await asyncio.to_thread(copy.write, chunk)
    except ClientDisconnect:
        raise PagefaultError("The upload was cut off. Send it again.") from None
    except OSError as error:
        raise PagefaultError(f"The server cannot store the upload: {error.strerror}.") from None

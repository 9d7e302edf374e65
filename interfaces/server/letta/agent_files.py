"""Imports and exports Agent Files."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Form, Query, Response, UploadFile
from pydantic import BaseModel

from pagefault.agents.directory import Directory
from pagefault.foundation.drafts import scratch_folder
from pagefault.foundation.errors import PagefaultError
from pagefault.server.agents import check_settings
from pagefault.server.letta.agent_changes import unused_name
from pagefault.server.letta.fields import Fields
from pagefault.server.routing import Caller, TheAgent, TheRuntime, provided
from pagefault.transfer.importer import Importer

router = APIRouter(prefix="/agents")


class Upload(Fields):
    file: UploadFile
    name: str | None = None
    override_name: str | None = None
    model: str | None = None
    override_model_handle: str | None = None
    strip_messages: bool = False

    tuning = frozenset(
        {"append_copy_suffix", "override_existing_tools", "project_id"}
        | {"embedding", "override_embedding_handle", "secrets", "env_vars_json"}
    )


class Imported(BaseModel):
    agent_ids: list[str]
    skipped: list[str]
    notes: list[str]
    ignored: list[str]


class ExportQuery(Fields):
    scrub_messages: bool = False
    use_legacy_format: bool = False

    tuning = frozenset({"max_steps"})


@router.post("/import")
def import_agents(
    runtime: TheRuntime,
    directory: Annotated[Directory, provided(Directory)],
    importer: Annotated[Importer, provided(Importer)],
    access: Caller,
    body: Annotated[Upload, Form(media_type="multipart/form-data")],
    response: Response,
) -> Imported:
    """No address, command or code in the file is used. `skipped` names each."""
    if body.strip_messages:
        raise PagefaultError("strip_messages is not supported. Import it, then reset its messages.")
    name, model = body.name or body.override_name, body.model or body.override_model_handle
    access.require_full("import agents")
    check_settings(runtime, access, {"model": model})
    name = unused_name(directory, name) if name else None
    report = importer.import_upload(body.file.file, name, model)
    return Imported(
        agent_ids=[f"agent-{agent.id}" for agent in report.agents],
        skipped=list(map(str, report.skipped)),
        notes=report.notes,
        ignored=body.report(response),
    )


@router.get("/{agent_id}/export", responses={200: {"content": {"application/json": {}}}})
def export_agent(
    runtime: TheRuntime, access: Caller, agent: TheAgent, query: Annotated[ExportQuery, Query()]
) -> Response:
    """The whole agent, as `pagefault export` writes it."""
    if query.scrub_messages or query.use_legacy_format:
        raise PagefaultError("An export is always whole, and a bundle. Leave out that option.")
    # The file also names the agent's folders, servers and code.
    access.require_full("export agents")
    with scratch_folder(runtime.home) as scratch:
        report = runtime.export(Path(scratch, "agent.af"), agents=[agent.id], markdown=False)
        file = Response(report.file.read_bytes(), media_type="application/json")
    query.report(file)
    return file

"""Imports and exports Agent Files."""

from pathlib import Path
from typing import IO, Annotated

from fastapi import APIRouter, Form, Query, Response, UploadFile
from pydantic import BaseModel

from pagefault.agents.agent import Agent
from pagefault.agents.directory import Directory
from pagefault.api.runtime import Runtime
from pagefault.foundation.drafts import scratch_folder
from pagefault.foundation.errors import PagefaultError
from pagefault.server.access import Access
from pagefault.server.agents import check_settings
from pagefault.server.letta.agent_changes import unused_name
from pagefault.server.letta.fields import Fields
from pagefault.server.routing import Caller, TheAgent, provided
from pagefault.transfer.importer import Importer
from pagefault.transfer.reports import ImportReport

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


class AgentFiles:
    def __init__(self, runtime: Runtime, directory: Directory, importer: Importer) -> None:
        self._runtime = runtime
        self._directory = directory
        self._importer = importer

    def import_file(
        self, access: Access, file: IO[bytes], name: str | None, model: str | None
    ) -> ImportReport:
        access.require_full("import agents")
        check_settings(self._runtime, access, {"model": model})
        name = unused_name(self._directory, name) if name else None
        return self._importer.import_upload(file, name, model)

    def export(self, access: Access, agent: Agent) -> bytes:
        # The file also names the agent's folders, servers and code.
        access.require_full("export agents")
        with scratch_folder(self._runtime.home) as scratch:
            path = Path(scratch, "agent.af")
            return self._runtime.export(path, agents=[agent.id], markdown=False).file.read_bytes()


TheFiles = Annotated[AgentFiles, provided(AgentFiles)]


@router.post("/import")
def import_agents(
    files: TheFiles,
    access: Caller,
    body: Annotated[Upload, Form(media_type="multipart/form-data")],
    response: Response,
) -> Imported:
    """No address, command or code in the file is used. `skipped` names each."""
    if body.strip_messages:
        raise PagefaultError("strip_messages is not supported. Import it, then reset its messages.")
    name, model = body.name or body.override_name, body.model or body.override_model_handle
    report = files.import_file(access, body.file.file, name, model)
    return Imported(
        agent_ids=[f"agent-{agent.id}" for agent in report.agents],
        skipped=list(map(str, report.skipped)),
        notes=report.notes,
        ignored=body.report(response),
    )


@router.get("/{agent_id}/export", responses={200: {"content": {"application/json": {}}}})
def export_agent(
    files: TheFiles, access: Caller, agent: TheAgent, query: Annotated[ExportQuery, Query()]
) -> Response:
    """The whole agent, as `pagefault export` writes it."""
    if query.scrub_messages or query.use_legacy_format:
        raise PagefaultError("An export is always whole, and a bundle. Leave out that option.")
    file = Response(files.export(access, agent), media_type="application/json")
    query.report(file)
    return file

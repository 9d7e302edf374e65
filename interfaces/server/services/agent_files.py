"""Imports and exports Agent Files for remote callers."""

from pathlib import Path
from typing import IO

from pagefault.agents.agent import Agent
from pagefault.agents.wiring import Wiring
from pagefault.api.runtime import Runtime
from pagefault.foundation import json_stream
from pagefault.foundation.drafts import scratch_folder
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import as_text, explained
from pagefault.server.services.agents import AgentService
from pagefault.server.services.remote_settings import check_settings
from pagefault.server.tokens import Access
from pagefault.transfer import agent_file
from pagefault.transfer.records import Record
from pagefault.transfer.run import ImportReport, ImportRun


class AgentFiles:
    def __init__(self, runtime: Runtime, wiring: Wiring, agents: AgentService) -> None:
        self._runtime = runtime
        self._wiring = wiring
        self._agents = agents

    def import_file(
        self, access: Access, file: IO[bytes], name: str | None, model: str | None
    ) -> ImportReport:
        """Only an Agent File: the other formats would add to agents that exist."""
        access.require_full("import agents")
        check_settings(self._runtime, access, {"model": model})
        with explained():
            records = [Record("upload", "", value) for value in json_stream.values(as_text(file))]
        if not (records and agent_file.recognises(records[0])):
            raise PagefaultError("The upload is not an Agent File. Send a .af file.")
        run = ImportRun(self._wiring, self._agents.unused_name(name) if name else None, model=model)
        agent_file.load(records, run)
        return run.report

    def export(self, access: Access, agent: Agent) -> bytes:
        # The file also names the agent's folders, servers and code.
        access.require_full("export agents")
        with scratch_folder(self._runtime.home) as scratch:
            path = Path(scratch, "agent.af")
            return self._runtime.export(path, agents=[agent.id], markdown=False).file.read_bytes()

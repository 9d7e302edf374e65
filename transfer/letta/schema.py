"""The parts of Letta's formats that we read. A legacy file is read as a bundle of one agent."""

import json
from typing import Annotated, Any

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)

HOSTED = ("external_mcp", "external_composio")
"""Kinds of tool that run elsewhere, and whose source is a stub."""
MEMORY_EDITS = ("memory", "memory_insert", "memory_replace", "memory_rethink", "memory_apply_patch")


class _Part(BaseModel, frozen=True, coerce_numbers_to_str=True):
    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None}


class Content(_Part, frozen=True):
    type: str = "text"
    text: str = ""
    reasoning: str = ""
    summary: list["Content"] = []
    """Of reasoning that the vendor keeps to itself."""
    source: dict[str, Any] = {}
    """Of an image."""


def text_in(parts: list[Content]) -> str:
    return "\n\n".join(part.text for part in parts if part.type == "text" and part.text)


def _as_parts(given: Any) -> Any:
    if not isinstance(given, str | list):
        given = json.dumps(given, ensure_ascii=False)
    return [{"text": given}] if isinstance(given, str) else given


Parts = Annotated[list[Content], BeforeValidator(_as_parts)]


class Function(_Part, frozen=True):
    name: str = ""
    arguments: str = "{}"

    @field_validator("arguments", mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> Any:
        return given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)


class Call(_Part, frozen=True):
    id: str = ""
    function: Function


class Return(_Part, frozen=True):
    tool_call_id: str = ""
    status: str = ""
    func_response: Parts = []
    stdout: Any = None
    stderr: Any = None


class Message(_Part, frozen=True):
    id: str = ""
    role: str
    content: Parts = []
    name: str = ""
    tool_calls: list[Call] = []
    tool_call_id: str = ""
    tool_returns: list[Return] = []
    created_at: str = ""
    in_context: bool = False

    @field_validator("role")
    @classmethod
    def _plain(cls, role: str) -> str:
        return role.strip().lower()

    @property
    def text(self) -> str:
        return text_in(self.content)


class Block(_Part, frozen=True):
    id: str = ""
    label: str = ""
    value: str = ""
    limit: int = 0
    description: str = ""
    read_only: bool = False
    tags: list[str] = []
    metadata: dict[str, Any] = Field({}, validation_alias=AliasChoices("metadata", "metadata_"))


class Tool(_Part, frozen=True):
    id: str = ""
    name: str = Field("", validation_alias=AliasChoices("name", AliasPath("json_schema", "name")))
    tool_type: str = "custom"
    description: str = ""
    default_requires_approval: bool = False
    source_code: str = ""
    json_schema: dict[str, Any] = {}
    pip_requirements: list[dict[str, Any]] = []

    @property
    def has_source(self) -> bool:
        hosted = self.tool_type in HOSTED or self.tool_type.startswith("letta_")
        return bool(self.source_code) and not hosted


class ToolRule(_Part, frozen=True):
    type: str = ""
    tool_name: str = ""

    @property
    def asks_approval(self) -> bool:
        return self.type == "requires_approval"


class ModelConfig(_Part, frozen=True):
    model: str = ""
    model_endpoint_type: str = ""
    model_endpoint: str = ""
    context_window: int = 0
    temperature: Any = None


class OpenFile(_Part, frozen=True):
    file_id: str = ""
    is_open: bool = False


class Agent(_Part, frozen=True, extra="allow"):
    name: str = ""
    description: str = ""
    tags: list[str] = []
    metadata: dict[str, Any] = {}
    system: str = ""
    timezone: str = "UTC"
    model: str = ""
    llm_config: ModelConfig = ModelConfig()
    embedding_config: dict[str, Any] = {}
    block_ids: list[str] = []
    memory_blocks: list[Block] = []
    tool_ids: list[str] = []
    tool_rules: list[ToolRule] = []
    source_ids: list[str] = []
    folder_ids: list[str] = []
    files_agents: list[OpenFile] = []
    secrets: dict[str, Any] = {}
    tool_exec_environment_variables: dict[str, Any] = {}
    message_buffer_autoclear: bool = False
    response_format: dict[str, Any] = {}
    messages: list[Message] = []
    in_context_message_ids: list[str] = []

    @field_validator("secrets", "tool_exec_environment_variables", mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        if not isinstance(given, list):
            return given
        return {str(each.get("key")): None for each in given if isinstance(each, dict)}

    @field_validator("tags", mode="before")
    @classmethod
    def _as_texts(cls, given: Any) -> Any:
        if not isinstance(given, list):
            return given
        return [each.get("tag") if isinstance(each, dict) else each for each in given]


class File(_Part, frozen=True):
    id: str = ""
    source_id: str = ""
    file_name: str = ""
    original_file_name: str = ""
    content: str = ""


class Source(_Part, frozen=True):
    id: str = ""
    name: str = ""
    description: str = ""
    instructions: str = ""


class Skill(_Part, frozen=True):
    name: str = ""
    files: dict[str, str] = {}
    source_url: str = ""


class McpServer(_Part, frozen=True):
    server_name: str = ""
    server_url: str = ""
    stdio_config: dict[str, Any] = {}


class Group(_Part, frozen=True):
    manager_config: dict[str, Any] = {}


class Bundle(_Part, frozen=True):
    agents: list[Agent]
    blocks: list[Block] = []
    tools: list[Tool] = []
    files: list[File] = []
    sources: list[Source] = []
    skills: list[Skill] = []
    mcp_servers: list[McpServer] = []
    groups: list[Group] = []


class _Legacy(Agent, frozen=True):
    core_memory: list[Block]
    tools: list[Tool] = []
    metadata: dict[str, Any] = Field({}, alias="metadata_")
    multi_agent_group: Group | None = None
    in_context_message_indices: list[int] | None = None


def read(file: Any) -> Bundle:
    if not isinstance(file, dict) or "core_memory" not in file:
        return Bundle.model_validate(file)
    old = _Legacy.model_validate(file)
    shown = old.in_context_message_indices
    if shown is None:
        shown = [place for place, message in enumerate(old.messages) if message.in_context]
    as_in_a_bundle = {
        "memory_blocks": old.core_memory,
        "messages": [m.model_copy(update={"id": str(n)}) for n, m in enumerate(old.messages)],
        "in_context_message_ids": list(map(str, shown)),
        "tool_ids": [str(place) for place in range(len(old.tools))],
    }
    return Bundle(
        agents=[old.model_copy(update=as_in_a_bundle)],
        tools=[tool.model_copy(update={"id": str(n)}) for n, tool in enumerate(old.tools)],
        groups=[old.multi_agent_group] if old.multi_agent_group else [],
    )

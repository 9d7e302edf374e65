"""What an agent may reach outside its memory. Only the owner of the machine may set these."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, field_validator, model_validator

from pagefault.foundation.errors import NotFoundError, PagefaultError
from pagefault.foundation.files import located
from pagefault.foundation.text import one_line

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")

_HOST = re.compile(r"(\*\.)?([\w-]+(\.[\w-]+)*|\[[0-9a-f:]+\])(:\d{1,5})?")
_SECRET = re.compile(r"(key|token|secret|password|authorization|cookie)$", re.IGNORECASE)


def _as_list(given: Any) -> Any:
    given = [given] if isinstance(given, str | os.PathLike) else given
    if not isinstance(given, list | tuple):
        return given
    return [os.fspath(each) if isinstance(each, os.PathLike) else each for each in given]


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


class McpServer(BaseModel, frozen=True, extra="forbid", defer_build=True):
    """A program to start, or an address. `${NAME}` is read from the environment on connecting."""

    command: str | None = None
    args: Texts = ()
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    tools: Texts | None = None
    """Offer only these of its tools."""
    approval: Literal["writes", "all", "none"] = "writes"
    """Every tool that the server does not mark as read-only counts as a write."""
    timeout: Annotated[float, Field(gt=0, le=86_400)] = 60

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("An MCP server takes either a command or a url")
        if self.url and not re.match(r"https?://[^/@]+(/|$)|\$\{", self.url):
            raise ValueError("Its url must start with http:// or https://, and hold no password")
        if (self.env or self.args) if self.url else self.headers:
            raise ValueError("args and env go with a command, and headers with a url")
        for name, value in (self.env | self.headers).items():
            if _SECRET.search(name) and not VARIABLE.search(value):
                raise PagefaultError(
                    f"{one_line(name, 60)} looks like a secret, and secrets are never stored. "
                    'Name the environment variable that holds it, as in "${MY_TOKEN}".'
                )
        return self


class Grants(BaseModel, frozen=True, extra="forbid", defer_build=True):
    read_folders: Texts = ()
    write_folders: Texts = ()
    """These can be read too."""
    hosts: Texts = ()
    peers: Texts = ()
    """The agents that it may message, by name."""
    mcp: dict[str, McpServer] = {}
    approve: Texts = ()
    """Tools whose every call waits for approval, by name or by a pattern such as "github_*"."""

    @field_validator("hosts")
    @classmethod
    def _check_hosts(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        hosts = tuple(host.strip().lower() for host in hosts)
        for host in hosts:
            if not _HOST.fullmatch(host):
                raise ValueError(f"{one_line(host, 60)!r} is not the bare name of a host")
        return hosts


G = TypeVar("G", bound=Grants)


def anchored(grants: G, base: Path) -> G:
    """With every path absolute, so that it means the same to a worker started elsewhere."""
    servers = {
        name: server.model_copy(update={"cwd": _folder(base, server.cwd or ".")})
        for name, server in grants.mcp.items()
        if server.command
    }
    changes: Mapping[str, Any] = {
        "read_folders": tuple(_place(base, path) for path in grants.read_folders),
        "write_folders": tuple(_place(base, path) for path in grants.write_folders),
        "mcp": grants.mcp | servers,
    }
    return grants.model_copy(update=changes)


def _place(base: Path, path: str) -> str:
    """A folder, or a single file."""
    file = base / located(path)
    return str(file.resolve()) if os.path.isfile(file) else _folder(base, path)  # noqa: PTH113


def _folder(base: Path, path: str) -> str:
    if not os.path.isdir(folder := base / located(path)):  # noqa: PTH112 (pathlib may raise)
        raise NotFoundError(f"There is no folder {folder}. Create it, or correct the path.")
    return str(folder.resolve())

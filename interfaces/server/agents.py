"""What a request may do to an agent, in whichever API: create it, change it, and erase from it.

No setting that a request chooses may send the server's keys to another address, open a file or
start a download.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from pagefault.agents.agent import Agent
from pagefault.agents.definitions import read_preset
from pagefault.agents.erasure.report import ErasureReport, names_a_share
from pagefault.api.runtime import Runtime
from pagefault.foundation.declarations import declaring
from pagefault.foundation.errors import ConflictError, ForbiddenError, PagefaultError
from pagefault.foundation.text import one_line
from pagefault.runtime.model import kind_of
from pagefault.runtime.providers.choice import KINDS, anyone_may_name, default_model_name
from pagefault.runtime.settings import (
    FOR_THE_SERVER,
    NAMING_MODELS,
    OWNERS_ONLY,
    OpenToAnyToken,
    Settings,
    as_list,
)
from pagefault.server.access import Access

_FOR_ANY_TOKEN = declaring(Settings, OpenToAnyToken)
_OUT_OF_REACH_UNNAMED = (
    "Copies beyond this agent's own memory, such as what models were sent and backups. "
    "A full token is told which"
)


def create_agent(
    runtime: Runtime, access: Access, name: str, settings: Mapping[str, Any], **blocks: str
) -> Agent:
    """As `pagefault create` does: with the starting blocks, and only under an unused name."""
    access.require_full("create agents")
    check_settings(runtime, access, settings)
    return runtime.create_agent(name, blocks=blocks, **settings)


def create_from_preset(
    runtime: Runtime,
    access: Access,
    preset: str,
    name: str,
    settings: Mapping[str, Any],
    **blocks: str,
) -> Agent:
    """As `create_agent`. It gets none of the preset's grants."""
    access.require_full("create agents")
    check_settings(runtime, access, settings)
    wanted = read_preset(preset)
    return runtime.components.definitions.create_confined(wanted, name, blocks, settings)


def visible_report(access: Access, report: ErasureReport) -> ErasureReport:
    """What is out of reach names other agents, the server's files, and other people's blocks that
    hold the text. So a limited token is told only of the agent's own shares."""
    if access.is_full:
        return report
    shares = [place for place in report.remains if names_a_share(place)]
    return replace(report, out_of_reach=[*shares, _OUT_OF_REACH_UNNAMED], remains=shares)


def shown_settings(agent: Agent) -> dict[str, Any]:
    """An address may hold a password, and so may a header."""
    return agent.settings.model_dump(mode="json", exclude=set(OWNERS_ONLY))


def change_settings(
    runtime: Runtime, access: Access, agent: Agent, changes: Mapping[str, Any]
) -> None:
    now = shown_settings(agent)
    if changes := {name: value for name, value in changes.items() if now.get(name, ...) != value}:
        check_settings(runtime, access, changes)
        agent.update(**changes)


def change_seen_settings(
    runtime: Runtime,
    access: Access,
    agent: Agent,
    changes: Mapping[str, Any],
    seen: Mapping[str, Any],
) -> None:
    """Only if each of these settings still has the value that the caller has `seen`."""
    check_settings(runtime, access, changes)
    with runtime.components.db.write():
        now = shown_settings(agent)
        if stale := [name for name in changes if now[name] != seen.get(name, ...)]:
            raise ConflictError(f"{', '.join(stale)} changed meanwhile. Read the settings again.")
        change_settings(runtime, access, agent, changes)


def changeable_settings(access: Access) -> list[str]:
    names = Settings.model_fields if access.is_full else _FOR_ANY_TOKEN
    return [name for name in names if name not in OWNERS_ONLY]


def check_settings(runtime: Runtime, access: Access, changes: Mapping[str, Any]) -> None:
    for name, value in changes.items():
        if name not in Settings.model_fields:
            raise PagefaultError(f"There is no setting {one_line(name, 60)!r}. List the settings.")
        if name in OWNERS_ONLY:
            raise address_refused(name)
        if name not in _FOR_ANY_TOKEN:
            access.require_full(f"change {name}")
        for model in as_list(value) if name in NAMING_MODELS else ():
            _check_model(runtime, str(model))


def is_operators_address(address: str) -> bool:
    """Whether it is where compatible/ models are anyway."""
    return address.rstrip("/") == os.environ.get("OPENAI_BASE_URL", "").strip().rstrip("/")


def address_refused(field: str) -> ForbiddenError:
    if field in FOR_THE_SERVER:
        return ForbiddenError(
            f"A request cannot set {field}, which could send out the server's environment. "
            f"Use 'pagefault agents change --set {field}=JSON'."
        )
    return ForbiddenError(
        f"A request cannot set {field}, since the server's keys would go there. Start the server "
        "with OPENAI_BASE_URL or ANTHROPIC_BASE_URL, or use 'pagefault agents change --base-url'."
    )


def known_models(agents: Iterable[Agent]) -> list[str]:
    """The operator's default, then those that these agents use."""
    return list(dict.fromkeys([default_model_name(), *(a.settings.model for a in agents)]))


def _check_model(runtime: Runtime, name: str) -> None:
    if anyone_may_name(name):
        return
    if (kind := kind_of(name)) not in KINDS:
        raise PagefaultError(
            f"The server cannot reach the model {one_line(name, 80)!r}. Write anthropic/ID, "
            "openai/ID, another vendor's KIND/ID, or compatible/ID for the server at "
            "$OPENAI_BASE_URL, or give no model."
        )
    if name not in known_models(runtime.agents()):
        cost = "read or download" if kind == "local" else "call with its cloud credentials"
        raise ForbiddenError(
            f"A request cannot choose a {kind} model, which the server would {cost}. "
            "Start the server with PAGEFAULT_MODEL, or use 'pagefault agents change --model'."
        )

"""Which of an agent's settings the agents of further people have, and how they follow a change."""

from collections.abc import Mapping
from typing import Any

from sqlmodel import Session, col, select

from pagefault.foundation import lanes
from pagefault.foundation.database import Database
from pagefault.foundation.errors import ConflictError, PagefaultError
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.people import PersonRow, further_agents
from pagefault.runtime.settings import Settings, checked_settings
from pagefault.runtime.spending.policy import CAP_NAMES

_KEPT_BACK = {"person", "shared", "max_people", "lesson_archive", "trusted_sources", *CAP_NAMES}
_TOGETHER = (
    # An address belongs to its model, and must never be sent another vendor's key.
    ("model", "base_url", "summary_model", "summary_base_url"),
    ("compact_at", "compact_to"),
)
_ALONE = Settings.model_fields.keys() - _KEPT_BACK.union(*_TOGETHER)


def inherited(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in _KEPT_BACK}


def pass_on_settings(db: Database, row: AgentRow, before: Mapping[str, Any]) -> list[int]:
    """Inside the write that changed them. What was set on one person's agent stays. Returns the
    ids of the further agents."""
    with db.write() as session:
        if row.settings.get("person") != before.get("person"):
            _rename_person(session, row)
        ids = list(session.exec(further_agents(row.id)))
        db.add_lanes(*map(lanes.agent, ids))
        old, new = (
            checked_settings(before).model_dump(),
            checked_settings(row.settings).model_dump(),
        )
        groups = (*_TOGETHER, *([name] for name in _ALONE))
        changed = [group for group in groups if any(old[name] != new[name] for name in group)]
        for further in _further(session, row.id) if changed else ():
            own = checked_settings(further.settings).model_dump()
            names = {n for group in changed if all(own[n] == old[n] for n in group) for n in group}
            kept = {name: value for name, value in further.settings.items() if name not in names}
            further.settings = kept | {n: v for n, v in row.settings.items() if n in names}
            if names & {"model", "context_tokens"}:
                further.observed = {}
    return ids


def hand_down_caps(session: Session, first: AgentRow) -> None:
    """For a first agent that is being deleted, so that the others never spend without a bound."""
    caps = {name: first.settings[name] for name in CAP_NAMES if name in first.settings}
    for further in _further(session, first.id):
        further.settings = caps | further.settings


def _further(session: Session, first_id: int) -> list[AgentRow]:
    return list(
        session.exec(select(AgentRow).where(col(AgentRow.id).in_(further_agents(first_id))))
    )


def _rename_person(session: Session, row: AgentRow) -> None:
    name, link = row.settings.get("person"), session.get(PersonRow, row.id)
    if link and not name:
        raise PagefaultError("This agent was made for one person. Name another, or delete it.")
    first = session.get_one(AgentRow, link.first_id) if link else row
    taken = session.exec(select(PersonRow).filter_by(first_id=first.id, name=name)).first()
    if taken or (link and first.settings.get("person") == name):
        raise ConflictError("That person has an agent already. Delete it, or change its person.")
    if link:
        link.name = str(name)

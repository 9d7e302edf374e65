"""What an agent has learned: facts and the user's changes to them, lessons, and the feed of all."""

from typing import Literal

from fastapi import APIRouter
from pydantic import Field

from pagefault.memory_tiers.archival.knowledge.fact_store import Fact
from pagefault.memory_tiers.archival.knowledge.graph import Entity
from pagefault.memory_tiers.archival.knowledge.lessons import Lesson
from pagefault.memory_tiers.archival.knowledge.retention import ORDINARY
from pagefault.memory_tiers.learned import Change, Kind
from pagefault.server.routing import Body, Caller, Limit, TheAgent, TheBlocks

router = APIRouter(prefix="/agents/{agent_id}", tags=["Knowledge"])


class Seen(Body):
    if_version: str | None = Field(None, description="If it has another by now, the answer is 409.")


class Statement(Body):
    subject: str
    relation: str
    value: str
    since: str | None = None
    single: bool | None = None
    importance: int = ORDINARY
    expires_at: str | None = None


class Correction(Seen):
    subject: str | None = None
    relation: str | None = None
    value: str | None = None
    since: str | None = None


class Ending(Seen):
    at: str | None = None


@router.get("/facts")
def list_facts(agent: TheAgent, as_of: str | None = None, past: bool = False) -> list[Fact]:
    """Those that hold now, or held at `as_of`. With `past`, all that ever held."""
    return agent.facts.all(as_of=as_of, past=past)


@router.get("/facts/latest")
def latest_facts(
    agent: TheAgent,
    query: str = "",
    when: Literal["current", "planned", "past"] | None = None,
    before: str | None = None,
    limit: Limit = 50,
) -> list[Fact]:
    """One page, the last one learned first. `before` is the ref that ended the page before."""
    return agent.facts.latest(query, when=when, before=before, limit=limit)


@router.get("/facts/timeline")
def timeline(agent: TheAgent, entity: str) -> list[Fact]:
    return agent.facts.timeline(entity)


@router.post("/facts")
def add_fact(agent: TheAgent, body: Statement) -> Fact:
    """Core memory follows at once."""
    return agent.facts.add(**dict(body), update_core=True)


@router.post("/facts/{ref}/correct")
def correct_fact(agent: TheAgent, ref: str, body: Correction) -> Fact:
    """It was wrong. Returns the fact that takes its place."""
    return agent.facts.correct(ref, **dict(body))


@router.post("/facts/{ref}/end")
def end_fact(agent: TheAgent, ref: str, body: Ending | None = None) -> Fact:
    """It held until now, or until `at`."""
    return agent.facts.end(ref, **dict(body or {}))


@router.post("/facts/{ref}/withdraw")
def withdraw_fact(agent: TheAgent, ref: str, body: Seen | None = None) -> Fact:
    """It never held."""
    return agent.facts.withdraw(ref, **dict(body or {}))


@router.post("/facts/{ref}/restore")
def restore_fact(agent: TheAgent, ref: str, body: Seen | None = None) -> Fact:
    """Undo a supersession."""
    return agent.facts.restore(ref, **dict(body or {}))


@router.get("/entities")
def list_entities(agent: TheAgent) -> list[Entity]:
    return agent.facts.entities()


@router.get("/lessons")
def list_lessons(agent: TheAgent) -> list[Lesson]:
    return agent.lessons.all()


@router.get("/learned")
def list_changes(
    blocks: TheBlocks,
    access: Caller,
    agent: TheAgent,
    kind: Kind | None = None,
    before: str | None = None,
    limit: Limit = 20,
) -> list[Change]:
    """Newest first. `before` is the `cursor` that ended the page before."""
    return blocks.with_refusals(access, agent.learned.list(limit=limit, before=before, kind=kind))


@router.post("/learned/{change_id}/undo")
def undo_change(
    blocks: TheBlocks, access: Caller, agent: TheAgent, change_id: str, body: Seen | None = None
) -> None:
    """Take back this one change. If that cannot be done, the answer is 409 with the cause."""
    with blocks.guarding(access, agent.learned.get(change_id).block_id):
        agent.learned.undo(change_id, **dict(body or {}))

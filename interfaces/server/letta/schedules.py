"""Scheduled messages, each of which is a job."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field, model_validator

from pagefault.agents.agent import Agent
from pagefault.agents.jobs import Job
from pagefault.foundation.errors import PagefaultError
from pagefault.server.letta.fields import Fields, Id, Paging
from pagefault.server.letta.inputs import NewMessage, joined
from pagefault.server.routing import TheAgent, TheBookmarks

router = APIRouter(prefix="/agents/{agent_id}/schedule")

# As seconds this is the year 5138, and as milliseconds 1973, so neither can be taken for the other.
_MILLISECONDS_FROM = 1e11


class When(Fields):
    type: Literal["one-time", "recurring"] | None = None
    cron_expression: str | None = Field(None, description="In UTC, as in Letta.")
    scheduled_at: float | None = Field(
        None, ge=0, lt=1e14, description="Milliseconds or seconds since 1970."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        needed = "cron_expression" if self.type == "recurring" else "scheduled_at"
        if self.type and getattr(self, needed) is None:
            raise PagefaultError(f"A {self.type} schedule needs {needed}. Give it, or change type.")
        return self

    def moment(self) -> datetime | None:
        if (at := self.scheduled_at) is None:
            return None
        return datetime.fromtimestamp(at / 1000 if at >= _MILLISECONDS_FROM else at, UTC)


class NewSchedule(Fields):
    messages: list[NewMessage]
    schedule: When

    tuning = frozenset({"max_steps", "include_return_message_types"})

    def prompt(self) -> str:
        return joined([m.model_copy(update={"content": m.only_text()}) for m in self.messages])


class Scheduled(BaseModel):
    id: str
    agent_id: str
    message: dict[str, Any]
    schedule: dict[str, Any]
    next_scheduled_time: datetime | None
    next_scheduled_at: datetime | None


class Schedules(BaseModel):
    scheduled_messages: list[Scheduled]
    has_next_page: bool


@router.post("")
def create_schedule(agent: TheAgent, body: NewSchedule, response: Response) -> Scheduled:
    body.report(response)
    when = body.schedule
    job = agent.jobs.add(body.prompt(), cron=when.cron_expression, at=when.moment(), timezone="UTC")
    return _scheduled(agent, job)


@router.get("")
def list_schedules(
    bookmarks: TheBookmarks, agent: TheAgent, query: Annotated[Paging, Query()]
) -> Schedules:
    """Jobs that are still to run by a cron line or at a time. /jobs lists every job."""
    jobs = [job for job in agent.jobs.list() if job.status != "done" and (job.cron or job.once_at)]
    cursor = query.cursor(bookmarks)
    page = cursor.page_of_list(f"jobs {agent.id}", jobs)
    goes_on = bool(page) and page[-1] != jobs[0 if cursor.newest_first else -1]
    shown = [_scheduled(agent, job) for job in page]
    return Schedules(scheduled_messages=shown, has_next_page=goes_on)


@router.get("/{schedule_id}")
def get_schedule(agent: TheAgent, schedule_id: Id) -> Scheduled:
    return _scheduled(agent, agent.jobs.get(schedule_id))


@router.delete("/{schedule_id}")
def delete_schedule(agent: TheAgent, schedule_id: Id) -> dict[str, bool]:
    agent.jobs.remove(schedule_id)
    return {"success": True}


def _scheduled(agent: Agent, job: Job) -> Scheduled:
    when: dict[str, Any] = {"type": "recurring", "cron_expression": job.cron or job.schedule}
    if job.once_at:
        when = {"type": "one-time", "scheduled_at": job.once_at.timestamp() * 1000}
    return Scheduled(
        id=f"schedule-{job.id}",
        agent_id=f"agent-{agent.id}",
        message={"messages": [{"role": "user", "content": job.prompt}]},
        schedule=when,
        next_scheduled_time=job.next_run,
        next_scheduled_at=job.next_run,
    )

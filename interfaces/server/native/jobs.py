"""An agent's jobs and their runs."""

from dataclasses import fields
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field, create_model

from pagefault.agents.jobs import Job, JobRun
from pagefault.server.routing import Body, Limit, Offset, TheAgent

router = APIRouter(prefix="/agents/{agent_id}/jobs", tags=["Jobs"])


class NewJob(Body):
    """One of `cron`, `every` and `at`. Only the operator can give a job a webhook or a trigger."""

    prompt: str
    cron: str | None = None
    every: str | None = None
    at: str | None = None
    timezone: str | None = None
    name: str | None = None
    heartbeat: bool = False
    until_done: bool = False
    max_runs: int | None = Field(None, lt=2**31)


class Zone(Body):
    timezone: str


# A webhook's address may hold a secret of the operator's.
_SHOWN: dict[str, Any] = {f.name: f.type for f in fields(Job) if f.repr and f.name != "webhook"}
_SHOWN |= {"trigger": str | None, "version": str}
ShownJob: Any = create_model("Job", **_SHOWN)

Seen = Annotated[str | None, Query(description="If the job has another `version`, 409.")]


@router.get("", response_model=list[ShownJob])
def list_jobs(agent: TheAgent) -> list[Job]:
    return agent.jobs.list()


@router.get("/latest", response_model=list[ShownJob])
def latest_jobs(agent: TheAgent, limit: Limit = 50, offset: Offset = 0) -> list[Job]:
    """The last one added first. Those that are done come after the rest."""
    return agent.jobs.latest(limit=limit, offset=offset)


@router.post("", response_model=ShownJob)
def add_job(agent: TheAgent, body: NewJob) -> Job:
    return agent.jobs.add(**dict(body))


@router.patch("/{job}", response_model=ShownJob)
def set_job_timezone(agent: TheAgent, job: str, body: Zone, if_version: Seen = None) -> Job:
    return agent.jobs.set_timezone(job, body.timezone, if_version=if_version)


@router.delete("/{job}")
def remove_job(agent: TheAgent, job: str, if_version: Seen = None) -> None:
    agent.jobs.remove(job, if_version=if_version)


@router.post("/{job}/pause", response_model=ShownJob)
def pause_job(agent: TheAgent, job: str, if_version: Seen = None) -> Job:
    return agent.jobs.pause(job, if_version=if_version)


@router.post("/{job}/resume", response_model=ShownJob)
def resume_job(agent: TheAgent, job: str, if_version: Seen = None) -> Job:
    return agent.jobs.resume(job, if_version=if_version)


@router.get("/{job}/runs")
def list_runs(agent: TheAgent, job: str, limit: Limit = 50, offset: Offset = 0) -> list[JobRun]:
    """The latest, oldest first. `offset` skips the very latest."""
    return agent.jobs.history(job, last=limit, offset=offset)


@router.post("/{job}/runs")
def run_job(agent: TheAgent, job: str, if_version: Seen = None) -> JobRun:
    """Start a run now, beside the schedule."""
    return agent.jobs.run(job, wait=False, if_version=if_version)

"""An agent's jobs and their runs."""

from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel, Field

from pagefault.agents.jobs import JobRun
from pagefault.server.depends import TheAgent
from pagefault.server.native.shapes import Body, Limit

router = APIRouter(prefix="/agents/{agent_id}/jobs", tags=["Jobs"])


class NewJob(Body):
    """One of `cron`, `every` and `at`. Only the operator can give a job a webhook."""

    prompt: str
    cron: str | None = None
    every: str | None = None
    at: str | None = None
    timezone: str | None = None
    name: str | None = None
    heartbeat: bool = False
    until_done: bool = False
    max_runs: int | None = Field(None, lt=2**31)


class Job(BaseModel, from_attributes=True):
    id: str
    name: str
    prompt: str
    schedule: str
    timezone: str
    status: str
    reason: str | None
    next_run: datetime | None
    runs: int
    conversation: str
    set_by: str
    heartbeat: bool
    until_done: bool
    max_runs: int | None


@router.get("")
def list_jobs(agent: TheAgent) -> list[Job]:
    return [Job.model_validate(job) for job in agent.jobs.list()]


@router.post("")
def add_job(agent: TheAgent, body: NewJob) -> Job:
    return Job.model_validate(agent.jobs.add(**dict(body)))


@router.delete("/{job}")
def remove_job(agent: TheAgent, job: str) -> None:
    agent.jobs.remove(job)


@router.post("/{job}/pause")
def pause_job(agent: TheAgent, job: str) -> Job:
    return Job.model_validate(agent.jobs.pause(job))


@router.post("/{job}/resume")
def resume_job(agent: TheAgent, job: str) -> Job:
    return Job.model_validate(agent.jobs.resume(job))


@router.get("/{job}/runs")
def list_runs(agent: TheAgent, job: str, limit: Limit = 50) -> list[JobRun]:
    """The latest, oldest first."""
    return agent.jobs.history(job, last=limit)


@router.post("/{job}/runs")
def run_job(agent: TheAgent, job: str) -> JobRun:
    """Start a run now, beside the schedule."""
    return agent.jobs.run(job, wait=False)

"""The routes that show an agent's grants, skills and channels, and let people in on those.

Grants and channels name the server's folders, other agents and other people, so they take a full
token."""

from dataclasses import dataclass

from fastapi import APIRouter

from pagefault.channels.manager import Contact
from pagefault.foundation.files import Skipped
from pagefault.server.routing import Body, Caller, Limit, Offset, TheAgent, TheRuntime
from pagefault.tools.grants import GRANTS

router = APIRouter(prefix="/inspector/agents/{agent_id}", include_in_schema=False)


@dataclass(frozen=True)
class GrantLine:
    name: str
    about: str
    value: str


@dataclass(frozen=True)
class ChannelLine:
    platform: str
    account: str
    is_served: bool
    stuck: int
    error: str | None


@dataclass(frozen=True)
class Reach:
    grants: list[GrantLine]
    channels: list[ChannelLine]
    unused_skills: list[Skipped]


@dataclass(frozen=True)
class SkillLine:
    name: str
    description: str
    version: int
    author: str


@dataclass(frozen=True)
class ContactLine:
    platform: str
    contact: Contact


class Pairing(Body):
    code: str
    owner: bool = False


@router.get("/reach")
def get_reach(runtime: TheRuntime, access: Caller, agent: TheAgent) -> Reach:
    access.require_full("read grants and channels")
    grants, channels = agent.grants.in_words(), runtime.channels.without_contacts(agent.id)
    return Reach(
        [GrantLine(name, GRANTS[name].about, value) for name, value in grants.items()],
        [ChannelLine(c.platform, c.account, c.is_served, c.stuck, c.error) for c in channels],
        agent.skills.skipped(),
    )


@router.get("/skills")
def list_skills(agent: TheAgent, offset: Offset = 0, limit: Limit = 50) -> list[SkillLine]:
    skills = agent.skills.page(limit, offset)
    return [SkillLine(s.name, s.description, s.version, s.author) for s in skills]


@router.get("/skills/{name}/instructions")
def get_instructions(agent: TheAgent, name: str) -> str:
    return agent.skills.get(name).instructions


@router.get("/contacts")
def list_contacts(
    runtime: TheRuntime, access: Caller, agent: TheAgent, offset: Offset = 0, limit: Limit = 50
) -> list[ContactLine]:
    access.require_full("read who is paired")
    page = runtime.channels.page_of_contacts(agent.id, limit, offset)
    return [ContactLine(platform, contact) for platform, contact in page]


@router.post("/channels/{platform}/pair")
def pair(
    runtime: TheRuntime, access: Caller, agent: TheAgent, platform: str, body: Pairing
) -> None:
    access.require_full("let people in")
    runtime.channels.pair(agent.id, platform, body.code, owner=body.owner)


@router.delete("/channels/{platform}/waiting")
def refuse(runtime: TheRuntime, access: Caller, agent: TheAgent, platform: str, code: str) -> None:
    access.require_full("turn people away")
    runtime.channels.refuse(agent.id, platform, code)


@router.delete("/channels/{platform}/contacts")
def revoke(runtime: TheRuntime, access: Caller, agent: TheAgent, platform: str, id: str) -> None:
    access.require_full("turn people away")
    runtime.channels.revoke(agent.id, platform, id)

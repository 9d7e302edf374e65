"""Conversations: listing, starting, renaming and deleting them, and reading their messages."""

from typing import Annotated

from fastapi import APIRouter, Query

from pagefault.agents.erasure.report import ErasureReport
from pagefault.foundation.pagination import Cursor
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.server.agents import visible_report
from pagefault.server.conversations import (
    Conversation,
    conversation_named,
    conversations_of,
    without_own_messages,
)
from pagefault.server.history import StoredMessage
from pagefault.server.routing import Body, Caller, Limit, Offset, TheAgent, TheHistory, provided
from pagefault.server.threads import Thread, Threads

router = APIRouter(prefix="/agents/{agent_id}", tags=["Conversations"])

Which = Annotated[str, Query(description="Its name or its id.")]
Ref = Annotated[str | None, Query(description="A message's ref, such as m12.")]


class NewConversation(Body):
    name: str | None = None


class Renaming(Body):
    name: str


class Deletion(Body):
    preview: bool = False
    confirm: str | None = None


@router.get("/conversations")
def list_conversations(agent: TheAgent) -> list[str]:
    return agent.conversations()


@router.get("/conversations/page")
def page_of_conversations(
    agent: TheAgent,
    limit: Limit = 50,
    offset: Offset = 0,
    search: Annotated[str, Query(description="Part of the name.")] = "",
) -> list[Conversation]:
    """The main one, then people's, then those of jobs and other agents, then tasks."""
    return conversations_of(agent, limit, offset, search)


@router.get("/conversations/find")
def find_conversation(agent: TheAgent, conversation: Which = MAIN, at: Ref = None) -> Conversation:
    """With `at`, the one that holds that message."""
    return conversation_named(agent, conversation, at)


@router.post("/conversations")
def start_conversation(agent: TheAgent, body: NewConversation) -> Conversation:
    """Unless it exists. Without a name it gets a free one."""
    return conversation_named(agent, agent.start_conversation(body.name))


@router.post("/conversations/{conversation_id}/rename")
def rename_conversation(agent: TheAgent, conversation_id: str, body: Renaming) -> Conversation:
    id = conversation_named(agent, conversation_id).id
    agent.rename_conversation(id, body.name)
    return conversation_named(agent, id)


@router.post("/conversations/{conversation_id}/delete")
def delete_conversation(
    access: Caller, agent: TheAgent, conversation_id: str, body: Deletion
) -> ErasureReport:
    """Erase it, for good. The report counts its messages, and lists only what else goes."""
    report = agent.delete_conversation(conversation_id, **dict(body))
    return without_own_messages(visible_report(access, report))


@router.get("/thread")
def thread(
    threads: Annotated[Threads, provided(Threads)],
    agent: TheAgent,
    conversation: Which = MAIN,
    before: Ref = None,
    after: Ref = None,
    at: Ref = None,
    limit: Limit = 50,
) -> Thread:
    """A page of messages with the state of their turns: the latest, or those before, after or
    around a ref. With `at`, the conversation is the one that holds that message."""
    return threads.read(agent, conversation, limit, before=before, after=after, at=at)


@router.get("/transcript")
def transcript(
    history: TheHistory,
    agent: TheAgent,
    conversation: str = MAIN,
    before: Annotated[str | None, Query(description="The id of a message.")] = None,
    limit: Limit = 50,
) -> list[StoredMessage]:
    """A conversation's latest messages, oldest first."""
    cursor = Cursor(before=before, limit=limit, from_the_end=True)
    return history.messages(agent, cursor, conversation)

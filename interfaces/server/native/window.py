"""What is in an agent's window, what was at a past step, and what its refs open to."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Response

from pagefault.foundation.messages import ToolCall
from pagefault.memory_tiers.items.item import Item
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.events import Compacted
from pagefault.runtime.model import ToolSchema
from pagefault.runtime.prompt.context import Context
from pagefault.server.explanations import CoreEdits, Explanations, Recollection, Step
from pagefault.server.history import StoredMessage, image_of, sources_of, stored_item
from pagefault.server.routing import Limit, Offset, TheAgent, image_response, provided

router = APIRouter(prefix="/agents/{agent_id}", tags=["The window"])

Number = Annotated[int, Query(ge=1)]
TheExplanations = Annotated[Explanations, provided(Explanations)]


@dataclass(frozen=True)
class PromptMessage:
    role: str
    text: str
    calls: list[ToolCall]
    images: int


@dataclass(frozen=True)
class WindowMap:
    """In tokens."""

    window: int
    output: int
    used: int
    sections: dict[str, int]
    refs: tuple[str, ...]
    section_refs: dict[str, list[str]]


@dataclass(frozen=True)
class Window(WindowMap):
    """The fields from `context_window_size_max` on are Letta's names for the same."""

    system: str
    tools: tuple[ToolSchema, ...]
    messages: list[PromptMessage]
    prompt: str
    context_window_size_max: int
    context_window_size_current: int
    num_messages: int
    num_tokens_system: int
    num_tokens_core_memory: int
    num_tokens_summary_memory: int
    num_tokens_functions_definitions: int
    num_tokens_messages: int
    system_prompt: str


@dataclass(frozen=True)
class WorkingState:
    task_note: str
    summary: Item | None
    pins: list[tuple[str, int]]


@dataclass(frozen=True)
class PageOfText:
    ref: str
    number: int
    pages: int
    text: str
    shown: str


@router.get("/context")
def context(agent: TheAgent, conversation: str = MAIN) -> Window:
    """What the next message would be appended to."""
    return _window(agent.context(conversation))


@router.get("/context/map")
def context_map(agent: TheAgent, conversation: str = MAIN) -> WindowMap:
    """The sizes and refs of `/context`, without its texts."""
    return _map(agent.context(conversation))


@router.get("/turns/{turn_id}/steps")
def steps(explanations: TheExplanations, agent: TheAgent, turn_id: str) -> list[Step]:
    """The requests that were answered, and the last one whatever came of it."""
    return explanations.steps(agent, turn_id)


@router.get("/turns/{turn_id}/recalled")
def recalled(explanations: TheExplanations, agent: TheAgent, turn_id: str) -> list[Recollection]:
    """What automatic recall brought up for the turn's message, and why, as recorded then."""
    return explanations.recalled(agent, turn_id)


@router.get("/turns/{turn_id}/core-edits")
def core_edits(
    explanations: TheExplanations, agent: TheAgent, turn_id: str, step: Number = 1
) -> CoreEdits:
    """How core memory differs from the system text of one step."""
    return explanations.core_edits(agent, turn_id, step)


@router.get("/turns/{turn_id}/context")
def past_context(agent: TheAgent, turn_id: str, step: Number = 1) -> Window:
    """Exactly what the model was sent at one step of a turn."""
    return _window(agent.turns.context(turn_id, step))


@router.get("/working")
def working_memory(agent: TheAgent, conversation: str = MAIN) -> WorkingState:
    working, where = agent.working, {"conversation": conversation}
    return WorkingState(working.task_note(**where), working.summary(**where), working.pins(**where))


@router.post("/working/compact")
def compact(agent: TheAgent, conversation: str = MAIN) -> Compacted | None:
    """Fold every finished exchange into the summary now."""
    return agent.working.compact(conversation=conversation)


@router.get("/pages/{ref}")
def open_page(agent: TheAgent, ref: str, page: Number = 1) -> PageOfText:
    """What `page_in` would show the model. The window stays as it is."""
    found = agent.page(ref, page)
    return PageOfText(found.ref, found.number, found.pages, found.text, found.shown)


@router.get("/items/{ref}")
def get_item(agent: TheAgent, ref: str) -> StoredMessage:
    return stored_item(agent, ref)


@router.get("/items/{ref}/images/{number}", response_class=Response)
def item_image(agent: TheAgent, ref: str, number: int) -> Response:
    """One of a message's images, counted from 1."""
    return image_response(image_of(agent, ref, number))


@router.get("/items/{ref}/sources")
def item_sources(
    agent: TheAgent, ref: str, limit: Limit | None = None, offset: Offset = 0
) -> list[StoredMessage]:
    """One level of the tree: for a summary, the summary before it and the messages it covers."""
    return sources_of(agent, ref, limit, offset)


def _map(context: Context) -> WindowMap:
    sizes = context.window, context.output, context.used, context.sections
    return WindowMap(*sizes, context.refs, context.section_refs)


def _window(context: Context) -> Window:
    tokens = context.sections
    frame = sum(tokens[section] for section in ("system", "core", "summary", "tools"))
    return Window(
        **vars(_map(context)),
        system=context.system,
        tools=context.tools,
        messages=[PromptMessage(m.role, m.text, m.calls, len(m.images)) for m in context.messages],
        prompt=context.prompt,
        context_window_size_max=context.window,
        context_window_size_current=context.used,
        num_messages=len(context.messages),
        num_tokens_system=tokens["system"],
        num_tokens_core_memory=tokens["core"],
        num_tokens_summary_memory=tokens["summary"],
        num_tokens_functions_definitions=tokens["tools"],
        num_tokens_messages=context.used - frame,
        system_prompt=context.system,
    )

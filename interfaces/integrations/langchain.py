"""A chat history, a retriever and agent middleware for LangChain. Needs the extra `langchain`."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from inspect import signature
from itertools import chain, zip_longest
from typing import Any, Literal
from uuid import NAMESPACE_OID, uuid5

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.callbacks import CallbackManagerForRetrieverRun
from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.documents import Document
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    merge_message_runs,
    message_chunk_to_message,
    message_to_dict,
    messages_from_dict,
)
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.config import get_config
from langgraph.runtime import Runtime, get_runtime
from pydantic import Field
from pydantic_core import to_jsonable_python

from pagefault.agents.agent import Agent
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.messages import Message, Text, ToolCall, ToolResult
from pagefault.foundation.text import storable
from pagefault.memory_tiers.items.item import Hit, Item
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.external_thread import (
    MEMORY_TOOLS,
    ExternalMessage,
    ExternalThread,
    Outgoing,
)
from pagefault.runtime.model import ToolSchema
from pagefault.runtime.prompt.recall import search_messages

__all__ = ["PagefaultChatMessageHistory", "PagefaultMiddleware", "PagefaultRetriever"]

_KEY = "langchain"
_ROLES = {"ai": "assistant", "tool": "tool", "function": "tool", "system": "system"}
_ATTACHMENT_GONE = "[An attachment, which is no longer in view.]"
_ATTACHMENT_TOKENS = 1_000
"""A guess, for each image or file."""


class PagefaultMiddleware(AgentMiddleware[Any, Any]):
    """Each thread is a conversation of `agent`, whose settings give the budget and whose model
    writes the summaries. `agent` may be a function that picks one by LangGraph's runtime.

    With `tools`, the model can search past messages and open what was cut or summarized.
    """

    def __init__(
        self, agent: Agent | Callable[[Runtime[Any]], Agent], *, tools: bool = True
    ) -> None:
        self._agent = agent
        # A result's artifact, which the model does not see, names the items that it quotes.
        functions: dict[str, Any] = {"page_in": self._page_in, "conversation_search": self._search}
        offered = [
            StructuredTool.from_function(each, name=name, response_format="content_and_artifact")
            for name, each in functions.items()
        ]
        self.tools = offered if tools else []

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(self._fitted(request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await handler(await asyncio.to_thread(self._fitted, request))

    def after_agent(self, state: Any, runtime: Runtime[Any]) -> None:
        with self._thread() as thread:
            thread.record(external_messages(state["messages"]))

    async def aafter_agent(self, state: Any, runtime: Runtime[Any]) -> None:
        await asyncio.to_thread(self.after_agent, state, runtime)

    def _fitted(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        given = external_messages(request.messages)
        instructions = _instructions([request.system_message, *request.messages])
        tools = [_schema(tool) for tool in request.tools]
        with self._thread() as thread:
            system, outgoing = thread.fit(given, instructions, tools)
        sent = _to_send(outgoing, request.messages)
        return request.override(system_message=SystemMessage(system), messages=sent)

    def _chosen_agent(self) -> Agent:
        return self._agent if isinstance(self._agent, Agent) else self._agent(get_runtime())

    @contextmanager
    def _thread(self) -> Iterator[ExternalThread]:
        agent = self._chosen_agent()
        thread_id = get_config().get("configurable", {}).get("thread_id")
        with agent.working.leased(MAIN if thread_id is None else str(thread_id)) as leased:
            yield ExternalThread(leased, agent.id)

    def _page_in(self, ref: str, page: int = 1) -> tuple[str, list[str]]:
        """Open a ref you saw, such as m12 or s40, a page at a time."""
        try:
            opened = self._chosen_agent().page(ref, page)
        except PagefaultError as error:
            return str(error), []
        return opened.shown, list(opened.quotes)

    def _search(self, query: str) -> tuple[str, list[str]]:
        """Search all past messages."""
        found = search_messages(self._chosen_agent().setup(), query)
        return found.text() or "Nothing found.", list(found.quotes)


def external_messages(messages: Sequence[BaseMessage]) -> list[ExternalMessage]:
    found: list[ExternalMessage] = []
    first = next((message.id for message in messages if message.id), None)
    for message in messages:
        if not isinstance(message, SystemMessage):
            # Other middleware may add a message with no id, which is then known by its text and a
            # neighbour's id. That id is not stored, so the hash can confirm no guess at the text.
            place = found[-1].id if found else ("before", first)
            id = message.id or str(uuid5(NAMESPACE_OID, ascii((place, message.text))))
            found.append(_external(id, message))
    return found


def _instructions(messages: Sequence[BaseMessage | None]) -> str:
    return "\n\n".join(message.text for message in messages if isinstance(message, SystemMessage))


def _schema(tool: BaseTool | dict[str, Any]) -> ToolSchema:
    if isinstance(tool, dict):
        return ToolSchema(str(tool.get("name") or tool.get("function") or tool), "", tool)
    function = convert_to_openai_function(tool)
    return ToolSchema(tool.name, tool.description, function.get("parameters", {}))


def _to_send(outgoing: Sequence[Outgoing], originals: Sequence[BaseMessage]) -> list[Any]:
    """Neighbours of one role are joined, since some servers want roles to alternate."""
    by_id = {message.id: message for message in originals}
    messages = [
        _with_heading(by_id[each.original], each.heading)
        if each.original and each.original in by_id
        else _rebuilt(each.message)
        for each in outgoing
    ]
    return list(merge_message_runs(messages, chunk_separator="\n\n"))


def _external(id: str, message: BaseMessage) -> ExternalMessage:
    text = str(message.text)
    if isinstance(message, AIMessage):
        calls = (
            ToolCall(call["id"] or "", call["name"], _json(call["args"]))
            for call in message.tool_calls
        )
        reply = Message("assistant", (Text(text), *calls))
        return ExternalMessage(id, reply, unseen_tokens=_reasoning_tokens(message))
    unseen = _ATTACHMENT_TOKENS * sum(block["type"] != "text" for block in _blocks(message))
    if isinstance(message, ToolMessage):
        result = ToolResult(message.tool_call_id, text, message.status == "error")
        return ExternalMessage(
            id, Message("tool", (result,)), message.name, unseen, _quotes(message)
        )
    return ExternalMessage(id, Message("user", (Text(text),)), unseen_tokens=unseen)


def _quotes(result: ToolMessage) -> list[str]:
    is_ours = result.name in MEMORY_TOOLS and isinstance(result.artifact, list)
    return [ref for ref in result.artifact if isinstance(ref, str)] if is_ours else []


def _reasoning_tokens(message: AIMessage) -> int:
    """At least 1 if it holds anything of its vendor's, which may have to be sent back."""
    if isinstance(message.content, str) and not any(message.additional_kwargs.values()):
        return 0
    if usage := message.usage_metadata:
        return max(
            usage.get("output_token_details", {}).get("reasoning", usage["output_tokens"]), 1
        )
    return max(sum(len(str(b)) for b in _blocks(message) if b["type"] == "reasoning") // 4, 1)


def _blocks(message: BaseMessage) -> Sequence[Any]:
    return () if isinstance(message.content, str) else list(message.content_blocks)


def _json(arguments: object) -> str:
    return storable(json.dumps(arguments, ensure_ascii=False, default=str))


def _with_heading(message: BaseMessage, heading: str) -> BaseMessage:
    """Only a message with attachments has one to add, and its content is a list."""
    if not heading:
        return message
    content = [{"type": "text", "text": heading}, *message.content]
    return message.model_copy(update={"content": content})


def _rebuilt(message: Message) -> BaseMessage:
    if isinstance(first := message.parts[0], ToolResult):
        status: Any = "error" if first.is_error else "success"
        return ToolMessage(first.text, tool_call_id=first.call_id, status=status)
    if message.role == "user":
        is_only_a_heading = message.text.partition("\n")[1:] == ("\n", "")
        return HumanMessage(message.text + (_ATTACHMENT_GONE if is_only_a_heading else ""))
    calls = [{"id": c.id, "name": c.name, "args": json.loads(c.arguments)} for c in message.calls]
    return AIMessage(message.text, tool_calls=calls)


class PagefaultChatMessageHistory(BaseChatMessageHistory):
    """Messages come back as they were given. `last` keeps `messages` to so many of the newest."""

    def __init__(self, agent: Agent, conversation: str = MAIN, *, last: int | None = None) -> None:
        self._memory = agent.memory()
        self._conversation = conversation
        self._last = last
        self._memory.conversations.open(conversation)

    @property
    def messages(self) -> list[BaseMessage]:  # type: ignore[override, unused-ignore]
        items = self._memory.recall.messages(conversation=self._conversation, last=self._last)
        found = [message for item in items if (message := _message(item))]
        # Providers refuse a result whose call is cut off.
        while self._last and found and found[0].type == "tool":
            del found[0]
        return found

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        plain = [_plain(message_chunk_to_message(message)) for message in messages]
        self._memory.recall.add(plain, conversation=self._conversation)

    def clear(self) -> None:
        """Start afresh. Search still finds the old messages, until `Agent.forget` erases them."""
        self._memory.conversations.start_over(self._conversation)


def _plain(message: BaseMessage) -> dict[str, Any]:
    whole = to_jsonable_python(message_to_dict(message), fallback=str, bytes_mode="base64")
    if isinstance(message.content, str):
        del whole["data"]["content"]
    role = _ROLES.get(message.type, "user")
    return {"role": role, "content": str(message.text), "metadata": {_KEY: whole}}


def _message(item: Item) -> BaseMessage | None:
    """Of messages that were stored in another way, just the text."""
    if whole := item.metadata.get(_KEY):
        return messages_from_dict([whole | {"data": {"content": item.text} | whole["data"]}])[0]
    kind = {"user": HumanMessage, "assistant": AIMessage}.get(item.role or "")
    return kind(content=item.text, id=item.id) if kind and item.text else None


class PagefaultRetriever(BaseRetriever):
    """Finds notes, facts and documents in archival memory, and past messages in recall memory."""

    agent: Agent
    k: int = 4
    tiers: tuple[Literal["archival", "recall"], ...] = ("archival", "recall")
    search_kwargs: dict[str, Any] = Field(default_factory=dict)
    """For each tier's `search`, such as `tags` or `after`. A tier that lacks one is left out."""

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun
    ) -> list[Document]:
        options = dict(self.search_kwargs)
        k = options.pop("k", self.k)  # Where LangChain's own retrievers take it.
        searches = [getattr(self.agent, tier).search for tier in self.tiers]
        able = [each for each in searches if options.keys() <= signature(each).parameters.keys()]
        if not able:
            raise PagefaultError(
                f"No search of {' or '.join(self.tiers)} memory takes {', '.join(options)}. "
                "Use filters such as tags, metadata, after and before."
            )
        found = [search(query, **({"limit": k} | options)) for search in able]
        # Scores of different searches cannot be compared, so the tiers take turns.
        return [_document(hit) for hit in chain(*zip_longest(*found)) if hit][:k]


def _document(hit: Hit) -> Document:
    about = {name: getattr(hit, name) for name in ("ref", "kind", "role", "source", "score")}
    about |= {"tags": list(hit.tags), "created_at": hit.created_at.isoformat()}
    return Document(hit.text, id=hit.id, metadata=hit.metadata | about)

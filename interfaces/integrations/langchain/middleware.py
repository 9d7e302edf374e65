"""Gives a LangChain agent a window with a token budget, summaries and recall."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import SystemMessage
from langchain_core.tools import StructuredTool
from langgraph.config import get_config
from langgraph.runtime import Runtime, get_runtime

from pagefault.agents.agent import Agent
from pagefault.foundation.errors import PagefaultError
from pagefault.integrations.langchain import messages
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.external_thread import ExternalThread
from pagefault.runtime.prompt.recall import search_messages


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
        offered = [
            StructuredTool.from_function(
                function, name=name, response_format="content_and_artifact"
            )
            for name, function in (
                ("page_in", self._page_in),
                ("conversation_search", self._search),
            )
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
            thread.record(messages.given(state["messages"]))

    async def aafter_agent(self, state: Any, runtime: Runtime[Any]) -> None:
        await asyncio.to_thread(self.after_agent, state, runtime)

    def _fitted(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        given = messages.given(request.messages)
        instructions = messages.instructions([request.system_message, *request.messages])
        tools = [messages.schema(tool) for tool in request.tools]
        with self._thread() as thread:
            system, outgoing = thread.fit(given, instructions, tools)
        sent = messages.to_send(outgoing, request.messages)
        return request.override(system_message=SystemMessage(system), messages=sent)

    def _chosen_agent(self) -> Agent:
        return self._agent if isinstance(self._agent, Agent) else self._agent(get_runtime())

    @contextmanager
    def _thread(self) -> Iterator[ExternalThread]:
        agent, thread_id = (
            self._chosen_agent(),
            get_config().get("configurable", {}).get("thread_id"),
        )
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

"""Gives a LangChain agent a window with a token budget, summaries and recall."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import SystemMessage
from langchain_core.tools import StructuredTool
from langgraph.config import get_config
from langgraph.runtime import Runtime, get_runtime

from pagefault.agents.agent import Agent
from pagefault.foundation.errors import PagefaultError
from pagefault.integrations.guest import Guest
from pagefault.integrations.langchain import messages
from pagefault.integrations.thread import Thread
from pagefault.memory_tiers.working.conversations import MAIN


class PagefaultMiddleware(AgentMiddleware[Any, Any]):
    """Each thread is a conversation of `agent`, whose settings give the budget and whose model
    writes the summaries. `agent` may be a function that picks one by LangGraph's runtime.

    With `tools`, the model can search past messages and open what was cut or summarized.
    """

    def __init__(
        self, agent: Agent | Callable[[Runtime[Any]], Agent], *, tools: bool = True
    ) -> None:
        self._agent = agent
        offered = [
            StructuredTool.from_function(self._page_in, name="page_in"),
            StructuredTool.from_function(self._search, name="conversation_search"),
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
        self._thread().record(messages.given(state["messages"]))

    async def aafter_agent(self, state: Any, runtime: Runtime[Any]) -> None:
        await asyncio.to_thread(self.after_agent, state, runtime)

    def _fitted(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        system, shown = self._thread().fit(
            messages.given(request.messages),
            messages.instructions([request.system_message, *request.messages]),
            [messages.schema(tool) for tool in request.tools],
        )
        sent = messages.to_send(shown, request.messages)
        return request.override(system_message=SystemMessage(system), messages=sent)

    def _guest(self) -> Guest:
        return Guest(self._agent if isinstance(self._agent, Agent) else self._agent(get_runtime()))

    def _thread(self) -> Thread:
        thread_id = get_config().get("configurable", {}).get("thread_id")
        return Thread(self._guest(), MAIN if thread_id is None else str(thread_id))

    def _page_in(self, ref: str, page: int = 1) -> str:
        """Open a ref you saw, such as m12 or s40, a page at a time."""
        try:
            return self._guest().agent.page(ref, page).shown
        except PagefaultError as error:
            return str(error)

    def _search(self, query: str) -> str:
        """Search all past messages."""
        return self._guest().search_messages(query)

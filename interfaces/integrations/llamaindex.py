"""A LlamaIndex memory block. Needs the extra `llamaindex`."""

import asyncio
from typing import Any

from llama_index.core.llms import ChatMessage
from llama_index.core.memory import BaseMemoryBlock
from pydantic import Field

from pagefault.agents.agent import Agent
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.prompt.recall import briefing

__all__ = ["PagefaultMemoryBlock"]

_ROLES = {"user": "user", "assistant": "assistant", "model": "assistant", "tool": "tool"}


class PagefaultMemoryBlock(BaseMemoryBlock[str]):
    """Keeps what leaves LlamaIndex's short-term memory in an agent's recall memory. It shows the
    agent's core memory, and whatever else of its memory bears on the latest request."""

    name: str = "pagefault"
    agent: Agent = Field(exclude=True)
    tokens: int = Field(default=1_000, ge=100)
    """The most that it adds to a prompt."""

    async def _aget(self, messages: list[ChatMessage] | None = None, **block_kwargs: Any) -> str:
        asked = [m.content or "" for m in messages or () if m.role.value == "user"]
        request = asked[-1] if asked else ""
        return await asyncio.to_thread(lambda: briefing(self.agent.setup(), request, self.tokens))

    async def _aput(self, messages: list[ChatMessage]) -> None:
        if spoken := [m for m in messages if m.content and m.role.value in _ROLES]:
            session = spoken[0].additional_kwargs.get("session_id") or MAIN
            plain = [{"role": _ROLES[m.role.value], "content": m.content} for m in spoken]
            await asyncio.to_thread(lambda: self.agent.recall.add(plain, conversation=session))

"""A conversation whose window this process may change, since it has the lease."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from sqlmodel import Session

from pagefault.memory_tiers.memory import AgentMemory
from pagefault.runtime.calls.caller import ModelCaller
from pagefault.runtime.prompt.setup import Setup
from pagefault.runtime.prompt.view import View
from pagefault.runtime.settings import Settings
from pagefault.runtime.watch import Watch


@dataclass
class LeasedConversation:
    """A conversation under its lease."""

    view: View
    reassemble: Callable[[], Setup]
    commit: Callable[..., AbstractContextManager[Session]]
    """A write that fails if the lease has been lost. It holds the agent's lane and any given."""
    caller: ModelCaller
    watch: Watch
    turn_id: int | None

    @property
    def setup(self) -> Setup:
        return self.view.setup

    @property
    def settings(self) -> Settings:
        return self.view.setup.settings

    @property
    def memory(self) -> AgentMemory:
        return self.view.setup.memory

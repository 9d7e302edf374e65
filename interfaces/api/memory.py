"""The memory layer, as a program holds it."""

import os
from collections.abc import Mapping
from datetime import date
from types import EllipsisType
from typing import Any, Self

from pagefault.agents.agent import Agent
from pagefault.agents.erasure.report import ErasureReport
from pagefault.agents.memory_layer import arguments, results
from pagefault.agents.memory_layer.adding import Adder
from pagefault.agents.memory_layer.arguments import CallError, Id, Messages, NoSuchMemory, Scope
from pagefault.agents.memory_layer.filters import Filter
from pagefault.agents.memory_layer.finding import WITH_TEXT, Finder
from pagefault.agents.memory_layer.memos import Memos, stands_for
from pagefault.agents.memory_layer.results import Result
from pagefault.api.runtime import Runtime
from pagefault.foundation.clock import time_zone
from pagefault.foundation.tables.memos import MemoRow
from pagefault.foundation.text import checked_text, one_line, storable
from pagefault.memory_tiers.items.fields import When, dated
from pagefault.memory_tiers.search.embedders import Embedder
from pagefault.runtime.model import Model
from pagefault.runtime.providers.choice import default_model_name
from pagefault.runtime.settings import checked_settings


class Memory:
    """Memories by user, agent and run, with the calls and results of Mem0's `Memory`.

    `home` is a data folder, or a `Runtime` that is open already. `model` extracts facts, and
    `settings` are those of `Settings`, for the agent that stands for each user.
    """

    def __init__(
        self,
        home: str | os.PathLike[str] | Runtime | None = None,
        *,
        model: str | Model | None = None,
        embedder: str | Embedder | None = None,
        embedder_url: str | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(home, str | os.PathLike | Runtime | None):
            raise CallError(
                "Memory takes no config. Write Memory(folder, model=..., embedder=...)."
            )
        checked_settings({"model": "", **settings})
        self._is_lent = isinstance(home, Runtime)
        if not isinstance(home, Runtime):
            home = Runtime(home, embedder=embedder, embedder_url=embedder_url)
        elif embedder or embedder_url:
            raise CallError("An open Runtime has its embedder. Choose it there.")
        self.runtime: Runtime = home
        self._wiring = home._wiring
        self._memos = Memos(self._wiring)
        chosen = {"model": model or default_model_name(), "base_url": None, **settings}
        self._adder = Adder(self._wiring, chosen)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._is_lent:
            self.runtime.close()

    def add(
        self,
        messages: Messages,
        *,
        user_id: Id = None,
        agent_id: Id = None,
        run_id: Id = None,
        metadata: Mapping[str, Any] | None = None,
        timestamp: When | None = None,
        expiration_date: date | str | None = None,
        infer: bool = True,
    ) -> dict[str, list[Result]]:
        """Keep the facts that the messages state, or without `infer` each message as it is."""
        scope = arguments.checked_scope(user_id, agent_id, run_id)
        said = arguments.checked_messages(messages)
        when = dated(timestamp or None, time_zone("UTC"), self._wiring.clock.now())
        fields = {
            "details": arguments.checked_details(metadata) or None,
            "expires_at": arguments.expiry_of(expiration_date, self._wiring.clock.now()),
        }
        add = self._adder.infer if infer else self._adder.keep
        return {"results": add(scope, said, when, fields) if said else []}

    def search(
        self,
        query: str,
        *,
        top_k: int = 20,
        filters: Mapping[str, Any] | None = None,
        threshold: float | None = None,
        rerank: bool = False,
        show_expired: bool = False,
        **older: Any,
    ) -> dict[str, list[Result]]:
        """Best first, whatever `rerank` says. Mem0 1.x's `user_id=` and `limit=` work too."""
        if not checked_text("A query", query).strip():
            raise CallError("The query is empty. Give some words, or list with get_all.")
        count = arguments.checked_count(older.pop("limit", top_k))
        found = self._finder(filters, older, show_expired).search(query, count)
        return {"results": [each for each in found if each["score"] >= (threshold or 0)]}

    def get_all(
        self,
        *,
        filters: Mapping[str, Any] | None = None,
        top_k: int = 20,
        show_expired: bool = False,
        **older: Any,
    ) -> dict[str, list[Result]]:
        """The first `top_k`, in the order in which they were added."""
        count = arguments.checked_count(older.pop("limit", top_k))
        return {"results": self._finder(filters, older, show_expired).listed(count)}

    def get(self, memory_id: str) -> Result | None:
        named = WITH_TEXT.where(MemoRow.uuid == storable(str(memory_id)))
        with self._wiring.db.read() as session:
            found = session.exec(named).first()
            return results.memory(*found) | {"score": None} if found else None

    def update(
        self,
        memory_id: str,
        text: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        expiration_date: date | str | EllipsisType | None = ...,
        data: str | None = None,
    ) -> dict[str, str]:
        """`metadata` is merged with what it has. `data` is the older name of `text`."""
        text = data if text is None else text
        if text is None and metadata is None and expiration_date is ...:
            raise CallError("Give a text, metadata or an expiration_date to change.")
        with self._wiring.db.write():
            memo = self._live(memory_id)
            memo.details = (memo.details or {}) | arguments.checked_details(metadata) or None
            if expiration_date is not ...:
                memo.expires_at = arguments.expiry_of(expiration_date, self._wiring.clock.now())
            self._memos.revise(memo, text)
        return {"message": "Memory updated successfully!"}

    def delete(self, memory_id: str) -> dict[str, str]:
        """Its history stays. To leave no copy, use `forget`."""
        with self._wiring.db.write():
            self._memos.delete([self._live(memory_id)])
        return {"message": "Memory deleted successfully!"}

    def delete_all(
        self, user_id: Id = None, agent_id: Id = None, run_id: Id = None
    ) -> dict[str, str]:
        self._memos.delete_all(arguments.checked_scope(user_id, agent_id, run_id))
        return {"message": "Memories deleted successfully!"}

    def history(self, memory_id: str) -> list[Result]:
        memo = self._memos.find(memory_id)
        return self._memos.history(memo) if memo else []

    def forget(
        self, text: str, *, user_id: Id = None, agent_id: Id = None, run_id: Id = None
    ) -> list[ErasureReport]:
        """Erase every copy of a text, histories and messages included, from each agent that holds
        memories of this scope."""
        scope = arguments.checked_scope(user_id, agent_id, run_id)
        return [Agent(self._wiring, row).forget(text) for row in self._memos.holders(scope)]

    def reset(self) -> None:
        """Erase every memory of the layer and its history. Other agents stay."""
        self._memos.clear()
        for agent in self.runtime.agents():
            if stands_for(agent.name):
                agent.delete()

    def _finder(
        self, filters: Mapping[str, Any] | None, ids: dict[str, Any], show_expired: bool
    ) -> Finder:
        if unknown := [name for name in ids if name not in Scope._fields]:
            raise CallError(f"There is no argument {unknown[0]!r}. Put metadata in filters.")
        named = {name: arguments.checked_id(name, id) for name, id in ids.items() if id is not None}
        both = {"AND": [filters, named]} if filters and named else filters or named
        return Finder(
            self._wiring.log,
            self._wiring.index,
            Filter(both, self._wiring.clock.now()),
            show_expired,
        )

    def _live(self, memory_id: str) -> MemoRow:
        if (memo := self._memos.find(memory_id)) and memo.item_id:
            return memo
        raise NoSuchMemory(
            f"Memory with id {one_line(str(memory_id), 60)} not found. List them with get_all."
        )

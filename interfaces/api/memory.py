"""The memory layer, as a program holds it."""

import os
from collections.abc import Mapping
from datetime import date
from types import EllipsisType
from typing import Any, Self

from pagefault.agents.erasure.journal import checked_target
from pagefault.agents.erasure.report import ErasureReport
from pagefault.agents.memory_layer import arguments
from pagefault.agents.memory_layer.arguments import CallError, Filter, Id, Messages, Scope
from pagefault.agents.memory_layer.memos import Adder, Result, stands_for
from pagefault.api.runtime import Runtime
from pagefault.foundation.clock import time_zone
from pagefault.foundation.tables.memos import MemoRow
from pagefault.foundation.text import checked_text, one_line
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

    runtime: Runtime
    """The open store, through which each user's agent can be reached."""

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
        self._shares_runtime = isinstance(home, Runtime)
        if not isinstance(home, Runtime):
            home = Runtime(home, embedder=embedder, embedder_url=embedder_url)
        elif embedder or embedder_url:
            raise CallError("An open Runtime has its embedder. Choose it there.")
        self.runtime, parts = home, home.components
        self._db, self._clock, self._memos = parts.db, parts.clock, parts.memos
        chosen = {"model": model or default_model_name(), "base_url": None, **settings}
        self._adder = Adder(
            parts.db,
            parts.memos,
            parts.manager,
            parts.assembler.memory_of,
            lambda agent, refs: parts.consolidator.extract(agent, refs),
            chosen,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the store, unless it was given as an open `Runtime`."""
        if not self._shares_runtime:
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
        checked = arguments.checked_messages(messages)
        when = dated(timestamp or None, time_zone("UTC"), self._clock.now())
        fields = {
            "details": arguments.checked_details(metadata) or None,
            "expires_at": arguments.expiry_of(expiration_date, self._clock.now()),
        }
        add = self._adder.infer if infer else self._adder.keep
        return {"results": add(scope, checked, when, fields) if checked else []}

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
        """Find the memories that bear on the query, best first. `filters` must name a user, an
        agent or a run. `rerank` is ignored, and Mem0 1.x's `user_id=` and `limit=` work too."""
        if not checked_text("A query", query).strip():
            raise CallError("The query is empty. Give some words, or list with get_all.")
        count = arguments.checked_count(older.pop("limit", top_k))
        found = self._memos.search(query, self._filter(filters, older), show_expired, count)
        return {"results": [each for each in found if each["score"] >= (threshold or 0)]}

    def get_all(
        self,
        *,
        filters: Mapping[str, Any] | None = None,
        top_k: int = 20,
        show_expired: bool = False,
        **older: Any,
    ) -> dict[str, list[Result]]:
        """List the first `top_k` memories that pass the filters, oldest first."""
        count = arguments.checked_count(older.pop("limit", top_k))
        return {"results": self._memos.listed(self._filter(filters, older), show_expired, count)}

    def get(self, memory_id: str) -> Result | None:
        """One memory, or None if it does not exist or has been deleted."""
        found = self._memos.get(memory_id)
        return found and found | {"score": None}

    def update(
        self,
        memory_id: str,
        text: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        expiration_date: date | str | EllipsisType | None = ...,
        data: str | None = None,
    ) -> dict[str, str]:
        """Change a memory's text, metadata or expiration date. `metadata` is merged with what it
        has. `data` is the older name of `text`."""
        text = data if text is None else text
        if text is None and metadata is None and expiration_date is ...:
            raise CallError("Give a text, metadata or an expiration_date to change.")
        with self._db.write():
            memo = self._live(memory_id)
            memo.details = (memo.details or {}) | arguments.checked_details(metadata) or None
            if expiration_date is not ...:
                memo.expires_at = arguments.expiry_of(expiration_date, self._clock.now())
            self._memos.revise(memo, text)
        return {"message": "Memory updated successfully!"}

    def delete(self, memory_id: str) -> dict[str, str]:
        """Delete a memory. Its history stays. To leave no copy, use `forget`."""
        with self._db.write():
            self._memos.delete([self._live(memory_id)])
        return {"message": "Memory deleted successfully!"}

    def delete_all(
        self, user_id: Id = None, agent_id: Id = None, run_id: Id = None
    ) -> dict[str, str]:
        """Delete all memories of a user, an agent or a run. Their histories stay."""
        self._memos.delete_all(arguments.checked_scope(user_id, agent_id, run_id))
        return {"message": "Memories deleted successfully!"}

    def history(self, memory_id: str) -> list[Result]:
        """Every change of a memory, oldest first."""
        memo = self._memos.find(memory_id)
        return self._memos.history(memo) if memo else []

    def forget(
        self, text: str, *, user_id: Id = None, agent_id: Id = None, run_id: Id = None
    ) -> list[ErasureReport]:
        """Erase every copy of a text, histories and messages included, from each agent that holds
        memories of this scope."""
        scope = arguments.checked_scope(user_id, agent_id, run_id)
        target = checked_target(time_zone("UTC"), self._clock.now(), text, None, None, None, None)
        holders = [row.id for row in self._memos.holders(scope)]
        return self.runtime.components.eraser.forget_in_each(holders, target)

    def reset(self) -> None:
        """Erase every memory of the layer and its history. Other agents stay."""
        self._memos.clear()
        parts = self.runtime.components
        parts.eraser.delete_agents(row.id for row in parts.directory.all() if stands_for(row.name))

    def _filter(self, filters: Mapping[str, Any] | None, ids: dict[str, Any]) -> Filter:
        if unknown := [name for name in ids if name not in Scope._fields]:
            raise CallError(f"There is no argument {unknown[0]!r}. Put metadata in filters.")
        named = {name: arguments.checked_id(name, id) for name, id in ids.items() if id is not None}
        both = {"AND": [filters, named]} if filters and named else filters or named
        return Filter(both, self._clock.now())

    def _live(self, memory_id: str) -> MemoRow:
        if (memo := self._memos.find(memory_id)) and memo.item_id:
            return memo
        raise arguments.NoSuchMemory(
            f"Memory with id {one_line(str(memory_id), 60)} not found. List them with get_all."
        )

"""Checks a store and what it depends on, and repairs what can be made afresh."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pagefault.agents.directory import Directory
from pagefault.agents.erasure.journal import review_dropped
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.errors import ModelError, PagefaultError, StorageError
from pagefault.foundation.home import exposed_files
from pagefault.foundation.limits import MB
from pagefault.foundation.messages import Message, Text
from pagefault.foundation.permissions import make_private
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.work import TurnStatus
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.search.chroma.client import ChromaDown
from pagefault.memory_tiers.search.embedders import NONE
from pagefault.memory_tiers.search.index import SearchIndex
from pagefault.runtime.calls.caller import ModelCaller
from pagefault.runtime.calls.tokens import TokenCounter
from pagefault.runtime.model import Request
from pagefault.runtime.providers.choice import default_model_name, open_model
from pagefault.runtime.providers.network import NetworkModel
from pagefault.runtime.settings import Settings, summary_url
from pagefault.runtime.spending.ledger import Charge
from pagefault.runtime.turns.inbox import Inbox
from pagefault.runtime.watch import Stopped, Watch

Status = Literal["ok", "warning", "fault"]

_LOW_DISK = 200 * MB
_PROBE = Request("Answer in one word.", (Message("user", (Text("Ready?"),)),), 16)
_PROBE_SECONDS = 60
_REPAIR = "Run 'pagefault doctor --repair'."


@dataclass(frozen=True)
class Check:
    subject: str
    status: Status
    """Under a warning, agents still work."""
    detail: str


@dataclass(frozen=True)
class Doctor:
    home: Path
    were_exposed: list[Path]
    """The store's files that other users could open until this process made them private."""
    db: Database
    clock: Clock
    index: SearchIndex
    directory: Directory
    inbox: Inbox
    caller: ModelCaller
    counter: TokenCounter

    def diagnose(self, repair: bool, online: bool) -> list[Check]:
        checks = [self._disk(), self._permissions(repair)]
        try:
            checks.append(store := self._store())
            # Repairs write, and writing to a damaged file can lose more of it.
            if store.status == "ok":
                checks.append(self._keywords(repair))
                checks.append(self._vectors(repair, online))
                checks.extend(self._chroma_server())
                checks.extend(self._models(online))
                checks.append(self._turns())
                checks.extend(
                    Check("erasure", "warning", x) for x in review_dropped(self.db, repair)
                )
        except StorageError as error:
            checks.append(Check("store", "fault", str(error)))
        return [*checks, self._tokenizer()]

    def _disk(self) -> Check:
        free = shutil.disk_usage(self.home).free
        if free < _LOW_DISK:
            return Check("disk", "warning", f"Only {free // MB:,} MB are free. Make some room.")
        return Check("disk", "ok", f"{free // MB:,} MB are free.")

    def _permissions(self, repair: bool) -> Check:
        found = exposed_files(self.home)
        if repair:
            for path in found:
                make_private(path)
        if left := exposed_files(self.home):
            remedy = "Run 'pagefault doctor --repair' as their owner, on a disk that keeps modes."
            return Check("permissions", "warning", f"Other users may open {_names(left)}. {remedy}")
        if mended := found or self.were_exposed:
            detail = f"Other users could open {_names(mended)}. Only the owner can from now on."
            return Check("permissions", "warning", detail)
        return Check("permissions", "ok", "Only their owner can open the store's files.")

    def _store(self) -> Check:
        db = self.db
        if damage := db.damage():
            detail = f"{db.name} is damaged: {one_line(damage[0])}. Restore it from a backup."
            return Check("store", "fault", detail)
        return Check("store", "ok", f"{db.name} is sound ({db.size() / MB:,.1f} MB).")

    def _keywords(self, repair: bool) -> Check:
        if self.index.is_whole():
            return Check("keywords", "ok", "Every item is in the index.")
        if not repair:
            return Check(
                "keywords", "fault", f"The index does not match the stored items. {_REPAIR}"
            )
        self.index.indexer.rebuild_keywords()
        return Check("keywords", "ok", "The index was damaged, and has been rebuilt.")

    def _vectors(self, repair: bool, online: bool) -> Check:
        try:
            if online:
                self.index.embedder.check()
            if repair:
                with suppress(ChromaDown):
                    self.index.indexer.catch_up()
        except ModelError as error:
            return Check("embedder", "fault", str(error))
        status = self.index.indexer.status()
        if status.error:
            return Check("embedder", "warning", status.error)
        if status.embedder == NONE:
            return Check("embedder", "ok", "None is set, so search goes by keywords alone.")
        if status.waiting:
            owed = (
                f"Items with no vector yet: {status.waiting:,}. 'pagefault reindex' makes them now."
            )
            return Check("embedder", "ok", f"{status.embedder}. {owed}")
        return Check("embedder", "ok", f"{status.embedder}. Every item has its vector.")

    def _chroma_server(self) -> Iterator[Check]:
        server = self.index.chroma_server
        address = server and server.address
        try:
            if server:
                server.ping()
        except ChromaDown as error:
            yield Check(
                "chroma", "warning", f"{error} Until then, search scans the vectors in SQL."
            )
            return
        if left := self.index.indexer.chroma.leftovers():
            remedy = "Run 'pagefault reindex'" + (
                "" if address else " with PAGEFAULT_CHROMA_URL set"
            )
            yield Check(
                "chroma", "warning", f"Collections still to be deleted: {left:,}. {remedy}."
            )
        elif address:
            yield Check("chroma", "ok", f"The server at {address} answers.")

    def _models(self, online: bool) -> Iterator[Check]:
        users: dict[tuple[str, str | None], list[AgentRow]] = defaultdict(list)
        for row in self.directory.all():
            settings = Settings(**row.settings)
            users[settings.model, settings.base_url].append(row)
            if settings.summary_model:
                users[settings.summary_model, summary_url(settings)].append(row)
        if not users:
            yield Check(
                "model", "ok", f"There are no agents. A new one gets {default_model_name()}."
            )
        for (name, url), rows in users.items():
            names = one_line(", ".join(dict.fromkeys(row.name for row in rows)), 60)
            status, detail = self._model(name, url, rows[0].id, online)
            yield Check("model", status, f"{name}, for {names}: {detail}")

    def _model(self, name: str, url: str | None, agent_id: int, online: bool) -> tuple[Status, str]:
        try:
            model = open_model(name, url)
        except PagefaultError as error:
            return "warning", f"only a program that supplies it can use it. {error}"
        if not isinstance(model, NetworkModel):
            return "ok", "runs on this machine."
        try:
            model.check_key()
            if not online:
                return "ok", "not tried. --online sends it a request."
            watch = Watch(self.clock, _PROBE_SECONDS)
            self.caller.complete(model, _PROBE, Charge(agent_id, "doctor"), watch, attempts=1)
        except PagefaultError as error:
            return "fault", str(error)
        except Stopped:
            return "fault", f"gave no answer in {_PROBE_SECONDS} seconds. Check its server."
        finally:
            model.close()
        return "ok", "answers."

    def _turns(self) -> Check:
        counts = self.inbox.count_unanswered()
        if not counts:
            return Check("turns", "ok", "Every message has been answered.")
        listed = ", ".join(f"{number:,} {state}" for state, number in counts.items())
        if TurnStatus.PARKED in counts:
            return Check("turns", "warning", f"{listed}. See 'pagefault turns --status parked'.")
        return Check("turns", "ok", f"{listed}. See 'pagefault turns'.")

    def _tokenizer(self) -> Check:
        if self.counter.exact:
            return Check("tokenizer", "ok", "tiktoken's vocabulary is loaded.")
        detail = "tiktoken's vocabulary cannot be downloaded, so counts are a cautious estimate."
        return Check("tokenizer", "warning", detail)


def _names(paths: list[Path]) -> str:
    return ", ".join(path.name for path in paths)

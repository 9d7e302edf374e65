"""Checks a store and what it depends on, and repairs what can be made afresh."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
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
from pagefault.foundation.imports import how_to_install
from pagefault.foundation.limits import MB
from pagefault.foundation.messages import Message, Text
from pagefault.foundation.permissions import make_private
from pagefault.foundation.tables.agents import AgentRow
from pagefault.foundation.tables.work import TurnStatus
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.media.transcriber import Transcriber
from pagefault.memory_tiers.search.chroma.client import ChromaDown
from pagefault.memory_tiers.search.embedders import NONE
from pagefault.memory_tiers.search.index import SearchIndex
from pagefault.runtime.calls.caller import ONCE, ModelCaller
from pagefault.runtime.calls.routes import Route
from pagefault.runtime.calls.tokens import TokenCounter
from pagefault.runtime.model import Request
from pagefault.runtime.notices.outbox import NoticeOutbox
from pagefault.runtime.prompt.budget import DEFAULT_WINDOW
from pagefault.runtime.prompt.setup import server_options
from pagefault.runtime.providers.choice import default_model_name, open_model
from pagefault.runtime.providers.network import NetworkModel
from pagefault.runtime.settings import Settings, fallback_url, summary_url
from pagefault.runtime.spending.ledger import Charge
from pagefault.runtime.turns.inbox import Inbox
from pagefault.runtime.watch import Stopped, Watch
from pagefault.tools.grants import Grants

Status = Literal["ok", "warning", "fault"]
Finding = tuple[Status, str]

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
    channels: Callable[[bool], Iterable[Finding]]
    notices: NoticeOutbox
    transcriber: Transcriber

    def diagnose(self, repair: bool, online: bool) -> list[Check]:
        checks = [Check("disk", *self._disk()), Check("permissions", *self._permissions(repair))]
        try:
            checks.append(store := Check("store", *self._store()))
            # Repairs write, and writing to a damaged file can lose more of it.
            if store.status == "ok":
                checks.append(Check("keywords", *self._keywords(repair)))
                checks.append(Check("embedder", *self._vectors(repair, online)))
                checks.extend(Check("chroma", *finding) for finding in self._chroma_server())
                checks.extend(Check("model", *finding) for finding in self._models(online))
                checks.append(Check("pictures", *self._pictures()))
                checks.append(Check("recordings", *self._recordings()))
                checks.append(Check("turns", *self._turns()))
                checks.extend(Check("sandbox", *finding) for finding in self._sandbox())
                checks.extend(Check("channel", *finding) for finding in self.channels(online))
                checks.extend(Check("notices", *finding) for finding in self._notices(repair))
                for notice in review_dropped(self.db, repair):
                    checks.append(Check("erasure", "warning", notice))
        except StorageError as error:
            checks.append(Check("store", "fault", str(error)))
        return [*checks, Check("tokenizer", *self._tokenizer())]

    def _disk(self) -> Finding:
        free = shutil.disk_usage(self.home).free
        if free < _LOW_DISK:
            return "warning", f"Only {free // MB:,} MB are free. Make some room."
        return "ok", f"{free // MB:,} MB are free."

    def _permissions(self, repair: bool) -> Finding:
        found = exposed_files(self.home)
        if repair:
            for path in found:
                make_private(path)
        if left := exposed_files(self.home):
            remedy = "Run 'pagefault doctor --repair' as their owner, on a disk that keeps modes."
            return "warning", f"Other users may open {_names(left)}. {remedy}"
        if mended := found or self.were_exposed:
            detail = f"Other users could open {_names(mended)}. Only the owner can from now on."
            return "warning", detail
        return "ok", "Only their owner can open the store's files."

    def _store(self) -> Finding:
        db = self.db
        if damage := db.damage():
            detail = f"{db.name} is damaged: {one_line(damage[0])}. Restore it from a backup."
            return "fault", detail
        return "ok", f"{db.name} is sound ({db.size() / MB:,.1f} MB)."

    def _keywords(self, repair: bool) -> Finding:
        if self.index.is_whole():
            return "ok", "Every item is in the index."
        if not repair:
            return "fault", f"The index does not match the stored items. {_REPAIR}"
        self.index.indexer.rebuild_keywords()
        return "ok", "The index was damaged, and has been rebuilt."

    def _vectors(self, repair: bool, online: bool) -> Finding:
        try:
            if online:
                self.index.embedder.check()
            if repair:
                with suppress(ChromaDown):
                    self.index.indexer.catch_up()
        except ModelError as error:
            return "fault", str(error)
        status = self.index.indexer.status()
        if status.error:
            return "warning", status.error
        if status.embedder == NONE:
            return "ok", "None is set, so search goes by keywords alone."
        if status.waiting:
            owed = f"Items with no vector yet: {status.waiting:,}"
            return "ok", f"{status.embedder}. {owed}. 'pagefault reindex' makes them now."
        return "ok", f"{status.embedder}. Every item has its vector."

    def _pictures(self) -> Finding:
        from pagefault.memory_tiers.media import ocr

        if ocr.is_installed():
            return "ok", f"OCR reads print in {ocr.SCRIPTS} script."
        return "ok", f"Scans and the text in pictures are not read. {how_to_install('ocr')}"

    def _recordings(self) -> Finding:
        try:
            return "ok", self.transcriber.check()
        except ModelError as error:
            return "warning", str(error)

    def _chroma_server(self) -> Iterator[Finding]:
        server = self.index.chroma_server
        address = server and server.address
        try:
            if server:
                server.ping()
        except ChromaDown as error:
            yield "warning", f"{error} Until then, search scans the vectors in SQL."
            return
        if left := self.index.indexer.chroma.leftovers():
            where = "" if address else " with PAGEFAULT_CHROMA_URL set"
            remedy = f"Run 'pagefault reindex'{where}"
            yield "warning", f"Collections still to be deleted: {left:,}. {remedy}."
        elif address:
            yield "ok", f"The server at {address} answers."

    def _models(self, online: bool) -> Iterator[Finding]:
        users: dict[tuple[str, str | None], list[AgentRow]] = defaultdict(list)
        for row in self.directory.all():
            settings = Settings(**row.settings)
            users[settings.model, settings.base_url].append(row)
            if settings.summary_model:
                users[settings.summary_model, summary_url(settings)].append(row)
            for name in settings.fallback_models:
                users[name, fallback_url(settings, name)].append(row)
        if not users:
            yield "ok", f"There are no agents. A new one gets {default_model_name()}."
        for (name, url), rows in users.items():
            names = one_line(", ".join(dict.fromkeys(row.name for row in rows)), 60)
            status, detail = self._model(name, url, rows[0], online)
            yield status, f"{name}, for {names}: {detail}"

    def _model(self, name: str, url: str | None, agent: AgentRow, online: bool) -> Finding:
        try:
            model = open_model(name, url)
        except PagefaultError as error:
            return "warning", f"only a program that supplies it can use it. {error}"
        if not isinstance(model, NetworkModel):
            return "ok", "runs on this machine."
        try:
            model.check_key()
            options, tokens = (
                server_options(Settings(**agent.settings), name, url),
                _PROBE.max_output_tokens,
            )
            route = Route(model, DEFAULT_WINDOW, tokens, max_output_tokens=tokens, options=options)
            route.filled_options()
            if not online:
                return "ok", "not tried. --online sends it a request."
            watch = Watch(self.clock, _PROBE_SECONDS)
            self.caller.complete(route, _PROBE, Charge(agent.id, "doctor"), watch, ONCE)
        except PagefaultError as error:
            return "fault", str(error)
        except Stopped:
            return "fault", f"gave no answer in {_PROBE_SECONDS} seconds. Check its server."
        finally:
            model.close()
        window = model.profile.window
        return "ok", "answers." + (f" Its window is {window:,} tokens." if window else "")

    def _turns(self) -> Finding:
        counts = self.inbox.count_unanswered()
        if not counts:
            return "ok", "Every message has been answered."
        listed = ", ".join(f"{number:,} {state}" for state, number in counts.items())
        if TurnStatus.PARKED in counts:
            return "warning", f"{listed}. See 'pagefault turns --status parked'."
        return "ok", f"{listed}. See 'pagefault turns'."

    def _sandbox(self) -> Iterator[Finding]:
        from pagefault.tools.shell import check_sandbox

        grants = {row.name: Grants.of(row.grants) for row in self.directory.all()}
        confined, unconfined = (
            one_line(", ".join(name for name in grants if grants[name].shell == kind), 60)
            for kind in (True, "unconfined")
        )
        try:
            check_sandbox(tuple(path for each in grants.values() for path in each.write_folders))
            yield "ok", "Commands can be confined."
        except PagefaultError as error:
            if confined:
                yield "fault", f"No command of {confined} can run. {error}"
            else:
                yield "ok", f"No agent needs one. {error}"
        if unconfined:
            yield "warning", f"The commands of {unconfined} run with none, once you approve each."

    def _notices(self, repair: bool) -> Iterator[Finding]:
        from pagefault.runtime.notices.addresses import filled

        for agent in self.directory.all():
            for address in self.notices.addresses_of(agent.id):
                try:
                    filled(address)
                except PagefaultError as error:
                    yield "warning", f"{address}, for {agent.name}: {error} here."
                else:
                    yield "ok", f"{address}, for {agent.name}. 'pagefault notify' tries it."
        for to, waiting in self.notices.destinations():
            name = f"{'A webhook' if to.is_webhook else to.address}, for "
            name += self.directory.get(to.agent_id).name
            cause = f" Its last failure: {to.error}." if to.error else ""
            if waiting:
                detail = f"{name}: {waiting:,} unsent.{cause or ' A worker sends them.'}"
                yield "warning" if cause else "ok", detail
            if to.lost:
                outcome = "The count starts afresh." if repair else f"To clear this: {_REPAIR}"
                yield "warning", f"{name}: {to.lost:,} given up.{cause} {outcome}"
        if repair:
            self.notices.forget_losses()

    def _tokenizer(self) -> Finding:
        if self.counter.exact:
            return "ok", "tiktoken's vocabulary is loaded."
        detail = "tiktoken's vocabulary cannot be downloaded, so counts are a cautious estimate."
        return "warning", detail


def _names(paths: list[Path]) -> str:
    return ", ".join(path.name for path in paths)

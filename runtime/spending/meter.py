"""Admits each model call under the caps, and sees that it ends up in the ledger.

A call is written to the ledger before it is made, so it stays counted if its process is killed.
Under a cap, that is in the transaction that checks the cap, so processes cannot overspend together.
"""

import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from cachetools import LRUCache

from pagefault.foundation import forks, lanes, store_settings
from pagefault.foundation.clock import Clock, stamp, time_zone
from pagefault.foundation.database import Database
from pagefault.foundation.errors import BudgetError, PagefaultError
from pagefault.foundation.store_settings import SPENDING
from pagefault.memory_tiers.archival.archives import first_agent_with
from pagefault.memory_tiers.media.speech import Spoken, Transcript
from pagefault.memory_tiers.search.embedders.remote import RemoteEmbedder
from pagefault.runtime.model import Usage
from pagefault.runtime.settings import NAMING_MODELS, as_list
from pagefault.runtime.spending.ledger import ANSWERED, FAILED, UNCONFIRMED, Charge, Ledger
from pagefault.runtime.spending.prices import Calls, Cap, caps_in, cost, server_of, unpriced

# An agent's calls that are older than this are taken to have ended, so their sum is cached.
_SETTLED_AFTER = timedelta(minutes=10)
_FASTEST_TOKENS_A_SECOND = 500
_HEARD_TOKENS_A_SECOND = 20
_BYTES_PER_TOKEN = 3
_LONGEST_WAIT_SECONDS = 120
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class OutputRoom:
    """How far a call's limit on output may shrink under a cap."""

    least: int
    usual: int
    """Up to this, it takes all that is left. Beyond, it leaves half for calls made beside it."""
    reserve: int
    """What a call that is cut off at once is taken to have written."""
    check: Callable[[], None]
    """Raises if the call is no longer wanted."""


@dataclass(eq=False)
class Call:
    """Its usage is filled in by whoever makes the call."""

    capped: bool
    output_tokens: int
    """The most that it may ask for."""
    usage: Usage | None = None
    began: bool = False
    """The model began to answer, so the call may be billed even if it fails."""
    seen_bytes: int = 0
    """Of the text that it has streamed."""


@dataclass(eq=False, repr=False)
class Meter:
    """`_payers_of` gives, by id, the settings of an agent and then of the one that it was made from
    for a person, if any. A call counts toward the caps of both."""

    _db: Database
    _clock: Clock
    _ledger: Ledger
    _payers_of: Callable[[int], dict[int, Mapping[str, Any]]]
    _settled: LRUCache[object, list[Calls]] = field(default_factory=lambda: LRUCache(1_024))
    _lock: AbstractContextManager[object] = field(default_factory=forks.lock)
    _under_way: dict[Call, tuple[list[Cap], Calls]] = field(default_factory=dict)
    """This process's capped calls, each with the output that is set aside for it."""

    def __post_init__(self) -> None:
        forks.in_child(self._forget_calls)

    def policy(self) -> dict[str, Any]:
        return dict(store_settings.read(self._db, SPENDING) or {})

    @contextmanager
    def call(
        self,
        charge: Charge,
        model: str,
        rough: Usage,
        most: Callable[[], Usage],
        room: OutputRoom | None = None,
    ) -> Iterator[Call]:
        """Surrounds one attempt. Raises `BudgetError` if it could pass a cap. With no cap, it is
        entered at `rough`, since working out the most that it can take is slow."""
        policy, most = self.policy(), cache(most)
        caps, server = self._caps_and_server(charge.agent_id, model, policy)
        call, reserve = Call(bool(caps), rough.output_tokens), room.reserve if room else 0
        try:
            if caps:
                plain = Calls(model, server, self._clock.now(), most(), 1, charge.cache_ttl)
                worst = _dearest(plain, caps, policy)
                entry, entered = self._reserve(call, charge, worst, caps, policy, room)
            else:
                entered = replace(rough, output_tokens=min(rough.output_tokens, reserve))
                entry = self._ledger.record(charge, model, entered, UNCONFIRMED, server)
            began_at = self._clock.now()
            try:
                yield call
            except BaseException as error:
                # Whatever is not a provider's refusal, such as a cancellation, may well be billed.
                with suppress(PagefaultError):
                    if isinstance(error, PagefaultError) and not call.began:
                        self._ledger.settle(entry, Usage(), FAILED)
                    else:
                        seconds = int((self._clock.now() - began_at).total_seconds())
                        seen = call.seen_bytes // _BYTES_PER_TOKEN
                        written = max(reserve, seen, seconds * _FASTEST_TOKENS_A_SECOND)
                        output = min(call.output_tokens, written)
                        billed = replace(entered if caps else most(), output_tokens=output)
                        self._ledger.settle(entry, billed, UNCONFIRMED)
                raise
            self._ledger.settle(entry, call.usage or Usage(), ANSWERED)
        finally:
            self._under_way.pop(call, None)

    def allows(self, agent_id: int, model: str, most: Callable[[], Usage]) -> bool:
        """Whether every cap still has room for so much. With no cap, it is not worked out."""
        policy, now = self.policy(), self._clock.now()
        caps, server = self._caps_and_server(agent_id, model, policy)
        if not caps:
            return True
        calls = Calls(model, server, now, most())
        needs = ((cap, _counted_against(cap, calls, policy)) for cap in caps)
        return all(self.used(cap, policy, now) + need <= cap.limit for cap, need in needs if need)

    def embed(
        self, embedder: RemoteEmbedder, scope: int, texts: Sequence[str]
    ) -> Sequence[Sequence[float]]:
        """Call a hosted embedder under the same caps as a chat model. A shared archive is charged
        to the first agent that has it, or else to the store alone."""
        charge = Charge(first_agent_with(self._db, scope), "embedding")
        most = Usage(sum(len(text.encode()) // 2 + 2 for text in texts))
        with self.call(charge, embedder.name, most, lambda: most) as call:
            vectors, tokens = embedder.metered(texts)
            call.usage = Usage(tokens) if tokens or not call.capped else most
        return vectors

    def transcribe(
        self, scope: int, model: str, seconds: int, ask: Callable[[], Transcript]
    ) -> list[Spoken]:
        """The same for a hosted transcriber. Most servers count no tokens, so those are estimated
        from the recording's length."""
        charge = Charge(first_agent_with(self._db, scope), "transcription")
        most = Usage(seconds * _HEARD_TOKENS_A_SECOND)
        with self.call(charge, model, most, lambda: most) as call:
            said, *tokens = ask()
            call.usage = Usage(*tokens) if any(tokens) else most
        return said

    def charge_to_first(self, agent_id: int) -> None:
        """Before a further person's agent is deleted, so that what it spent still counts."""
        for first_id in self._payers_of(agent_id).keys() - {agent_id}:
            self._ledger.move(agent_id, first_id)

    def used(self, cap: Cap, policy: Mapping[str, Any], now: datetime) -> float:
        if cap.agent_id is None:
            spent = self._ledger.store_totals(*cap.period(now))
        else:
            spent = self._spent_by(cap.agent_id, *cap.period(now), now)
        return sum(_counted_against(cap, calls, policy) for calls in spent)

    def check_priced(self, settings: Mapping[str, Any], policy: Mapping[str, Any]) -> None:
        """Refuse a dollar cap, the agent's or the store's, that could not be kept for an agent."""
        if any(cap.in_dollars for each in (settings, policy) for cap in caps_in(each, None)):
            for model in (each for name in NAMING_MODELS for each in as_list(settings.get(name))):
                sample = Calls(model, server_of(model, settings), self._clock.now(), Usage(1, 1))
                if cost(sample, policy) is None:
                    raise unpriced(model)

    def _spent_by(
        self, agent_id: int, start: datetime, end: datetime, now: datetime
    ) -> list[Calls]:
        settled = start + max((now - start) // _SETTLED_AFTER - 1, 0) * _SETTLED_AFTER
        key = (agent_id, start, settled)
        with self._lock:
            earlier = self._settled.get(key)
        if earlier is None:
            earlier = [calls for _, calls in self._ledger.totals(agent_id, start, settled)]
            with self._lock:
                self._settled[key] = earlier
        return earlier + [calls for _, calls in self._ledger.totals(agent_id, settled, end)]

    def _caps_and_server(
        self, agent_id: int | None, model: str, policy: Mapping[str, Any]
    ) -> tuple[list[Cap], str | None]:
        payers = self._payers_of(agent_id) if agent_id else {}
        settings = next(iter(payers.values()), None)
        caps = [cap for id, each in payers.items() for cap in caps_in(each, id)]
        return [*caps, *caps_in(policy, None)], server_of(model, settings) if settings else None

    def _reserve(
        self,
        call: Call,
        charge: Charge,
        worst: Calls,
        caps: list[Cap],
        policy: Mapping[str, Any],
        room: OutputRoom | None,
    ) -> tuple[int, Usage]:
        """Calls seldom use what is set aside for them, so one that finds too little waits for
        those that are under way."""
        until = time.monotonic() + _LONGEST_WAIT_SECONDS
        while True:
            others = self._under_way.copy() if time.monotonic() < until else {}
            # The first look may sum or price a month of calls, which must keep no writer waiting.
            if self._fitted(worst, caps, policy, room, others.values()):
                with self._db.write_in(*{lanes.caps(cap.agent_id) for cap in caps}):
                    others = self._under_way.copy() if time.monotonic() < until else {}
                    worst = replace(worst, when=self._clock.now())
                    if fitted := self._fitted(worst, caps, policy, room, others.values()):
                        usage = fitted.usage
                        call.output_tokens = usage.output_tokens
                        output = replace(fitted, usage=Usage(0, usage.output_tokens))
                        self._under_way[call] = caps, output
                        return self._ledger.record(
                            charge, worst.model, usage, UNCONFIRMED, worst.server, worst.when
                        ), usage
            while room and others.keys() <= self._under_way.keys() and time.monotonic() < until:
                time.sleep(_POLL_SECONDS)
                room.check()

    def _fitted(
        self,
        worst: Calls,
        caps: list[Cap],
        policy: Mapping[str, Any],
        room: OutputRoom | None,
        others: Collection[tuple[list[Cap], Calls]],
    ) -> Calls | None:
        """The call with the output that the caps leave it, or None if it had better wait."""
        used = {cap: self.used(cap, policy, worst.when) for cap in caps}
        if room and (wanted := worst.usage.output_tokens):
            left = later = math.inf
            for cap in caps:
                prompt = _counted_against(cap, _with_output(worst, 0), policy)
                if each := (_counted_against(cap, worst, policy) - prompt) / wanted:
                    held = [output for theirs, output in others if cap in theirs]
                    spare = cap.limit - used[cap] - prompt
                    left = min(left, spare / each)
                    spare += sum(_counted_against(cap, output, policy) for output in held)
                    later = min(later, spare / each)
            least, usual = min(room.least, wanted), min(room.usual, wanted)
            if left < usual and later > left and later >= least:
                return None
            share = min(wanted, max(left / 2, min(left, usual)))
            worst = _with_output(worst, max(int(share), least))
        self._check(worst, used, policy)
        return worst

    def _forget_calls(self) -> None:
        self._under_way = {}

    def _check(self, worst: Calls, spent: dict[Cap, float], policy: Mapping[str, Any]) -> None:
        for cap, used in spent.items():
            needed = _counted_against(cap, worst, policy)
            if needed and used + needed > cap.limit:
                renewal = stamp(cap.period(worst.when)[1], time_zone(cap.timezone))
                raise BudgetError(
                    f"The {'agent' if cap.agent_id else 'store'}'s {cap.name} cap of "
                    f"{cap.amount(cap.limit)} allows no call: {cap.amount(used)} used, and one may "
                    f"take {cap.amount(needed)}. Raise it"
                    + (f", or wait until {renewal}." if needed <= cap.limit else ".")
                )


def _dearest(worst: Calls, caps: list[Cap], policy: Mapping[str, Any]) -> Calls:
    """Writing a prompt to the provider's cache may cost more than plain input."""
    if not any(cap.in_dollars for cap in caps):
        return worst
    if (plain := cost(worst, policy)) is None:
        raise unpriced(worst.model)
    written = replace(worst.usage, cache_write_tokens=worst.usage.input_tokens)
    dearer = replace(worst, usage=written)
    return dearer if (cost(dearer, policy) or 0) > plain else worst


def _with_output(calls: Calls, tokens: int) -> Calls:
    return replace(calls, usage=replace(calls.usage, output_tokens=tokens))


def _counted_against(cap: Cap, calls: Calls, policy: Mapping[str, Any]) -> float:
    return (cost(calls, policy) or 0) if cap.in_dollars else calls.tokens

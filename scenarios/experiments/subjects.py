"""Asks the model. Each question goes to a new agent, so that none sees another's answer."""

import re
import time
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pagefault import LimitError, ModelError, Runtime, ToolCalled
from pagefault.testing import FakeClock

_BARE = {"memory_tools": False, "auto_recall": False, "reminders": False}
_QUIET = {"consolidate": False, "reminders": False, "timezone": "UTC"}
_NO_SERVERS = {"database_url": "", "chroma_url": "", "temporal_address": ""}
_JUDGE = (
    "You mark answers. An answer is right if it gives what the reference gives, in any words or "
    "date format, even if it says more. Reply with one word: RIGHT or WRONG."
)


@dataclass(frozen=True)
class Answer:
    text: str
    ending: str
    """The turn's stop reason, or "error"."""
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    calls: list[str]


class RunningClock(FakeClock):
    """Can be set to the day of a question, and then runs, so that timeouts and waits are real."""

    def set(self, when):
        super().set(when)
        self._set_at = time.monotonic()

    def now(self):
        return super().now() + timedelta(seconds=time.monotonic() - self._set_at)

    def sleep(self, seconds):
        time.sleep(seconds)


class Subjects:
    """`settings` are an agent's. A model or a window that is None becomes the default."""

    def __init__(self, home, progress, embedder=None, now=None, **settings):
        self._clock = RunningClock(now or datetime.now(UTC))
        self._settings = _QUIET | settings
        self._progress, self._embedder = progress, embedder
        self.runtime = Runtime(
            home, clock=self._clock, progress=progress, embedder=embedder, **_NO_SERVERS
        )

    @contextmanager
    def elsewhere(self, home, now):
        """The same settings in another store, with a clock of its own."""
        other = Subjects(home, self._progress, self._embedder, now, **self._settings)
        with other.runtime:
            yield other

    def create(self, name, **settings):
        return self.runtime.create_agent(name, **self._settings | settings)

    def create_bare(self, name, **settings):
        """Only its model. It has no blocks, which a small model would copy into its answer."""
        agent = self.create(name, **_BARE | settings)
        for block in agent.core.blocks():
            agent.core.detach(block.label)
        return agent

    def bare(self, **settings):
        return _deleted_after(self.create_bare("subject", **settings))

    def with_memory(self, experiment, trial, deadline):
        instructions = f"{experiment.whereabouts} {experiment.task}"
        with _deleted_after(self.create("subject", instructions=instructions)) as agent:
            trial.material.store(agent)
            self.runtime.reindex()
            return self.ask(agent, trial, deadline)

    def ask(self, agent, trial, deadline):
        self._clock.set(trial.asked_at or datetime.now(UTC))
        left = max(deadline - time.monotonic(), 0.001)
        agent.update(max_seconds=min(left, agent.settings.max_seconds))
        calls, before = [], self.tokens(agent)
        try:
            for event in agent.stream(trial.question):
                if isinstance(event, ToolCalled):
                    calls.append(f"{event.name} {event.arguments}")
            text, ending = event.reply.text, event.reply.stop_reason
        except (ModelError, LimitError) as error:
            text, ending = str(error), "error"
        taken = (now - then for now, then in zip(self.tokens(agent), before, strict=True))
        return Answer(text, ending, *taken, calls)

    def tokens(self, agent):
        """From the ledger, which unlike a reply also knows what a failed turn took."""
        spent = self.runtime.spending.usage(agent.name, by=["model"])
        spent = [line for line in spent if line.model == agent.settings.model]
        kinds = ("input_tokens", "output_tokens", "cached_tokens")
        return [sum(getattr(line, kind) for line in spent) for kind in kinds]

    def judge(self, model, base_url, trial, text):
        """A judge that fails stops the run, since that says nothing about the answer."""
        judge = {"model": model, "base_url": base_url, "context_tokens": None}
        with self.bare(instructions=_JUDGE, **judge) as agent:
            case = f"Question: {trial.question}\nReference: {trial.answer}\nAnswer: {text}"
            verdict = agent.send(case).text.upper()
        return set(re.findall(r"\b(?:NOT RIGHT|RIGHT|WRONG)\b", verdict)) == {"RIGHT"}


@contextmanager
def _deleted_after(agent):
    yield agent
    agent.delete()

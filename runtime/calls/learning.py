"""Learns what a model's server is really like, from its usage figures and its refusals."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import update

from pagefault.foundation.messages import Message
from pagefault.foundation.tables.agents import AgentRow
from pagefault.memory_tiers.working.memory import Window
from pagefault.runtime.events import Notice
from pagefault.runtime.model import (
    RejectedError,
    Request,
    StaleReasoningError,
    UnsupportedError,
    Usage,
    WindowExceededError,
)
from pagefault.runtime.prompt import pager
from pagefault.runtime.run import Hold

_LARGEST_SCALE = 4.0
_MARGIN = 1.06
"""The next request may hold denser text than those that the scale was learned from."""
_SMALLEST_WINDOW = 2_000


def from_usage(hold: Hold, window: Window, request: Request, usage: Usage) -> Iterator[Notice]:
    ratio = usage.input_tokens / (window.fixed_tokens + window.entry_tokens)
    if ratio < 0.75 and _was_truncated(hold, request, usage):
        _remember(hold, window=max(usage.input_tokens, _SMALLEST_WINDOW))
        yield Notice(
            f"The server read only {usage.input_tokens:,} tokens of the prompt and dropped the "
            "rest, so the window is now that size. Raise the server's context length (for Ollama, "
            "OLLAMA_CONTEXT_LENGTH), then set context_tokens again."
        )
    elif usage.input_tokens:
        # Never below 1: a server that reports too little must not cause an overflow.
        scale = min(max(ratio * _MARGIN, 1.0), _LARGEST_SCALE)
        if not -0.06 < scale / hold.setup.observed.scale - 1 < 0.02:
            _remember(hold, scale=round(scale, 3))


def from_rejection(hold: Hold, window: Window, error: RejectedError) -> Iterator[Notice]:
    """Change what caused the refusal, so that the next request may pass, or else raise it."""
    setup = hold.setup
    if isinstance(error, StaleReasoningError) and _has_reasoning(window):
        pager.rebuild(hold, window.entries)
    elif isinstance(error, UnsupportedError) and getattr(setup.observed, f"takes_{error.feature}"):
        _remember(hold, **{f"takes_{error.feature}": False})
        yield Notice(f"{setup.model.name} takes no {error.feature}, so it will be sent none.")
    elif not isinstance(error, WindowExceededError):
        raise error
    elif error.window and error.window < setup.budget.window:
        _remember(hold, window=error.window)
        yield Notice(f"{setup.model.name} has a window of {error.window:,} tokens. Using that.")
    else:
        sent = window.fixed_tokens + window.entry_tokens
        if error.window and error.counted:
            _remember(hold, scale=max(error.counted / sent, setup.observed.scale) * 1.05)
        else:
            _remember(hold, window=max(int(sent * setup.observed.scale * 0.8), _SMALLEST_WINDOW))


def _was_truncated(hold: Hold, request: Request, usage: Usage) -> bool:
    """No tokenizer makes fewer tokens than words. But some servers count only what was not cached,
    so a figure that the newest message explains is no evidence."""
    reported, newest = usage.input_tokens, request.messages[-1:]
    if not 1_024 <= reported < 0.9 * _words(request.messages) - usage.cached_tokens:
        return False
    return not 0.9 * _words(newest) <= reported <= 2 * hold.setup.counter.message(newest[0])


def _words(messages: Sequence[Message]) -> int:
    return sum(len(message.text.split()) for message in messages)


def _has_reasoning(window: Window) -> bool:
    return any(part.kind == "reasoning" for e in window.entries for part in e.message.parts)


def _remember(hold: Hold, **facts: Any) -> None:
    observed = hold.setup.observed.model_copy(update=facts).model_dump(exclude_defaults=True)
    with hold.commit() as session:
        session.exec(update(AgentRow).filter_by(id=hold.memory.agent_id).values(observed=observed))
    hold.view = replace(hold.view, setup=hold.reassemble())

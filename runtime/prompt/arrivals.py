"""Brings into view what was posted to a conversation between its turns, so that an answer to a
post makes sense to the model."""

from collections.abc import Sequence
from contextlib import suppress

from pagefault.foundation.errors import NotFoundError
from pagefault.memory_tiers.working.memory import Entry, Window
from pagefault.runtime.prompt.entries import message_entry
from pagefault.runtime.prompt.view import View

_LEAST_TOKENS = 120


def take_arrivals(view: View, window: Window) -> list[Entry]:
    """The newest that fit. Call it inside the write that appends them."""
    arrived: Sequence[tuple[str, int]] = view.working.state().arrived or ()
    view.working.change(arrived=None)
    memory, room = view.setup.memory, view.room(window).message // 2
    newest, entries = arrived[-max(1, room // _LEAST_TOKENS) :], []
    for ref, turn_id in newest:
        with suppress(NotFoundError):
            post = memory.find(ref)
            intro, tokens = f"Your {post.source} told the user:", room // len(newest)
            entries.append(message_entry(view.setup, post, tokens, turn_id, intro=intro))
    return entries

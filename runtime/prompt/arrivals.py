"""Brings into view what was posted to a conversation between its turns, so that an answer to a
post makes sense to the model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from pagefault.foundation.clock import stamp
from pagefault.foundation.errors import NotFoundError
from pagefault.memory_tiers.items.item import outside_sources_of
from pagefault.memory_tiers.working.memory import Entry, Window
from pagefault.runtime.prompt import render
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
            text = view.setup.excerpt(post.text, room // len(newest), ref)
            sent = f"[{ref} · {stamp(post.said_at, memory.zone)}] Your {post.source} told the user:"
            notice = render.tagged("notice", f"{sent}\n{text}")
            entry = view.entry("message", notice, turn_id)
            entries.append(replace(entry, ref=ref, outside_sources=outside_sources_of(post)))
    return entries

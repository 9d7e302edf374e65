"""Automatic recall: brings what bears on a new message into view with it."""

from dataclasses import replace

from pagefault.memory_tiers.items.item import Hit
from pagefault.memory_tiers.search.questions import asks_memory
from pagefault.memory_tiers.working.memory import Entry, Window
from pagefault.runtime.prompt import render
from pagefault.runtime.prompt.evidence import Evidence
from pagefault.runtime.prompt.leased import LeasedConversation
from pagefault.runtime.prompt.setup import Setup

_MOST_UNASKED = 5
_TOKENS_OF_A_HIT = 40
"""Of a short one. It bounds how many are worth looking at."""
_UNASKED_SHARE = 0.125
_UNASKED_TOKENS = 178
_FRAMING_TOKENS = 15


def recall_for(
    leased: LeasedConversation, window: Window, text: str, ref: str | None = None
) -> tuple[list[Hit], list[Entry]]:
    """`ref` names the message itself, if it is stored already."""
    setup = leased.setup
    if not setup.settings.auto_recall or not text.strip():
        return [], []
    tokens = min(setup.recall_tokens, leased.view.room(window).recalled) - _FRAMING_TOKENS
    evidence = recalled(setup, window, text, tokens, ref)
    if not (hits := evidence.hits):
        return [], []
    shown = render.tagged("recalled", evidence.text())
    entry = leased.view.entry("recalled", shown, leased.turn_id, [hit.ref for hit in hits])
    sources = sorted({source for hit in hits for source in hit.outside_sources})
    return hits, [replace(entry, outside_sources=tuple(sources), quotes=evidence.quotes)]


def recalled(
    setup: Setup, window: Window, text: str, tokens: int, ref: str | None = None
) -> Evidence:
    """A question gets all the tokens, and a remark a few."""
    said = render.without_notice(text)
    # A job's prompt is a request, however it is worded.
    if not (asked := said != text or asks_memory(said)):
        tokens = min(tokens, max(int(tokens * _UNASKED_SHARE), _UNASKED_TOKENS))
    # What was recalled before stays among the findings, or ever weaker ones would take its place.
    in_view = [entry.ref for entry in window.entries if entry.ref and entry.kind != "stub"]
    most = max(tokens // _TOKENS_OF_A_HIT, 2 * _MOST_UNASKED) if asked else _MOST_UNASKED
    results = setup.memory.retriever.recalled(said, [*in_view, ref or ""], most, asked)
    evidence = Evidence(setup, window, tokens, results)
    evidence.fill(results.findings)
    return evidence

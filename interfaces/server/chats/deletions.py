"""Takes out of view what the user has deleted from the middle of a chat in their front end."""

from collections.abc import Iterator, Sequence

from pagefault.foundation.tables.chats import ExchangeRow
from pagefault.runtime.prompt.view import View
from pagefault.server.chats.exchanges import Exchange, ExchangeTree


def page_out_deleted(
    tree: ExchangeTree, view: View, last: ExchangeRow, history: Sequence[Exchange]
) -> None:
    """`history` ends with the exchange `last`. What was deleted stays in recall memory."""
    refs: set[str | None] = set()
    turns = set()
    for row, whole in _deleted(tree, last, history):
        said = tree.turn(row) or row
        refs |= {said.reply_ref, said.input_ref} if whole else {said.reply_ref}
        if whole and row.turn_id:
            turns.add(row.turn_id)
    if not refs:
        return
    state, window = view.load()
    shown = (entry for entry in window.entries if entry.kind != "stub")
    if gone := [e.ref for e in shown if e.ref and (e.ref in refs or e.turn_id in turns)]:
        view.working.change(leaving=[*state.leaving, *gone])


def _deleted(
    tree: ExchangeTree, last: ExchangeRow, history: Sequence[Exchange]
) -> Iterator[tuple[ExchangeRow, bool]]:
    """Each with whether all of it was deleted, or only its reply. What is missing before the
    history's start was cut for length, and stays."""
    for row, told, skipped in tree.aligned(last, history):
        yield from ((each, True) for each in skipped)
        if not told.reply:
            yield row, False

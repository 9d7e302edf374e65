"""Takes one edit out of a text that has been edited since, as `git revert` does."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

_WORD_OR_SIGN = re.compile(r"\w+|\W")

_Hunk = tuple[int, int, list[str]]
"""A span of the edited text, and what stood there before."""


def reverted(before: str, after: str, current: str) -> str | None:
    """`current` without the change from `before` to `after`. None if a later edit overlaps it."""
    if current == after:
        return before
    old, new, now = (text.split("\n") if text else [] for text in (before, after, current))
    lines = _merged(old, new, now, by_line=True)
    return None if lines is None else "\n".join(lines)


def combined(base: str, mine: str, theirs: str) -> str:
    """Two edits of `base` as one text. If they overlap, the new lines of `mine` go at the end."""
    if (both := reverted(mine, base, theirs)) is not None:
        return both
    known = {*base.split("\n"), *theirs.split("\n")}
    added = [line for line in mine.split("\n") if line not in known]
    return "\n".join([theirs, *added] if theirs else added)


def _merged(old: list[str], new: list[str], now: list[str], *, by_line: bool) -> list[str] | None:
    kept, rewritten = _places(new, now)
    result = [[piece] for piece in now] + [[]]
    for start, end, earlier in _hunks(old, new):
        if start == end:
            above = next((kept[n] + 1 for n in reversed(range(start)) if n in kept), 0)
            result[above][:0] = [each for each in earlier if not (by_line and each in now)]
        elif all(n in kept for n in range(start, end)):
            for n in range(start, end):
                result[kept[n]][-1:] = earlier if n == start else []
        elif by_line and end - start == len(earlier) == 1 and start in rewritten:
            place = rewritten[start]
            pieces = map(_WORD_OR_SIGN.findall, (earlier[0], new[start], now[place]))
            if (words := _merged(*pieces, by_line=False)) is None:
                return None
            result[place][-1] = "".join(words)
        else:
            return None
    return [piece for pieces in result for piece in pieces]


def _hunks(old: list[str], new: list[str]) -> Iterator[_Hunk]:
    for tag, first, last, start, end in SequenceMatcher(None, old, new).get_opcodes():
        if tag == "replace" and last - first == end - start:
            yield from ((start + n, start + n + 1, [old[first + n]]) for n in range(end - start))
        elif tag != "equal":
            yield start, end, old[first:last]


def _places(new: list[str], now: list[str]) -> tuple[dict[int, int], dict[int, int]]:
    """Where each piece stands today: those that are unchanged, and those that were rewritten."""
    kept: dict[int, int] = {}
    rewritten: dict[int, int] = {}
    for tag, first, last, start, end in SequenceMatcher(None, new, now).get_opcodes():
        places = zip(range(first, last), range(start, end), strict=False)
        (kept if tag == "equal" else rewritten).update(places)
    return kept, rewritten

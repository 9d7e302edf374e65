"""The days that a query speaks of: "8 May 2023", "since the summer", "gestern"."""

from contextlib import suppress
from datetime import date

from pagefault.foundation.dates import Days, phrases
from pagefault.foundation.dates.periods import HOLIDAYS, SEASONS
from pagefault.foundation.dates.points import Phrase, View

_YEARS_BACK = 10
_MOST_PHRASES = 48


def find(text: str, today: date) -> tuple[list[Days], str]:
    """The periods that a text names, and the text without them."""
    text = " ".join(text.split())
    named = phrases.find(text)[:_MOST_PHRASES]
    # Beside a date, "the last week" counts from that date and not from today.
    named = [phrase for phrase in named if not phrase.is_relative] or named
    found: list[Days] = []
    for phrase in reversed(named):
        periods = _periods(phrase, today)
        found[:0] = periods
        # "Christmas" and "summer" are also what the query is about.
        if periods and phrase.parts.get("name") not in (*HOLIDAYS, *SEASONS):
            text = f"{text[: phrase.start]} {text[phrase.end :]}"
    return found, text


def _periods(phrase: Phrase, today: date) -> list[Days]:
    """Every reading: each recent year's March, and 03/04/2026 in both orders."""
    views = [View(today), View(today, day_first=False)]
    if phrase.recurs and not phrase.is_relative:
        views = [View(date(today.year - back, 12, 31)) for back in range(_YEARS_BACK, -1, -1)]
    found = []
    for view in views:
        with suppress(ValueError, OverflowError):
            found.append(phrase.days(view))
    # Nothing has been said "tomorrow", so there the word itself is what to look for.
    return [days for days in dict.fromkeys(found) if days[0] <= today or not phrase.is_relative]

"""Reads lengths of time and moments as people and models write them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from pagefault.foundation import dates
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.text import one_line

Duration = timedelta | float | str
"""A timedelta, a number of seconds, or text such as "30m" or "1 hour 30 minutes"."""
Moment = date | time | timedelta | str
"""A datetime, the next such time of day, a delay, or text such as "tomorrow 9am"."""

_UNITS = {"weeks": 604_800, "days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
_SECONDS_IN = {
    spelling: seconds
    for unit, seconds in (_UNITS | {"hrs": 3_600, "mins": 60, "secs": 1}).items()
    for spelling in (unit, unit[:-1], unit[0])
} | {"hourly": 3_600, "daily": 86_400, "weekly": 604_800}
# "30m", "an hour and ", "1.5 days, "
_AMOUNT = r"(\d+(?:\.\d+)?|an? |one )? ?([a-z]+)(?:,? and |,? |(?=\d)|$)"
_LONGEST = timedelta(days=36_500)


def duration(given: Duration) -> timedelta:
    with suppress(ValueError, TypeError, KeyError, OverflowError):
        length = given if isinstance(given, timedelta) else timedelta(seconds=_seconds(given))
        if timedelta(seconds=1) <= length <= _LONGEST:
            return length
    raise PagefaultError(
        f"Cannot read {one_line(str(given), 60)!r} as a length of time from a second to a century. "
        "Write it like 30m, 2h, 1d or '1 hour 30 minutes'."
    )


def in_words(length: timedelta) -> str:
    """The short form that `duration` reads back: '1h 30m'."""
    left, words = round(length.total_seconds()), []
    for unit, seconds in _UNITS.items():
        count, left = divmod(left, seconds)
        words += [f"{count}{unit[0]}"] if count else []
    return " ".join(words)


def when(given: Moment, zone: ZoneInfo, now: datetime) -> datetime:
    """In UTC. A time of day or a date with no year means the next one in `zone`."""
    if isinstance(given, timedelta):
        return now + duration(given)
    if isinstance(given, str) and re.search("[a-z]", text := _plain(given)):
        with suppress(PagefaultError):
            return now + duration(text.removeprefix("in ").lstrip("+").removesuffix(" from now"))
    try:
        return dates.upcoming(given, zone, now).astimezone(zone).astimezone(UTC)
    except (ValueError, OverflowError):
        raise dates.UnclearDate(given, "it is out of range") from None


def _plain(text: str) -> str:
    return one_line(text.lower(), 100)


def _seconds(given: float | str) -> float:
    if not isinstance(given, str):
        return given
    text, seconds = _plain(given).removeprefix("every "), 0.0
    while text:
        if not (match := re.match(_AMOUNT, text)):
            raise ValueError(text)
        amount, unit = match[1] or "", match[2]
        seconds += (float(amount) if amount[:1].isdigit() else 1) * _SECONDS_IN[unit]
        text = text[match.end() :]
    return seconds

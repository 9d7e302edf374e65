"""Reads how a job repeats: "30m", "weekday at 8", "every other week", "first of the month"."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from itertools import count
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pagefault.foundation.dates import periods, phrases
from pagefault.foundation.dates.periods import DAY, MONTHS, MONTHS_IN, WEEKDAYS
from pagefault.foundation.dates.points import View
from pagefault.foundation.dates.values import MORNING, in_english, time_of_day
from pagefault.foundation.errors import PagefaultError
from pagefault.runtime.scheduler import times

# The mean month, in which a number of months is stored as an interval.
_MONTH = timedelta(seconds=2_629_746)
_LENGTHS = {unit: timedelta(**{f"{unit}s": 1}) for unit in ("minute", "hour", "day", "week")} | {
    unit: months * _MONTH for unit, months in MONTHS_IN.items()
}
_CRON_DAYS = {"day": "*", "workday": "1-5", "weekend": "0,6"} | {day: day[:3] for day in WEEKDAYS}
_WEEKDAY = f"(?:{'|'.join(WEEKDAYS)})"
_DAY_OF_MONTH = r"(?:(\d\d?)(?:th)? (?:day )?|(?:-?last|past) day )"


class Repeat(NamedTuple):
    cron: str | None = None
    interval: timedelta | None = None
    first: datetime | None = None
    """Where the intervals are counted from."""
    by_calendar: bool = False
    """It keeps to the local date and time, as "every month" does, and is not time elapsed."""


def says_every(text: str) -> bool:
    return text.lower().startswith("every ") or any("every " in line for line in in_english(text))


def read(given: times.Duration, zone: ZoneInfo, now: datetime) -> Repeat:
    try:
        interval = times.duration(given)
    except PagefaultError as error:
        for line in in_english(given) if isinstance(given, str) else ():
            with suppress(ValueError, OverflowError, PagefaultError):
                if repeat := _in_words(line, now.astimezone(zone)):
                    return repeat
        raise PagefaultError(
            f"{error} For days and times, write 'weekday at 8', 'month on the 15th', "
            "or a cron line like '0 8 * * 1-5'."
        ) from None
    return Repeat(interval=interval, first=now + interval)


def beats(
    first: datetime, interval: timedelta, zone: ZoneInfo | None, near: datetime
) -> Iterator[datetime]:
    """In UTC, from shortly before `near`. With a zone, they are counted on its calendar."""
    steps = count(max(0, (near - first) // interval - 1))
    if not zone or (interval % DAY and interval % _MONTH):
        return (first + step * interval for step in steps)
    local = first.astimezone(zone)
    size, unit = (interval.days, "day") if interval % _MONTH else (interval // _MONTH, "month")
    days = (periods.shifted(local.date(), step * size, unit) for step in steps)
    return (datetime.combine(day, local.timetz()).astimezone(UTC) for day in days)


def in_words(interval: timedelta) -> str:
    if interval % _MONTH:
        return times.in_words(interval)
    months = interval // _MONTH
    size, unit = (months, "month") if months % 12 else (months // 12, "year")
    return unit if size == 1 else f"{size} {unit}s"


def _in_words(line: str, now: datetime) -> Repeat | None:
    rest, given_time = time_of_day(line)
    rest = re.sub(r"\b(?:every|in|of|at|and|-in) ", "", rest)
    at = MORNING if given_time is None else (datetime.combine(now, time()) + given_time).time()
    clock = f"{at.minute} {at.hour}"
    days = rest.removeprefix("week ").split() if rest else ["day"] * (given_time is not None)
    if days and all(day in _CRON_DAYS for day in days):
        return Repeat(f"{clock} * * {','.join(_CRON_DAYS[day] for day in days)}")
    if match := re.fullmatch(
        rf"(?:month )?(?:([1-4])th|-?last|past) ({_WEEKDAY}) (?:month )?", rest
    ):
        number = (WEEKDAYS.index(match[2]) + 1) % 7
        return Repeat(f"{clock} * * {number}{f'#{match[1]}' if match[1] else 'L'}")
    match = re.fullmatch(rf"{_DAY_OF_MONTH}(?:month )?|month {_DAY_OF_MONTH}", rest)
    # "Every 30" and "every 2 months" name no day.
    if match and (not match[1] or re.search(r"\dth |\d day of |\d of ", line)):
        return _monthly(int(match[1] or match[2] or 31), clock, at, now)
    if match := re.fullmatch(rf"(other |\d+ )?(?:({'|'.join(_LENGTHS)}) )?({_WEEKDAY} )?", rest):
        size = 2 if match[1] == "other " else int(match[1] or 1)
        unit = match[2] or (match[3] and "week")
        if not unit or (match[3] and unit != "week"):
            return None
        interval, first = times.duration(size * _LENGTHS[unit]), now
        if match[3]:
            first += (WEEKDAYS.index(match[3].strip()) - now.weekday()) % 7 * DAY
        if match[3] or given_time is not None:
            first = datetime.combine(first, at, now.tzinfo)
        return Repeat(
            interval=interval,
            first=first.astimezone(UTC),
            by_calendar=not interval % DAY or unit in MONTHS_IN,
        )
    phrase = phrases.whole(re.sub(r"^year |year $", "", rest))
    if phrase and phrase.recurs and phrase.parts.get("name") in MONTHS:
        day = phrase.days(View(now.date(), ahead=True))[0]
        return Repeat(
            f"{clock} {'L' if (day.month, day.day) == (2, 29) else day.day} {day.month} *"
        )
    return None


def _monthly(day: int, clock: str, at: time, now: datetime) -> Repeat:
    """Cron would leave out the months that are too short for the day."""
    if not 1 <= day <= 31:
        raise ValueError(day)
    if day not in (29, 30):
        return Repeat(f"{clock} {'L' if day == 31 else day} * *")
    january = datetime.combine(now.date().replace(month=1, day=day), at, now.tzinfo)
    return Repeat(interval=_MONTH, first=january.astimezone(UTC), by_calendar=True)

"""Whether a date or a time that a model worked out agrees with what the user said."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

from pagefault.foundation.dates.periods import MONTHS, WEEKDAYS
from pagefault.runtime.tooling.grounding.vocabulary import NUMBERS

CLOCK = re.compile(
    r"(?<![\d:.])(?P<hour>[01]?\d|2[0-3])(?=:\d\d|(?:\.\d\d)? ?[ap]m\b|h\d\d| ?(?:uhr|時|点|시))"
    r"(?:[:.h](?P<minute>\d\d)(?::\d\d)?)? ?(?:(?P<half>[ap])m\b|uhr|時|点|시)?",
    re.I,
)
_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS)
_DAY = re.compile(
    r"(?<!\d)(?P<year>\d{4})-(?P<month>\d\d)(?:-(?P<day>\d\d)T?)?(?!\d{3})"
    rf"|\b(?P<day1>\d\d?)(?:st|nd|rd|th)? (?:of )?(?P<month1>{_MONTH})\b"
    rf"|\b(?P<month2>{_MONTH})\.? (?:the )?(?P<day2>\d\d?)(?:st|nd|rd|th)?\b(?!:)",
    re.I,
)
_BARE_HOUR = re.compile(r"\bat (\d\d?)\b(?![:.]\d| ?[ap]m)")
_DELAY = re.compile(r"\bin (\d{1,4}|an?|\w{3,7}) ?(m|min|minute|h|hr|hour|day|week)s?\b(?! and)")
_MINUTES_IN = {"m": 1, "h": 60, "d": 1_440, "w": 10_080}
_OFFSET = re.compile(r"\b(?:before|after|ahead|earlier|later|early|past|half|quarter|eve)\b")
_DAYS_AWAY = {"yesterday": -1, "today": 0, "tonight": 0, "tomorrow": 1}
_LEEWAY = timedelta(minutes=5)


class Day(NamedTuple):
    month: int
    day: int | None
    year: int | None = None

    def agrees(self, other: "Day") -> bool:
        return all(a == b or None in (a, b) for a, b in zip(self, other, strict=True))


def take_days(text: str) -> tuple[str, tuple[Day, ...]]:
    """The text without its dates, and those."""
    return _DAY.sub(" ", text), tuple(map(_day, _DAY.finditer(text)))


def day_of(moment: date) -> Day:
    return Day(moment.month, moment.day, moment.year)


def date_of(day: Day, today: date) -> date | None:
    with suppress(ValueError):
        return date(day.year or today.year, day.month, day.day or 1)
    return None


def days_meant(stated: str, today: date) -> list[Day]:
    """Every day that the dates, weekdays and words like "tomorrow" of a text could mean."""
    spelled = set(re.findall(r"[a-z]+", stated.lower()))
    away = [days for word, days in _DAYS_AWAY.items() if word in spelled]
    away += [2] if "after tomorrow" in stated else []
    for number, name in enumerate(WEEKDAYS):
        if spelled & {name, f"{name}s", name[:3]}:
            ahead = (number - today.weekday()) % 7
            away += [ahead - 7, ahead] + [ahead + 7] * ("next" in spelled or not ahead)
    away += [delay.days for delay in _delays(stated.lower()) if delay.days]
    return [*take_days(stated)[1], *(day_of(today + timedelta(days)) for days in away)]


def names_a_time(stated: str, today: date) -> bool:
    stated = stated.lower()
    return bool(_times_of_day(stated) or _delays(stated) or days_meant(stated, today))


def is_due_as_stated(due: datetime, stated: str, now: datetime, *, repeats: bool) -> bool:
    """False only if the user named a time, and this is another."""
    stated = stated.lower()
    if any(abs(due - now - delay) <= _LEEWAY for delay in _delays(stated)) or _OFFSET.search(
        stated
    ):
        return True
    times, days = _times_of_day(stated), days_meant(stated, now.date())
    if times and (due.hour, due.minute) not in times:
        return False
    if days and not repeats:
        return any(day.agrees(day_of(due)) for day in days)
    return bool(times) or not _delays(stated)


def _day(match: re.Match[str]) -> Day:
    if match["year"]:
        return Day(int(match["month"]), int(match["day"] or 0) or None, int(match["year"]))
    month = (match["month1"] or match["month2"]).casefold()[:3]
    number = next((n for n, name in enumerate(MONTHS, 1) if name.startswith(month)), 0)
    return Day(number, int(match["day1"] or match["day2"]))


def _times_of_day(stated: str) -> set[tuple[int, int]]:
    named = [(int(m["hour"]), int(m["minute"] or 0), m["half"]) for m in CLOCK.finditer(stated)]
    named += [(int(hour), 0, None) for hour in _BARE_HOUR.findall(stated)]
    named += [(12, 0, "p")] if re.search(r"\bnoon\b", stated) else []
    times = set()
    for hour, minute, half in named:
        halves = [half] if half else ["p"] if hour > 12 else ["a", "p"]
        times |= {(hour % 12 + 12 * (each == "p"), minute) for each in halves}
    return times


def _delays(stated: str) -> list[timedelta]:
    amounts = (
        ("1" if amount in ("a", "an", "one") else NUMBERS.get(amount, amount), unit)
        for amount, unit in _DELAY.findall(stated)
    )
    return [timedelta(minutes=int(n) * _MINUTES_IN[u[0]]) for n, u in amounts if n.isdecimal()]

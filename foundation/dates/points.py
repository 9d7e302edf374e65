"""The grammar of one day or period: "8 May 2023", "last summer", "two weeks ago"."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache, partial
from typing import NamedTuple

from pagefault.foundation.dates import periods
from pagefault.foundation.dates.periods import DAY, MONTHS, WEEKDAYS, Days
from pagefault.foundation.dates.words import (
    NEAR_DAYS,
    UNITS,
)

COUNT = r"(?P<count>\d{1,3}|few) "
UNIT = rf"(?P<unit>{'|'.join(UNITS)}) "


class View(NamedTuple):
    """What settles the days that a phrase leaves open."""

    today: date
    ahead: bool = False
    """Whether "in March" and "on Monday" are the coming ones."""
    day_first: bool = True


Parts = dict[str, str]


@dataclass(frozen=True)
class Phrase:
    days: Callable[[View], Days]
    """Raises `ValueError` for a day that the calendar does not have."""
    parts: Parts
    start: int = 0
    end: int = 0

    @property
    def is_relative(self) -> bool:
        """It names no month, year, season or holiday."""
        return not self.parts.keys() & {"name", "year", "month"}

    @property
    def recurs(self) -> bool:
        """As "in March" and "on Monday" do, and "last March" and "since March" do not."""
        return not self.parts.keys() & {"year", "whichyear", "which", "unit", "near", "open"}


_PART = (
    r"(?:(?P<part>early|mid|late) (?:of )?"
    r"|(?:(?P<nth>[1-4])th|(?P<final>-?last|past)) (?:(?P<count>\d) )?"
    r"(?P<unit>day|weekend|week) (?:of|in) )"
)
_SHARES = {"early": (0, 0.4), "mid": (0.3, 0.7), "late": (0.6, 1)}


def point(line: str, at: int) -> Phrase | None:
    """A day or a period, or a part of one: "mid March", "the last week of May"."""
    cut = compiled(_PART).match(line, at)
    if not (cut and (found := _plain(line, cut.end()))):
        if not (found := _plain(line, at)):
            return None
        if not (cut := compiled("-(?P<part>early|mid|late) ").match(line, found.end)):
            return found
    days, part = found.days, parts_of(cut)
    parts = {name: value for name, value in found.parts.items() if name != "bare"}
    parts["part"] = part.get("part", "")
    return Phrase(lambda view: _part(days(view), part), parts, at, max(found.end, cut.end()))


def _part(days: Days, parts: Parts) -> Days:
    start, end = days
    if "part" in parts:
        first, last = (round((end - start).days * share) for share in _SHARES[parts["part"]])
        return start + first * DAY, start + max(last, first + 1) * DAY
    length = count_of(parts) * (DAY if parts["unit"] == "day" else 7 * DAY)
    start = end - length if "final" in parts else start + (int(parts["nth"]) - 1) * length
    if parts["unit"] == "weekend":
        saturday = start + (5 - start.weekday()) % 7 * DAY
        return saturday, saturday + 2 * DAY
    return start, start + length


def _plain(line: str, at: int) -> Phrase | None:
    found = [(match, read) for rule, read in _rules() if (match := rule.match(line, at))]
    if not found:
        return None
    match, read = max(found, key=lambda each: each[0].end())
    parts = parts_of(match)
    if len(parts) == 1 and (kind := next(iter(parts))) in ("name", "weekday", "year", "day"):
        month = parts.get("name") in MONTHS
        parts["bare"] = "month" if month else kind if kind in ("weekday", "year") else "other"
    return Phrase(partial(read, parts), parts, at, match.end())


def parts_of(match: re.Match[str]) -> Parts:
    """A group may occur twice in a rule, the second time with a 2 after its name."""
    return {name.rstrip("2"): part for name, part in match.groupdict().items() if part}


def count_of(parts: Parts) -> int:
    return 3 if parts.get("count") == "few" else int(parts.get("count", 1))


def _step(which: str) -> int:
    return -1 if which.endswith(("last", "past")) else 1 if which.endswith("next") else 0


def _numeric(parts: Parts, view: View) -> Days:
    year, month = int(parts["year"]), int(parts["month"])
    if "day" not in parts:
        return periods.around(date(year, month, 1), "month")
    day = int(parts["day"])
    if (
        "mark" in parts
        and day <= 12
        and (month > 12 or not (view.day_first or "." in parts["mark"]))
    ):
        day, month = month, day
    return periods.one_day(date(year, month, day))


def _named(parts: Parts, view: View) -> Days:
    name, day, today = parts["name"], int(parts["day"]) if "day" in parts else None, view.today
    if "year" in parts or "whichyear" in parts:
        year = int(parts.get("year") or today.year + _step(parts["whichyear"]))
        start, end = periods.named(name, year, day)
    else:
        reach = 8 if day == 29 else 2
        each = periods.yearly(name, day, range(today.year - reach, today.year + reach + 1))
        if parts.get("which", "").endswith("this") and not view.ahead:
            this_year = [days for days in each if days[1] > date(today.year, 1, 1)]
            start, end = max((d for d in this_year if d[0] <= today), default=this_year[0])
        else:
            start, end = _nearest(each, _step(parts.get("which", "")), view)
    return start, start.replace(day=int(parts["lastday"])) + DAY if "lastday" in parts else end


def _nearest(each: list[Days], step: int, view: View) -> Days:
    """The last that is over, the next to begin, or with no step the one that the view leans to."""
    today = view.today
    if step > 0 or (view.ahead and not step):
        return min(days for days in each if days[0 if step else 1] > today)
    return max(days for days in each if days[1 if step else 0] <= today)


def _weekday(parts: Parts, view: View) -> Days:
    number, which = WEEKDAYS.index(parts["weekday"]), parts.get("which", "")
    day = view.today + timedelta(number - view.today.weekday())
    if "week" in parts or which.startswith("calendar"):
        return periods.one_day(day + timedelta(7 * _step(which)))
    step = _step(which) if which else 1 if view.ahead else -1
    return _nearest([periods.one_day(day + timedelta(n)) for n in (-7, 0, 7)], step, view)


def _day_of_month(parts: Parts, view: View) -> Days:
    each = []
    for step in [_step(parts["which"])] if "which" in parts else range(-2, 3):
        with suppress(ValueError):
            day = periods.shifted(view.today, step, "month").replace(day=int(parts["day"]))
            each.append(periods.one_day(day))
    return min(each) if "which" in parts else _nearest(each, 0, view)


def _year(parts: Parts, view: View) -> Days:
    year = int(parts.get("year", view.today.year))
    if "quarter" in parts:
        return periods.around(date(year, 3 * int(parts["quarter"]), 1), "quarter")
    return periods.around(date(year, 1, 1), "year")


def _near(parts: Parts, view: View) -> Days:
    return periods.one_day(view.today + timedelta(NEAR_DAYS[parts["near"]]))


def counted(parts: Parts, view: View) -> Days:
    unit, today = parts["unit"], view.today
    step = _step(parts["which"]) if "which" in parts else 1 if "later" in parts else -1
    day = periods.shifted(today, step * count_of(parts), unit)
    if "later" in parts:
        return periods.one_day(day)
    start, end = periods.around(day, unit)
    if "past" in parts or ("which" in parts and "count" in parts):
        return (today, end) if step > 0 else (start, today + DAY)
    if parts.get("count") == "few":
        first, last = (periods.around(periods.shifted(today, n, unit), unit) for n in (-6, -2))
        return first[0], last[1]
    if unit == "weekend" and not step and start > today and not view.ahead:
        return start - 7 * DAY, end
    return start, end


def _this(parts: Parts, view: View) -> Days:
    """The month of "the end of the month"."""
    return periods.around(view.today, parts["unit"])


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


@cache
def _rules() -> list[tuple[re.Pattern[str], Callable[[Parts, View], Days]]]:
    """Compiled on first use, since most texts never get this far."""
    year = r"(?P<year>(?:19|20)\d\d)"
    which = "(?P<which>(?:-|calendar)?(?:last|this|next)) "
    which_after = "(?P<which2>-last|-next) "
    a_year = rf"(?:{year} (?:year )?|(?P<whichyear>-?last|this|-?next) year )"
    year_after = rf"(?:(?:of )?(?:{a_year}|year (?P<whichyear2>-last|-next) ))?"
    weekday = f"(?P<weekday>{'|'.join(WEEKDAYS)}) "
    any_weekday = f"(?:(?:{'|'.join(WEEKDAYS)}) )?"
    month = f"(?P<name>{'|'.join(MONTHS)}) "
    name = f"(?:in )?(?P<name>{'|'.join((*MONTHS, *periods.SEASONS, *periods.HOLIDAYS))}) "
    day = r"(?P<day>\d\d?)(?:th)? "
    last_day = r"(?:(?:to|until|and|at) (?P<lastday>\d\d?)(?:th)? )?"
    no_amount = "(?!(?:minute|hour|week|month|year|am|pm|oclock) )"
    units = r"(?P<unit>weekend|week|month|quarter|year) "
    rules = (
        (rf"{year}[-/](?P<month>\d\d?)(?:[-/](?P<day>\d\d?))? ", _numeric),
        (rf"{year}\.(?P<month>\d\d)\.(?P<day>\d\d) ", _numeric),
        (rf"(?P<day>\d\d?)(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark){year} ", _numeric),
        (rf"{any_weekday}(?:day )?{day}{last_day}(?:of )?{month}{year_after}", _named),
        (
            rf"{any_weekday}{month}{day}(?:day |{no_amount})"
            rf"(?:to (?P<lastday>\d\d?)(?:th)? {no_amount}(?!{'|'.join(MONTHS)}))?{year_after}",
            _named,
        ),
        (rf"{a_year}{name}(?:{day}day {any_weekday})?", _named),
        (rf"{name}{year_after}", _named),
        (rf"{which}{name}|{name.replace('name', 'name2')}{which_after}", _named),
        (rf"(?:{which})?{weekday}(?:{which_after})?", _weekday),
        (rf"{which}(?P<week>week) (?:in )?{weekday}", _weekday),
        (rf"{weekday}(?:of )?(?:{which}(?P<week>week) |(?P<week2>week) {which_after})", _weekday),
        (rf"{day}(?:day )?(?:of|in) (?:{which})?month (?:{which_after})?", _day_of_month),
        (rf"{which}month {day}day ", _day_of_month),
        (r"^(?:in )?(?P<day>\d\d?)th $", _day_of_month),
        (rf"{year} (?:year )?", _year),
        (rf"(?P<quarter>[1-4])th quarter (?:of )?{year} ", _year),
        (rf"(?P<near>{'|'.join(NEAR_DAYS)}) (?:morning |afternoon |evening )?", _near),
        (rf"(?:{COUNT})?{UNIT}(?:ago|(?P<later>later)) ", counted),
        (rf"ago {COUNT}{UNIT}(?:ago )?", counted),
        (rf"(?P<past>past) (?:{COUNT}{UNIT}|{units.replace('unit', 'unit2')})", counted),
        (rf"{which}{COUNT}{UNIT}", counted),
        (rf"{COUNT}{which_after}{UNIT}", counted),
        (rf"{which}{units}|{units.replace('unit', 'unit2')}{which_after}", counted),
        (rf"(?:(?<=early )|(?<=mid )|(?<=late )|(?<=day of )){units}", _this),
    )
    return [(re.compile(pattern), read) for pattern, read in rules]

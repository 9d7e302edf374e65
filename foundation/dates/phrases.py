"""The grammar of dates. A point is one day or period: "8 May 2023", "last summer", "two weeks
ago". The words around it may make it a range: "since March", "between May and July"."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple

from pagefault.foundation.dates import periods
from pagefault.foundation.dates.periods import DAY, EARLIEST, LATEST, MONTHS, WEEKDAYS, Days
from pagefault.foundation.dates.words import (
    ANCHORS,
    NEAR_DAYS,
    UNITS,
    UNKNOWN,
    YEAR,
    Word,
    translations,
)

_COUNT = r"(?P<count>\d{1,3}|few) "
_UNIT = rf"(?P<unit>{'|'.join(UNITS)}) "

_PART = (
    r"(?:(?P<part>early|mid|late) (?:of )?"
    r"|(?:(?P<nth>[1-4])th|(?P<final>-?last|past)) (?:(?P<count>\d) )?"
    r"(?P<unit>day|weekend|week) (?:of|in) )"
)
_SHARES = {"early": (0, 0.4), "mid": (0.3, 0.7), "late": (0.6, 1)}
_LONGEST_RUN = 200
_ANYTHING = {"weekday", "month", "year", "other"}
_LEAD = (
    rf"(?:(?P<just>just )|(?:in )?(?:-?last |past )?"
    rf"(?:(?:{_COUNT})?{_UNIT}|(?P<weekday>{'|'.join(WEEKDAYS)}) )(?=before |after ))?"
    r"(?P<lead>in|at|of|from|since|before|after|until|between|ago) "
)
_TRAIL = r"(?P<trail>-in|-since|-until|-between|ago|later) "
_SIDES = {"ago": "before", "later": "after", "-since": "since", "-until": "until"}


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


def find(text: str) -> list[Phrase]:
    """The dates in running text, in order."""
    found = []
    for language, words in translations(text, whole=False):
        for run in _runs(words):
            line = "".join(f"{word.meaning} " for word in run)
            for phrase in _phrases(line, language.alone):
                first, last = line.count(" ", 0, phrase.start), line.count(" ", 0, phrase.end) - 1
                found.append(replace(phrase, start=run[first].start, end=run[last].end))
    kept: list[Phrase] = []
    for phrase in sorted(found, key=lambda each: (each.start, -each.end)):
        if not kept or phrase.start >= kept[-1].end:
            kept.append(phrase)
        elif phrase.end - phrase.start > kept[-1].end - kept[-1].start:
            kept[-1] = phrase
    return kept


def whole(line: str) -> Phrase | None:
    """The date that all of a translated text names. Each of its words ends in a space."""
    phrase = _phrase(line, 0, _ANYTHING)
    return phrase if phrase and phrase.end == len(line) else None


def _runs(words: list[Word]) -> Iterator[list[Word]]:
    """Known words in a row, of which one at least could be a date."""
    for _, group in groupby(words, lambda word: word.meaning == UNKNOWN):
        run = list(group)
        if any(word.meaning in ANCHORS or YEAR.search(word.meaning) for word in run):
            yield from (run[at : at + _LONGEST_RUN] for at in range(0, len(run), _LONGEST_RUN))


def _phrases(line: str, alone: set[str]) -> Iterator[Phrase]:
    at = 0
    while at < len(line):
        if phrase := _phrase(line, at, alone):
            if not line.endswith(("every ", "every other "), 0, at):
                yield phrase
            at = phrase.end
        else:
            at = line.index(" ", at) + 1


def _phrase(line: str, at: int, alone: set[str]) -> Phrase | None:
    """A date with the words around it that make it a range, or one side of it."""
    led = _compiled(_LEAD).match(line, at)
    ways = [_led(line, at, at, {}, alone), led and _led(line, at, led.end(), _parts_of(led), alone)]
    return max((way for way in ways if way), key=lambda way: way.end, default=None)


def _led(line: str, start: int, at: int, before: Parts, alone: set[str]) -> Phrase | None:
    lead = before.get("lead", "")
    if not (first := _point(line, at)):
        return _counted_from_today(line, start, at, lead, is_whole=alone is _ANYTHING)
    if found := _range(line, first, lead):
        return replace(found, start=start)
    trailed = _compiled(_TRAIL).match(line, first.end)
    trail = trailed["trail"] if trailed else ""
    bare = first.parts.get("bare")
    # "At" and "of" lead to much that is no date: "at 2000", "the sound of spring".
    weak = (lead == "at" and bare == "year") or (lead == "of" and bare in ("other", "weekday"))
    if bare and bare not in alone and (weak or lead == "between" or not (lead or trail)):
        return None
    phrase = replace(first, start=start, end=trailed.end() if trailed else first.end)
    side = _SIDES.get(trail) or _SIDES.get(lead, lead)
    if side not in ("before", "after", "since", "until"):
        return phrase
    if before.keys() & {"just", "unit", "weekday"} and side in ("before", "after"):
        return replace(phrase, days=lambda view: _beside(first.days(view), side, before))
    days = partial(_side, first, side)
    return replace(phrase, days=days, parts=first.parts | {"open": side})


def _counted_from_today(line: str, start: int, at: int, lead: str, is_whole: bool) -> Phrase | None:
    """ "In 3 months", and "seit drei Tagen". The Italian for "in" is also "between"."""
    match = _compiled(rf"(?:{_COUNT})?{_UNIT}").match(line, at)
    if not match or lead not in ("in", "between", "since"):
        return None
    parts = _parts_of(match) | ({"past": "past"} if lead == "since" else {"later": "later"})
    if "count" not in parts and (lead == "since" or not is_whole):
        return None
    return Phrase(partial(_counted, parts), parts, start, match.end())


def _side(phrase: Phrase, side: str, view: View) -> Days:
    start, end = phrase.days(view)
    return {
        "before": (EARLIEST, start),
        "until": (EARLIEST, end),
        "since": (start, LATEST),
        "after": (end, LATEST),
    }[side]


def _beside(days: Days, side: str, parts: Parts) -> Days:
    """ "Just before Christmas", "the week after 3 May". The second kind reaches to its date."""
    start, end = days
    if "just" in parts:
        return (start - 5 * DAY, start) if side == "before" else (end, end + 5 * DAY)
    count, unit = count_of(parts), parts.get("unit", "week")
    if "weekday" in parts:
        sign, edge = (-1, start) if side == "before" else (1, end - DAY)
        count = (sign * (WEEKDAYS.index(parts["weekday"]) - edge.weekday()) - 1) % 7 + 1
        unit = "day"
    if side == "before":
        return periods.shifted(start, -count, unit), start + DAY
    return end - DAY, periods.shifted(end, count, unit)


def _range(line: str, first: Phrase, lead: str) -> Phrase | None:
    joint = _compiled("(to|until|and|at|-since) ").match(line, first.end)
    if not joint or not (last := _point(line, joint.end())):
        return None
    closed = _compiled("(-until|-between) ").match(line, last.end)
    if joint[1] == "and" and lead != "between" and not closed:
        return None
    if not (lead or closed) and (joint[1] == "at" or first.parts.get("bare") == "year"):
        return None
    ends_fixed = first.recurs and not last.recurs

    def days(view: View) -> Days:
        """The end that says more settles the other: "between May and July 2023"."""
        if ends_fixed:
            end = last.days(view)[1]
            return first.days(view._replace(today=end - DAY, ahead=False))[0], end
        start = first.days(view)[0]
        end = last.days(view._replace(today=start, ahead=True) if last.recurs else view)[1]
        return (start, end) if start < end else (last.days(view)[0], first.days(view)[1])

    parts = first.parts | last.parts | {"range": "range"}
    return Phrase(days, parts, first.start, closed.end() if closed else last.end)


def _point(line: str, at: int) -> Phrase | None:
    """A day or a period, or a part of one: "mid March", "the last week of May"."""
    cut = _compiled(_PART).match(line, at)
    if not (cut and (found := _plain(line, cut.end()))):
        if not (found := _plain(line, at)):
            return None
        if not (cut := _compiled("-(?P<part>early|mid|late) ").match(line, found.end)):
            return found
    days, part = found.days, _parts_of(cut)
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
    parts = _parts_of(match)
    if len(parts) == 1 and (kind := next(iter(parts))) in ("name", "weekday", "year", "day"):
        month = parts.get("name") in MONTHS
        parts["bare"] = "month" if month else kind if kind in ("weekday", "year") else "other"
    return Phrase(partial(read, parts), parts, at, match.end())


def _parts_of(match: re.Match[str]) -> Parts:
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


def _counted(parts: Parts, view: View) -> Days:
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
def _compiled(pattern: str) -> re.Pattern[str]:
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
        (rf"(?:{_COUNT})?{_UNIT}(?:ago|(?P<later>later)) ", _counted),
        (rf"ago {_COUNT}{_UNIT}(?:ago )?", _counted),
        (rf"(?P<past>past) (?:{_COUNT}{_UNIT}|{units.replace('unit', 'unit2')})", _counted),
        (rf"{which}{_COUNT}{_UNIT}", _counted),
        (rf"{_COUNT}{which_after}{_UNIT}", _counted),
        (rf"{which}{units}|{units.replace('unit', 'unit2')}{which_after}", _counted),
        (rf"(?:(?<=early )|(?<=mid )|(?<=late )|(?<=day of )){units}", _this),
    )
    return [(re.compile(pattern), read) for pattern, read in rules]

"""Finds dates, with the words that make them a range: "since March", "between May and July"."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

from pagefault.foundation.dates import periods
from pagefault.foundation.dates.periods import DAY, EARLIEST, LATEST, WEEKDAYS, Days
from pagefault.foundation.dates.points import (
    COUNT,
    UNIT,
    Parts,
    Phrase,
    View,
    compiled,
    count_of,
    counted,
    parts_of,
    point,
)
from pagefault.foundation.dates.words import (
    ANCHORS,
    UNKNOWN,
    YEAR,
    Word,
    translations,
)

_LONGEST_RUN = 200
_ANYTHING = {"weekday", "month", "year", "other"}
_LEAD = (
    rf"(?:(?P<just>just )|(?:in )?(?:-?last |past )?"
    rf"(?:(?:{COUNT})?{UNIT}|(?P<weekday>{'|'.join(WEEKDAYS)}) )(?=before |after ))?"
    r"(?P<lead>in|at|of|from|since|before|after|until|between|ago) "
)
_TRAIL = r"(?P<trail>-in|-since|-until|-between|ago|later) "
_SIDES = {"ago": "before", "later": "after", "-since": "since", "-until": "until"}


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
    led = compiled(_LEAD).match(line, at)
    ways = [_led(line, at, at, {}, alone), led and _led(line, at, led.end(), parts_of(led), alone)]
    return max((way for way in ways if way), key=lambda way: way.end, default=None)


def _led(line: str, start: int, at: int, before: Parts, alone: set[str]) -> Phrase | None:
    lead = before.get("lead", "")
    if not (first := point(line, at)):
        return _counted_from_today(line, start, at, lead, is_whole=alone is _ANYTHING)
    if found := _range(line, first, lead):
        return replace(found, start=start)
    trailed = compiled(_TRAIL).match(line, first.end)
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
    match = compiled(rf"(?:{COUNT})?{UNIT}").match(line, at)
    if not match or lead not in ("in", "between", "since"):
        return None
    parts = parts_of(match) | ({"past": "past"} if lead == "since" else {"later": "later"})
    if "count" not in parts and (lead == "since" or not is_whole):
        return None
    return Phrase(partial(counted, parts), parts, start, match.end())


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
        count, unit = (
            (sign * (WEEKDAYS.index(parts["weekday"]) - edge.weekday()) - 1) % 7 + 1,
            "day",
        )
    if side == "before":
        return periods.shifted(start, -count, unit), start + DAY
    return end - DAY, periods.shifted(end, count, unit)


def _range(line: str, first: Phrase, lead: str) -> Phrase | None:
    joint = compiled("(to|until|and|at|-since) ").match(line, first.end)
    if not joint or not (last := point(line, joint.end())):
        return None
    closed = compiled("(-until|-between) ").match(line, last.end)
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

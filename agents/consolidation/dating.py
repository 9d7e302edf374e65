"""Works out when a fact begins to hold, or an event happens, from the message that states it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from pagefault.agents.consolidation.batches import Excerpt
from pagefault.agents.consolidation.notes import ProposedFact
from pagefault.agents.consolidation.wording import Wording
from pagefault.foundation.dates import EARLIEST, LATEST, Days, days_of, phrases
from pagefault.foundation.dates.periods import DAY
from pagefault.memory_tiers.archival.knowledge import relations
from pagefault.memory_tiers.search.terms import fold

_RECENT, _WEEK = timedelta(31), timedelta(7)
_LONGEST_CLAUSE = 1_000
_CLAUSE_END = re.compile(r"[;:—]|, (?:and|but|so) | (?:and|but) (?=(?:i|we|he|she|will)\b)")
_SURELY_AHEAD = (
    r"(?:will|['’]ll|going to|about to|plan\w* to|hop\w+ to|decided to) (?:be )?"
    r"(?:mov|relocat|start|join|marry|switch|live in|work at)|(?:['’]m|['’]re|\b(?:am|are|is)) "
    r"(?:\w+ly )?(?:moving|relocating|starting|joining|marrying|switching|getting married)\b"
)
_CHANGE_TO_COME = re.compile(_SURELY_AHEAD)
# Both are matched against folded text, which has no accents.
_AHEAD = re.compile(
    rf"{_SURELY_AHEAD}|'ll\b|(?:'m|'re|\bam|\bare|\bis) (?:not )?(?:going|flying|leaving|coming)\b"
    r"|\b(?:will|won't|going to|gonna|plan(?:s|ning)?|next(?! to| door)|upcoming|due(?! to)"
    r"|(?:booked|scheduled|planned) for|starts|begins"
    r"|werden?|wird|ziehen?|ab|nachste\w*|vais|allons|prochaine?|voy a|vamos a|proxim[oa]|prossim."
    r"|a partir d\w+|буд(?:у|ем|ет)|переезжа\w+|переед\w+|следующ\w+)\b|将|打算|下个|予定|来月"
)
_BEHIND = re.compile(
    r"\b(?:since|ago|last|was|were|had|did|been|went|came|got|began|left|took|saw|met|ran|flew"
    r"|bought|sold|won|lost|found|made|became|quit|"
    r"(?!need|married|based|excited)\w{2,}[^e\W]ed|seit|waren?|(?:um|an|ein|aus)?ge\w{3,}(?:en|t)"
    r"|depuis|desde|hace|\w{3,}л[аи]?(?:ся|сь)?)\b|\b(?:ai|avons) \w+|了|ました"
)
_LASTS_UNTIL = re.compile(r"\b(?:until|till|through|bis|hasta|jusqu|fino|до)\b")
_HAPPENINGS = re.compile(
    r"(?:has |have )?(?:went|been to|travell?ed|visited|flew|drove|attended|ran|saw|watched|ate"
    r"|met|spent|celebrated|hiked|climbed|stayed|cooked|took a|had (?:an?|lunch|dinner))\b"
)
_DATED_HAPPENINGS = re.compile(
    r"(?:bought|sold|won|lost|gave|made|took|had|finished|completed|played|booked|ordered|returned"
    r"|(?:will|is going to) (?:visit|attend|go|fly|travel)|is (?:visiting|attending|flying))\b"
)


@dataclass(frozen=True)
class Dated:
    since: datetime
    words: str = ""
    """The date as exactly as it is known: "on 2030-01-05", "between ... and ...", or nothing."""
    is_undated_plan: bool = False


def is_happening(relation: str, fact: ProposedFact) -> bool:
    """For a model that does not say whether something is an event."""
    phrase = f"{relation} {fact.value.lower()}"
    return bool(_HAPPENINGS.match(phrase) or (fact.when and _DATED_HAPPENINGS.match(phrase)))


def dated(fact: ProposedFact, stating: Sequence[Excerpt], zone: ZoneInfo) -> Dated:
    """It counts from the day of the message, never from today, and needs the message's words."""
    quoting = [excerpt for excerpt in stating if quotes(excerpt.wording, fact.when)]
    excerpt = (quoting or stating)[0]
    today = excerpt.row.said_at.astimezone(zone).date()
    clause = _clause(excerpt.wording, fact.when if quoting else fact.value)
    is_to_come = _is_change_to_come(fact, clause)
    if quoting:
        days = _quoted_days(fact, clause, today)
    else:
        days = _unquoted_days(fact, excerpt, clause, today)
    if not days or days == (EARLIEST, LATEST):
        return Dated(excerpt.row.said_at, is_undated_plan=is_to_come)
    first, last = days[0], days[1] - DAY
    is_state = not (fact.event or fact.ended)
    if first == EARLIEST and is_state and _LASTS_UNTIL.search(fold(fact.when)):
        return Dated(excerpt.row.said_at)
    # "We are moving this month" has not happened yet.
    day = last if first == EARLIEST or (is_to_come and first <= today <= last) else first
    since = excerpt.row.said_at if day == today else datetime.combine(day, time(), zone)
    return Dated(since, _in_words(days))


def without_stated_days(value: str, excerpt: Excerpt, zone: ZoneInfo) -> str:
    """A value less the dates that its message gives in other words, as "next Friday"."""
    if not (dates := phrases.find(value)):
        return value
    today = excerpt.row.said_at.astimezone(zone).date()
    named = _readings(excerpt.text, today)
    for phrase in reversed(dates):
        if any(days in named for days in _both_ways(value[phrase.start : phrase.end], today)):
            value = value[: phrase.start] + value[phrase.end :]
    return value


def _both_ways(phrase: str, today: date) -> list[Days]:
    """Its days as lying behind, and as lying ahead."""
    return [days for way in (False, True) if (days := days_of(phrase, today, ahead=way))]


def _readings(text: str, today: date) -> list[Days]:
    """Of each date phrase in it."""
    return [days for p in phrases.find(text) for days in _both_ways(text[p.start : p.end], today)]


def quotes(wording: Wording, when: str) -> bool:
    if not when:
        return False
    return fold(when) in fold(wording.text) or (when[0].isalpha() and wording.says(when, 1))


def _quoted_days(fact: ProposedFact, clause: str, today: date) -> Days | None:
    """A model knows the tense and odd phrases better, and the reader counts days better."""
    if not (given := _day(fact.date)):
        return _in_tense(fact.when, clause, today)
    for start, end in sorted(_both_ways(fact.when, today), key=lambda days: abs(days[0] - given)):
        is_near = end - start == DAY and abs(start - given) < _WEEK / 2
        if is_near or (start <= given < end and start != EARLIEST):
            return start, end
    return given, given + DAY


def _unquoted_days(fact: ProposedFact, excerpt: Excerpt, clause: str, today: date) -> Days | None:
    """A model that cites its messages is taken at its word: another date in them is of something
    else. A small model seldom quotes, so for it a message that names just one recent day speaks
    for itself, and so does the date of an event. The date of a change to come always does."""
    given = _day(fact.date or fact.when)
    is_to_come = _is_change_to_come(fact, clause)
    if fact.messages and not is_to_come:
        meant = _readings(excerpt.text, today) if given else []
        return next((days for days in meant if days[0] == given), None)
    if phrases.find(fact.value) and not fact.event:
        return None
    if (fact.event or is_to_come) and phrases.find(clause):
        return _in_tense(clause, clause, today)
    is_short = len(excerpt.text) <= _LONGEST_CLAUSE
    named = phrases.find(excerpt.text) if is_short else []
    if len(named) == 1 and is_to_come and not _BEHIND.search(fold(excerpt.text)):
        return days_of(excerpt.text, today, ahead=True)
    readings = _readings(excerpt.text, today) if named else []
    if len(named) == 1 and readings and not fact.messages:
        is_recent = today - _RECENT <= readings[0][0] <= today
        if is_recent and not _AHEAD.search(fold(excerpt.text)):
            return readings[0]
    return next((days for days in readings if days[0] == given), None)


def _in_tense(phrase: str, clause: str, today: date) -> Days | None:
    """ "In March" may be the last or the next. With no sign of the past it is the next, as in
    "We move in March", unless the last is far nearer."""
    behind, ahead = (days_of(phrase, today, ahead=way) for way in (False, True))
    if not (behind and ahead):
        return behind or ahead
    clause = fold(clause)
    if _AHEAD.search(clause):
        return ahead
    if _BEHIND.search(clause):
        return behind
    return behind if 3 * abs(behind[0] - today) < abs(ahead[0] - today) else ahead


def _is_change_to_come(fact: ProposedFact, clause: str) -> bool:
    """Of a new home, job or spouse. "I'm moving from Lisbon" names the present one."""
    if fact.ended or fact.relation not in relations.INTENTIONS:
        return False
    clause, value = fold(clause), fold(fact.value)
    change = _CHANGE_TO_COME.search(clause)
    is_left = re.search(rf"\b(?:from|out of|within|leaving) {re.escape(value)}", clause)
    return bool(change and not is_left and value in clause[change.start() :])


def _clause(wording: Wording, phrase: str) -> str:
    clauses = (part for each in wording.sentences for part in _CLAUSE_END.split(each.text))
    best = max(
        clauses, key=lambda c: (fold(phrase) in fold(c), Wording(c).share_of(phrase)), default=""
    )
    return best[:_LONGEST_CLAUSE]


def _day(written: str) -> date | None:
    with suppress(ValueError):
        if EARLIEST < (day := date.fromisoformat(written[:10])) < LATEST:
            return day
    return None


def _in_words(days: Days) -> str:
    first, last = days[0], days[1] - DAY
    if first == EARLIEST:
        return f"by {last}"
    if days[1] == LATEST:
        return f"from {first}"
    return f"on {first}" if first == last else f"between {first} and {last}"

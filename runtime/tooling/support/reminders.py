"""Whether the user asked for a reminder, and for this time."""

import re
from collections.abc import Sequence
from datetime import datetime

from pagefault.runtime.tooling.support import times
from pagefault.runtime.tooling.support import vocabulary as v
from pagefault.runtime.tooling.support.clauses import Clause
from pagefault.runtime.tooling.support.grounds import Grounds
from pagefault.runtime.tooling.support.passages import Passage

_DELIVERY = re.compile(
    r"(?:(?:send|give) (?:the user )?a (?:reminder|message)|(?:notify|message|ping) the user)\b",
    re.I,
)
_WEEKLY = {f"{day}s" for day in v.WEEKDAYS}


def errand(text: str) -> str:
    """A reminder's text without an opening such as "Send the user a reminder"."""
    return text[opening.end() :] if (opening := _DELIVERY.match(text)) else text


def was_asked_for(grounds: Grounds, text: Sequence[Clause], due: datetime, repeats: bool) -> bool:
    now, today = grounds.now, grounds.now.date()
    asking = [
        passage
        for passage in (*grounds.request, *_completed(grounds, Passage(text)))
        if times.names_a_time(passage.text, today)
        or (not passage.asks and (passage.stems & (v.KEEPING | v.REPEATS) or passage.has_numbers))
    ]
    whole = Passage([clause for passage in asking for clause in passage.clauses])
    if not asking or (repeats and not (whole.stems & v.REPEATS or whole.spelled & _WEEKLY)):
        return False
    timed = [p for p in asking if p.is_one_sentence and times.names_a_time(p.text, today)]
    # "My exam is on Friday at 9. Remind me." leaves the time to the model.
    dates_the_reminder = any(p.stems & (v.KEEPING | v.REPEATS) for p in timed)
    if timed and not dates_the_reminder and whole.stems & v.KEEPING and not repeats:
        return True
    local = due.astimezone(now.tzinfo)
    return any(times.is_due_as_said(local, p.text, now, repeats=repeats) for p in timed or [whole])


def _completed(grounds: Grounds, text: Passage) -> list[Passage]:
    """Earlier requests for this reminder, if the present message only gives or moves its time."""
    request = grounds.whole_request
    adds_a_topic = any(not word.is_number and not text.find(word) for word in request.content)
    if adds_a_topic and not request.stems & v.ENDINGS:
        return []
    return [p for p in grounds.earlier if p.stems & v.REPEATS and any(map(p.find, text.content))]

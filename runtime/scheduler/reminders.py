"""Which jobs are reminders, whose own text reaches the user whatever the model does."""

import re

from pagefault.foundation.tables.jobs import JobRow
from pagefault.memory_tiers.search.terms import content_terms
from pagefault.runtime.scheduler.schedule import Schedule

_ASKS = re.compile(r"(?:please )?(?:remind (?:me|us)|reminder)\b", re.I)
_CONDITIONAL = re.compile(
    r"\A(?:check|look|watch|monitor)\b|\b(?:if|unless|whether|any|anything)\b", re.I
)


def is_reminder(job: JobRow) -> bool:
    plain = not (job.heartbeat or job.until_done)
    return plain and (job.set_by == "agent" or bool(_ASKS.search(job.prompt)))


def may_be_silent(job: JobRow) -> bool:
    return Schedule.of(job).repeats and not _is_unconditional(job)


def is_given_by(job: JobRow, reply: str) -> bool:
    """False for a reply that leaves the reminder out, as "I will remind you" does."""
    if not _is_unconditional(job):
        return True
    wanted = content_terms(_ASKS.sub("", job.prompt))
    return 2 * len(wanted & content_terms(reply)) >= len(wanted)


def own_text(job: JobRow) -> str:
    """Empty for any other job."""
    if not is_reminder(job):
        return ""
    return job.prompt if job.prompt.lower().startswith("reminder") else f"Reminder: {job.prompt}"


def _is_unconditional(job: JobRow) -> bool:
    """Not "Check the mail, and remind me if…", of which the model may rightly say nothing."""
    text = job.prompt.lstrip()
    only_reminds = is_reminder(job) and (job.set_by == "agent" or bool(_ASKS.match(text)))
    return only_reminds and not (Schedule.of(job).repeats and _CONDITIONAL.search(text))

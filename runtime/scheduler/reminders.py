"""Which jobs are reminders, whose own text reaches the user whatever the model does."""

import re

from pagefault.foundation.tables.jobs import JobRow
from pagefault.memory_tiers.search.terms import content_terms
from pagefault.runtime.scheduler.schedule import Schedule

# In the languages that dates are read in. Japanese puts the request at the end of its sentence.
_ASKS = re.compile(
    r"(?:please |bitte )?\b(?:remind (?:me|us)|reminder|don['’]?t let me forget"
    r"|erinnere? (?:mich|uns)|rappel(?:le|ez)[- ](?:moi|nous)|recu[eé]rd[ae](?:me|nos)"
    r"|lembr[ae]-(?:me|nos)|me lembr[ae]|ricorda(?:mi|ci)|herinner (?:me|mij|ons)"
    r"|напомни(?:те)?|напоминай(?:те)?)\b"
    r"|\A(?:don['’]?t forget|remember to|erinnerung|rappel|recordatorio|lembrete|promemoria"
    r"|herinnering|напоминание)\b|请?提醒我|\A(?=[^。]*(?:リマインド|思い出させて))",
    re.I,
)
_IF = r"\b(?:if|unless|wenn|falls|si|se|als|если)\b|如果|もし"
_CONDITIONAL = re.compile(
    rf"\A(?:check|look|watch|monitor)\b|\b(?:whether|any|anything)\b|{_IF}", re.I
)
# "Remind me to check if the door is locked" is due whatever the state of the door.
_ERRAND = re.compile(r"\s+to (?:(?:check|see|ask(?: \w+)?|find out) if\b)?", re.I)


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
    asks = _ASKS.match(text)
    if not (is_reminder(job) and (job.set_by == "agent" or asks)):
        return False
    if not Schedule.of(job).repeats:
        return True
    if asks and (errand := _ERRAND.match(text, asks.end())):
        return not re.search(_IF, text[errand.end() :], re.I)
    return not _CONDITIONAL.search(text)

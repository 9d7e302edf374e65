"""Holds what an agent has stored against what it was sent. Each count of a fault should be zero."""

import re
import subprocess
from collections import Counter
from datetime import timedelta
from statistics import median

from scenarios.soak.provider import (
    DELEGATED,
    EDIT_EVERY,
    FACT_EVERY,
    JOB_REPORT,
    NOTE_EVERY,
    message,
    tool_call_for,
)

JOB_INTERVAL = timedelta(minutes=1)
MEMORY_GROWTH, MORE_FILES = 1.1, 16
"""What the last quarter of a run may have over the second."""

_POSTED = "job report"
_ROUTINE = re.compile(r"Working on .*|Answering on telegram as .*|.*'s job report: posted\.")


def faults_in(agent, sent, erased=()):
    """`sent` is how many messages it accepted, numbered from 1. Those in `erased` had a secret."""
    faults = Counter(in_chat(agent, sent, erased))
    for check in (_memory, _tasks, _job_runs):
        faults.update(check(agent, sent))
    return faults


def files_holding(home, secret):
    """Another process reads them, since closing a file here would drop SQLite's locks on it."""
    found = subprocess.run(["grep", "-rlF", secret, home], capture_output=True, text=True)
    return len(found.stdout.splitlines())


def complaints(log):
    """Lines that say more than that a worker started or that a job posted."""
    return sum(not _ROUTINE.fullmatch(line) for line in log.splitlines())


def growth(samples):
    """From samples of resident bytes and open files, in the order of the run."""
    quarter = max(len(samples) // 4, 1)
    early, late = (
        [median(column) for column in zip(*part, strict=True)]
        for part in (samples[quarter : 2 * quarter], samples[-quarter:])
    )
    faults = {
        "memory grew": int(late[0] > early[0] * MEMORY_GROWTH),
        "open files grew": int(late[1] > early[1] + MORE_FILES),
    }
    megabytes = f"{early[0] / 1e6:.0f} to {late[0] / 1e6:.0f} MB"
    return faults, f"{megabytes}, {early[1]:.0f} to {late[1]:.0f} open files"


def in_chat(agent, sent, erased=()):
    chat = [m for m in agent.recall.messages(conversation="main") if m.source != _POSTED]
    said = [each.text for each in chat if each.role != "tool" and each.text]
    asked = {n: message(n, "[erased]" * (n in erased)) for n in range(1, sent + 1)}
    expected = [text for n in asked for text in (asked[n], f"Answer {n}")]
    faults = _compared("messages", said, expected)
    results = sum(each.role == "tool" for each in chat)
    return faults | {
        "chats out of order": int(not any(faults.values()) and said != expected),
        "tool results amiss": abs(results - sum(bool(tool_call_for(n)) for n in asked)),
    }


def _memory(agent, sent):
    notes = [each.text for each in agent.archival.items(limit=sent) if each.kind == "note"]
    noted = [n for n in range(0, sent + 1, NOTE_EVERY) if n % EDIT_EVERY]
    edits = [revision.value for revision in agent.core.history("human")]
    # A message that consolidation read twice would confirm its own fact.
    facts = [fact.value for fact in agent.facts.all() for _ in range(1 + fact.confirmations)]
    stated = range(FACT_EVERY, sent + 1, FACT_EVERY)
    return (
        _compared("notes", notes, [f"Note {n}" for n in noted])
        | _compared("edits", edits, [f"<{n}>" for n in range(0, sent + 1, EDIT_EVERY)])
        | _compared("facts", facts, [f"lantern {n}" for n in stated])
    )


def _tasks(agent, sent):
    """Each errand was one task, and its result came back once."""
    errands = [f"Errand {n} is done." for n in range(DELEGATED, sent + 1, EDIT_EVERY)]
    results = (m.text for m in agent.recall.messages(conversation="main", role="tool"))
    found = [done for text in results for done in re.findall(r"Errand \d+ is done\.", text)]
    tasks = [turn.status for turn in agent.turns.list() if turn.conversation.startswith("task/")]
    return _compared("tasks", found + tasks, errands + ["done"] * len(errands))


def _job_runs(agent, _):
    """Each time at which a run was due has one turn and one post."""
    [job] = agent.jobs.list()
    due = len({run.due_at for run in agent.jobs.history(job)})
    turns = [turn.status for turn in agent.turns.list(conversation=job.conversation)]
    posts = [m.text for m in agent.recall.messages(conversation="main") if m.source == _POSTED]
    return _compared("job runs", turns + posts, ["done", JOB_REPORT] * due)


def _compared(what, found, expected):
    found, expected = Counter(found), Counter(expected)
    lost, doubled = (expected - found).total(), (found - expected).total()
    return {f"{what} lost": lost, f"{what} doubled": doubled}

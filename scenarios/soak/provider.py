"""A scripted model that fails as providers do. It shows nothing about what a model would say."""

import json
import random
import re
import threading
from collections import Counter

from tests.support.mock_provider import HttpError, Reply, call

WINDOW = 4_096
NOTE_EVERY, EDIT_EVERY, FACT_EVERY = 10, 50, 100
DELEGATED = 25
"""A message whose number leaves this over `EDIT_EVERY` is handed to a task."""
JOB_REPORT = "All is well."

_ERRORS = (429, 500, 503)


def message(number, secret=None):
    bought = f"lantern {number}" if number % FACT_EVERY == 0 else f"parcel {number * 7919 % 1000}"
    said = f"Message {number}: I bought {bought} at the market by the river."
    return f"{said} The gate opens to {secret} today." if secret else said


def tool_call_for(number):
    """An edit replaces the mark of the one before it, so it fails if any was lost or doubled."""
    if number % EDIT_EVERY == 0:
        marks = {"old_content": f"<{number - EDIT_EVERY}>", "new_content": f"<{number}>"}
        return call("core_memory_replace", label="human", **marks)
    if number % NOTE_EVERY == 0:
        return call("archival_memory_insert", content=f"Note {number}")
    if number % EDIT_EVERY == DELEGATED:
        return call("delegate", task=f"Run errand {number} now.")
    return None


class FlakyModel:
    def __init__(self, seed, fault_share, stall_seconds):
        self.seen = Counter()
        self.callers = Counter()
        """Requests by the key that they came with, which tells the workers apart."""
        self._dice, self._lock = random.Random(seed), threading.Lock()
        self.fault_share, self._stall_seconds = fault_share, stall_seconds

    def __call__(self, request):
        purpose, reply = _answer(request)
        with self._lock:
            self.seen[purpose] += 1
            self.seen["oversized requests"] += request.tokens + request.max_output_tokens > WINDOW
            self.callers[request.headers["authorization"].split()[-1]] += 1
            if self._dice.random() >= self.fault_share:
                return reply
            fault = self._dice.choice(["errors", "stalls", "cut streams"])
            self.seen[fault] += 1
            if fault == "errors":
                return HttpError(self._dice.choice(_ERRORS), retry_after=0)
            if fault == "stalls":
                # Mostly short, and now and then longer than a lease.
                reply.delay = self._stall_seconds * self._dice.random() ** 8
            else:
                reply.ending = self._dice.choice(["cut", "unfinished", "error"])
            return reply


def _notes_on(text):
    """Also serves as a reflection that concludes nothing."""
    owned = {"subject": "User", "relation": "owns", "importance": 3}
    said = text.partition("<messages>")[2]
    facts = [owned | {"value": lantern} for lantern in re.findall(r"lantern \d+", said)]
    return json.dumps({"facts": facts, "episode": "User went shopping.", "conclusions": []})


def _answer(request):
    if request.output_schema:
        return "consolidation calls", Reply(_notes_on(request.last.text))
    if not request.tools:
        return "summary calls", Reply("They went to the market, and bought many parcels.")
    asked = next(each for each in reversed(request.messages) if each.role == "user")
    if errand := re.search(r"Run errand (\d+) now\.\Z", asked.text):
        return "task calls", Reply(f"Errand {errand[1]} is done.")
    if not (live := re.search(r"Message (\d+): .*\Z", asked.text)):
        return "job calls", Reply(JOB_REPORT)
    number = int(live[1])
    if request.last is asked and (made := tool_call_for(number)):
        return "chat calls", Reply(calls=[made])
    return "chat calls", Reply(f"Answer {number}")

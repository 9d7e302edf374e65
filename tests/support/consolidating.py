"""A scripted stand-in for the model that consolidates."""

import json
from collections import defaultdict, deque

from pagefault.testing import ScriptedModel

_NOTHING = {"facts": [], "episode": "", "conclusions": [], "edits": []}


def fact(subject, relation, value, importance=3, **more):
    return {
        "subject": subject,
        "relation": relation,
        "value": value,
        "importance": importance,
    } | more


class NoteTaker(ScriptedModel):
    """`answer` queues an answer of the kind that its first field names: facts, conclusions or
    edits. With none queued, it learns nothing."""

    def __init__(self):
        super().__init__(default="Noted.", consolidation=self._next)
        self.queued = defaultdict(deque)

    def answer(self, meanwhile=lambda: None, **fields):
        def step(request):
            meanwhile()
            return json.dumps(_NOTHING | fields)

        self.queued[next(iter(fields))].append(step)

    def asked(self, kind="facts"):
        """The material of each request of this kind."""
        return [r.messages[0].text for r in self.requests if _kind(r) == kind]

    def _next(self, request):
        queue = self.queued[_kind(request)]
        return queue.popleft() if queue else json.dumps(_NOTHING)


def _kind(request):
    return request.output_schema and next(iter(request.output_schema["properties"]))

"""The mock model and the users of `benchmarks.cluster`."""

import itertools
import queue
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from pagefault.agents.assembler import GUIDE
from pagefault.cli.trial_cluster.process import Node
from tests.support.mock_provider import MockProvider, Reply
from tests.support.serving import frames

MESSAGE_WORDS, REPLY_WORDS = 20, 60
HOLD = "Hold this one."
PATIENCE_SECONDS = 300

_random = random.Random(0)
_VOCABULARY = [word for word in GUIDE.split() if word.isalpha()]


def message() -> str:
    return " ".join(_random.choices(_VOCABULARY, k=MESSAGE_WORDS))


def reply() -> str:
    return " ".join(_random.choices(_VOCABULARY, k=REPLY_WORDS))


class SlowModel(ExitStack):
    """Spends half of its time before the first word, and half on streaming the rest."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.seconds = seconds
        self.held: queue.Queue[tuple[str, threading.Event]] = queue.Queue()
        """Who asked for the answer to HOLD, and what lets that answer go."""

    def url_for(self, worker: str) -> str:
        return self.enter_context(MockProvider(partial(self._respond, worker))).url

    def _respond(self, worker: str, request) -> Reply:
        if request.last.text.endswith(HOLD):
            self.held.put((worker, released := threading.Event()))
            released.wait(PATIENCE_SECONDS)
            return Reply("Done.")
        half = self.seconds / 2
        return Reply(reply(), delay=half, pause=half / REPLY_WORDS)


class Users:
    def __init__(self, api: Node) -> None:
        self._http = api.http
        self._http.timeout = PATIENCE_SECONDS
        self._numbers = itertools.count()

    def ask(self, method: str, path: str, **options):
        return self._http.request(method, f"/v1/{path}", **options).raise_for_status()

    def new_agent(self) -> str:
        name = f"talker-{next(self._numbers)}"
        self.ask("POST", "agents/", json={"name": name, "tags": [name]})
        self.ask("PATCH", f"agents/{name}/settings", json={"consolidate": False})
        return name

    def send(self, agent: str, text: str) -> None:
        answer = self.ask("POST", f"agents/{agent}/turns", json={"text": text, "stream": True})
        last = frames(answer)[-1]
        assert last["reply"]["stop_reason"] == "end_turn", last

    def talk(self, agents: list[str], turns: int) -> float:
        """Each sends its next message as soon as it has the last reply. Returns turns a second."""

        def converse(agent: str) -> None:
            for _ in range(turns):
                self.send(agent, message())

        began = time.perf_counter()
        with ThreadPoolExecutor(len(agents)) as pool:
            list(pool.map(converse, agents))
        return len(agents) * turns / (time.perf_counter() - began)

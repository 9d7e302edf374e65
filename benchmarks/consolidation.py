"""What it costs to consolidate 100 new messages, after a short history and after a long one.

    uv run python benchmarks/consolidation.py [--old 1000 100000] [--rounds 5]

The old messages are consolidated first, so the long history has its share of facts and episodes.
The model is a script that reads facts off made-up messages: the time is Pagefault's own, and the
tokens are those of its real prompts. Rounds take turns between the stores, and medians are shown.
"""

import argparse
import json
import re
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from statistics import median

from pagefault import Runtime
from pagefault.runtime.calls.tokens import TokenCounter
from pagefault.testing import ScriptedModel

NEW = 100
IN_A_SITTING = 50
START = datetime(2000, 1, 1, tzinfo=UTC)
STATED = re.compile(r"(Friend\d+|User) (lives in|likes) (\w+)")
SMALL_TALK = "We talked about the weather, the news and what to cook on day {}."


def messages(first, count):
    """Of every 50, one gives the user a new liking, and one moves one of 20 friends."""
    for number in range(first, first + count):
        sitting, place = divmod(number, IN_A_SITTING)
        facts = {
            0: f"User likes thing{sitting}.",
            2: f"Friend{sitting % 20} lives in town{sitting}.",
        }
        yield {
            "role": ("user", "assistant")[number % 2],
            "content": facts.get(place, SMALL_TALK.format(number)),
            "created_at": START + timedelta(days=sitting, minutes=place),
        }


def take_notes(request):
    said = request.messages[0].text.partition("<messages>")[2]
    facts = [
        {"subject": subject, "relation": relation, "value": value, "importance": 3}
        for subject, relation, value in STATED.findall(said)
    ]
    return json.dumps({"facts": facts, "episode": "A chat about the day.", "conclusions": []})


class History:
    def __init__(self, runtime, old):
        self.model = ScriptedModel(consolidation=take_notes)
        self.agent = runtime.create_agent("ada", model=self.model, timezone="UTC")
        self.length = 0
        self.rounds = []
        self.grow(old)
        self.agent.consolidate()

    def grow(self, count):
        self.agent.recall.add(messages(self.length, count))
        self.length += count

    def measure(self, counter):
        self.grow(NEW)
        self.model.requests.clear()
        began = time.process_time()
        done = self.agent.consolidate()
        seconds = time.process_time() - began
        assert (done.messages, len(done.added)) == (NEW, 4)
        prompts = (request.system + request.messages[0].text for request in self.model.requests)
        self.rounds.append((seconds * 1000, sum(map(counter.count, prompts))))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--old", type=int, nargs=2, default=[1_000, 100_000])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args(arguments)
    with ExitStack() as stack:
        homes = [stack.enter_context(tempfile.TemporaryDirectory()) for _ in options.old]
        runtimes = [stack.enter_context(Runtime(home, embedder="none")) for home in homes]
        histories = [History(*pair) for pair in zip(runtimes, options.old, strict=True)]
        counter = TokenCounter()
        for _ in range(options.rounds):
            for history in histories:
                history.measure(counter)

    short, long = ([median(each) for each in zip(*h.rounds, strict=True)] for h in histories)
    print(f"{'Old messages':>12} {'CPU ms':>8} {'Tokens read':>12}")
    for old, (milliseconds, tokens) in zip(options.old, (short, long), strict=True):
        print(f"{old:12,} {milliseconds:8.0f} {tokens:12,.0f}")
    print(f"{'Ratio':>12} {long[0] / short[0]:8.2f} {long[1] / short[1]:12.2f}")


if __name__ == "__main__":
    main()

"""What a worker costs while nothing is due, and for each due job, with few jobs and with many.

    python -m benchmarks.idle_worker [--jobs 10000] [--seconds 30]

The model is scripted, so the figures are the runtime's own CPU time.
"""

import argparse
import time
from contextlib import ExitStack
from statistics import median
from tempfile import TemporaryDirectory

from pagefault import Runtime
from pagefault.testing import FakeClock, ScriptedModel

FEW, DUE, ROUNDS = 100, 20, 5


class Store:
    def __init__(self, stack, jobs):
        self.clock, self.model = FakeClock(), ScriptedModel(default="Done.")
        home = stack.enter_context(TemporaryDirectory())
        self.rt = stack.enter_context(Runtime(home, embedder="none", clock=self.clock))
        agent = self.rt.create_agent("ada", model=self.model, consolidate=False)
        for number in range(jobs):
            agent.jobs.add("Look around.", every="1h" if number < DUE else f"{100 + number}d")

    def seconds_for_a_due_job(self):
        calls, began = len(self.model.requests) + DUE, time.process_time()
        self.clock.advance(hours=1)
        with self.rt.worker():
            while len(self.model.requests) < calls:
                time.sleep(0.1)
        return (time.process_time() - began) / DUE

    def share_of_a_core(self, seconds):
        with self.rt.worker():
            time.sleep(1)
            began = time.process_time()
            time.sleep(seconds)
            return (time.process_time() - began) / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    with ExitStack() as stack:
        stores = Store(stack, FEW), Store(stack, options.jobs)
        rounds = [[store.seconds_for_a_due_job() for store in stores] for _ in range(ROUNDS + 1)]
        few, many = map(median, zip(*rounds[1:], strict=True))
        idle = stores[1].share_of_a_core(options.seconds)
    print(f"Idle with {options.jobs:,} jobs: {idle:.2%} of a core")
    print(f"A due job among {FEW:,}: {few * 1000:.1f} ms")
    print(f"A due job among {options.jobs:,}: {many * 1000:.1f} ms ({many / few:.2f} times that)")


if __name__ == "__main__":
    main()

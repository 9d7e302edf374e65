"""Times `forget` in stores of growing size: python -m benchmarks.erasure"""

import time
from tempfile import TemporaryDirectory

from pagefault import Runtime
from pagefault.testing import ScriptedModel

SIZES = (10_000, 100_000)
SECRET = "canary-7731"


def measure(messages: int) -> str:
    with TemporaryDirectory() as home, Runtime(home, embedder="none") as rt:
        ada = rt.create_agent("ada", model=ScriptedModel(default="OK."), consolidate=False)
        filler = "Remark {}, about the garden, the train and a letter from my sister last winter."
        ada.recall.add({"role": "user", "content": filler.format(n)} for n in range(messages))
        ada.send(f"My code is {SECRET}.")
        began, cpu = time.perf_counter(), time.process_time()
        report = ada.forget(SECRET)
        cpu, wall = time.process_time() - cpu, time.perf_counter() - began
        assert report.counts["message"] == 1
        return f"{messages:>9,} messages: {cpu:.2f} s of CPU, {wall:.2f} s in all"


if __name__ == "__main__":
    for size in SIZES:
        print(measure(size), flush=True)

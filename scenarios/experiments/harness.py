"""Runs an experiment from the command line: estimate, ask, answer what is left, report."""

import argparse
import hashlib
import math
import os
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import asdict
from functools import cached_property
from multiprocessing.pool import ThreadPool
from pathlib import Path

from pagefault import PagefaultError
from scenarios.experiments.baseline import Baseline
from scenarios.experiments.estimate import estimate
from scenarios.experiments.report import ARMS, table
from scenarios.experiments.results import Results
from scenarios.experiments.subjects import Subjects

_ERRORS_IN_A_ROW = 4


def parser(doc, sample):
    flags = argparse.ArgumentParser(description=doc.splitlines()[0])
    add = flags.add_argument
    add("--model", help="KIND/ID; by default, the model that a new agent gets")
    add("--base-url")
    add("--context-tokens", type=int, help="the window of both Pagefault and the baseline")
    add("--sample", type=positive(int), default=sample, help=f"questions; by default {sample}")
    add("--seed", type=int, default=0)
    add("--minutes", type=positive(float), default=math.inf, help="stop then, and report")
    add("--results", type=Path, help="the file to append to and resume from")
    add("--estimate", action="store_true", help="print the cost, and spend nothing")
    add("--yes", action="store_true", help="don't ask before spending")
    flags.set_defaults(judge=None, judge_base_url=None, parallel=1)
    return flags


def positive(kind):
    def number(text):
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError("must be more than 0")
        return value

    return number


def run(options, design, kind=None, **settings):
    """`design` makes the experiment, given the window. `kind` is a subclass of `Run`, and
    `settings` override the agents'."""
    deadline = time.monotonic() + options.minutes * 60
    given = {name: getattr(options, name) for name in ("model", "base_url", "context_tokens")}
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
            subjects = Subjects(home, _Progress(), **given | settings)
            with subjects.runtime:
                (kind or Run)(options, subjects, design, deadline).go()
    except PagefaultError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command goes on from here.")
    except OSError as error:
        sys.exit(f"Cannot use {error.filename}: {error.strerror}. Check the path.")


class Run:
    """Puts each question to Pagefault and to the baseline."""

    arms = ARMS

    def __init__(self, options, subjects, design, deadline):
        self.options, self.subjects, self.deadline = options, subjects, deadline
        self.empty = subjects.create("empty")
        self.model, self.window = self.empty.settings.model, self.empty.context().window
        self.experiment = design(self.window)
        self.trials = self.experiment.trials[: options.sample]
        if options.judge:  # A misspelt name must fail before any spending.
            subjects.create("judge", model=options.judge, base_url=options.judge_base_url)
        path = options.results or Path(f"{self.experiment.name}.results.jsonl")
        self.results = Results(path, self._settings())
        self._stopped = False

    @cached_property
    def baseline(self):
        return Baseline(self.subjects, self.experiment, self.window)

    def go(self):
        options, results = self.options, self.results
        jobs = [(t, arm) for t in self.trials for arm in self.arms if not results.get(t, arm)]
        cost = self.estimate(jobs) if jobs else "Nothing is left."
        print(cost, file=sys.stdout if options.estimate else sys.stderr)
        if options.estimate:
            return
        if jobs and not options.yes:
            _confirm()
        try:
            self._answer_all(jobs)
        finally:
            print(f"\n{self.model}, a window of {self.window:,} tokens, seed {options.seed}\n")
            print(self.table())

    def estimate(self, jobs):
        judge = self.options.judge, self.options.judge_base_url
        return estimate(jobs, self.baseline, self.empty, *judge)

    def table(self):
        return table(self.experiment, self.trials, self.results, bool(self.options.judge))

    def _settings(self):
        """All that decides an answer. The sample and the time may grow from run to run."""
        trials = repr([(t.id, t.question, t.answer) for t in self.experiment.trials])
        # LongMemEval's files ask the same questions about histories of different lengths.
        materials = {trial.material for trial in self.experiment.trials}
        return {
            "experiment": self.experiment.name,
            "model": self.model,
            "base_url": self.options.base_url,
            "context_tokens": self.window,
            "embedder": os.environ.get("PAGEFAULT_EMBEDDER"),
            "seed": self.options.seed,
            "judge": self.options.judge,
            **self.experiment.settings,
            "questions": hashlib.sha256(trials.encode()).hexdigest()[:12],
            "characters": sum(len(piece) for each in materials for piece in each.pieces),
        }

    def _answer_all(self, jobs):
        self.results.path.touch()  # A path that cannot be written must fail before any spending.
        # Failures that end the run tell of the server and not of the model, so they are not kept.
        held = []
        with closing(self._attempts(jobs)) as attempts:
            for number, (trial, arm, row) in enumerate(attempts, 1):
                held.append((trial, arm, row))
                outcome = f"{row['score']:.0%}" if row["ending"] == "end_turn" else row["ending"]
                took = f"{outcome} in {row['seconds']} s"
                _say(f"{number}/{len(jobs)} {trial.condition}, {arm}: {took}")
                if row["ending"] != "error":
                    self._keep(held)
                elif len(held) == _ERRORS_IN_A_ROW:
                    raise PagefaultError(
                        f"Stopped after {len(held)} failures in a row. {row['text']}"
                    )
        self._keep(held)
        if self._stopped:
            _say("Time is up. The same command goes on from here.")

    def _attempts(self, jobs):
        """In the order in which they finish."""
        if self.options.parallel == 1:
            yield from filter(None, map(self._attempt, jobs))
            return
        failure = None
        # Unlike an executor's threads, a pool's do not hold up Ctrl-C.
        with ThreadPool(self.options.parallel) as pool:
            attempts = pool.imap_unordered(self._attempt, jobs)
            for _ in jobs:
                try:
                    if attempt := next(attempts):
                        yield attempt
                except PagefaultError as error:  # Answers under way are paid for, so are awaited.
                    self._stopped, failure = True, failure or error
        if failure:
            raise failure

    def _attempt(self, job):
        (trial, arm), began = job, time.monotonic()
        answer = None if self._stopped or began >= self.deadline else self.answer(trial, arm)
        # A turn that our own deadline cut short is not the model's failure, and is not kept.
        if not answer or (answer.ending == "max_seconds" and time.monotonic() >= self.deadline):
            self._stopped = True
            return None
        asked = {"question": trial.question, "reference": trial.answer}
        row = asked | asdict(answer) | self.marks(trial, arm, answer)
        return trial, arm, row | {"seconds": round(time.monotonic() - began, 1)}

    def _keep(self, held):
        while held:
            self.results.add(*held.pop(0))

    def answer(self, trial, arm):
        if arm == "baseline":
            return self.baseline.answer(trial, self.deadline)
        return self.subjects.with_memory(self.experiment, trial, self.deadline)

    def marks(self, trial, arm, answer):
        finished = answer.ending == "end_turn"
        marks = {"score": float(trial.score(answer.text)) if finished else 0.0}
        if self.options.judge:
            judge = self.options.judge, self.options.judge_base_url
            marks["judged"] = finished and self.subjects.judge(*judge, trial, answer.text)
        if arm == "baseline":
            seen, whole = self.baseline.in_view(trial.material), trial.material.pieces
            marks["saw"] = round(sum(map(len, seen)) / sum(map(len, whole)), 4)
        return marks


class _Progress:
    """Tells of slow work, such as a download or embedding, every few seconds."""

    def __init__(self):
        self._told = time.monotonic()

    def __call__(self, progress):
        if progress.done < progress.total and time.monotonic() - self._told > 10:
            self._told = time.monotonic()
            _say(f"  {progress.task}: {progress.done / progress.total:.0%}")


def _confirm():
    if not sys.stdin.isatty():
        raise PagefaultError("Nothing was spent. Add --yes to run with no terminal to ask at.")
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise PagefaultError("Nothing was spent.")


def _say(text):
    print(text, file=sys.stderr, flush=True)

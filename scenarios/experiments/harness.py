"""Runs an experiment from the command line: estimate, ask, answer what is left, report."""

import argparse
import hashlib
import math
import os
import sys
import tempfile
import time
from dataclasses import asdict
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
    flags.set_defaults(judge=None, judge_base_url=None)
    return flags


def positive(kind):
    def number(text):
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError("must be more than 0")
        return value

    return number


def run(options, design, **settings):
    """`design` makes the experiment, given the window. `settings` override the agents'."""
    deadline = time.monotonic() + options.minutes * 60
    given = {name: getattr(options, name) for name in ("model", "base_url", "context_tokens")}
    try:
        with tempfile.TemporaryDirectory() as home:
            subjects = Subjects(home, _Progress(), **given | settings)
            with subjects.runtime:
                _Run(options, subjects, design, deadline).go()
    except PagefaultError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command goes on from here.")
    except OSError as error:
        sys.exit(f"Cannot use {error.filename}: {error.strerror}. Check the path.")


class _Run:
    def __init__(self, options, subjects, design, deadline):
        self.options, self.subjects, self.deadline = options, subjects, deadline
        self.empty = subjects.create("empty")
        self.model, self.window = self.empty.settings.model, self.empty.context().window
        self.experiment = design(self.window)
        self.trials = self.experiment.trials[: options.sample]
        self.baseline = Baseline(subjects, self.experiment, self.window)
        if options.judge:  # A misspelt name must fail before any spending.
            subjects.create("judge", model=options.judge, base_url=options.judge_base_url)
        path = options.results or Path(f"{self.experiment.name}.results.jsonl")
        self.results = Results(path, self._settings())

    def go(self):
        options, results = self.options, self.results
        jobs = [
            (trial, arm) for trial in self.trials for arm in ARMS if not results.get(trial, arm)
        ]
        judge = options.judge, options.judge_base_url
        cost = estimate(jobs, self.baseline, self.empty, *judge) if jobs else "Nothing is left."
        print(cost, file=sys.stdout if options.estimate else sys.stderr)
        if options.estimate:
            return
        if jobs and not options.yes:
            _confirm()
        try:
            self._answer_all(jobs)
        finally:
            print(f"\n{self.model}, a window of {self.window:,} tokens, seed {options.seed}\n")
            print(table(self.experiment, self.trials, results, bool(options.judge)))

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
        for number, (trial, arm) in enumerate(jobs, 1):
            began = time.monotonic()
            answer = self._answer(trial, arm) if began < self.deadline else None
            # A turn that our own deadline cut short is not the model's failure, and is not kept.
            if not answer or (answer.ending == "max_seconds" and time.monotonic() >= self.deadline):
                _say("Time is up. The same command goes on from here.")
                break
            marks, seconds = self._marks(trial, arm, answer), round(time.monotonic() - began, 1)
            asked = {"question": trial.question, "reference": trial.answer}
            held.append((trial, arm, asked | asdict(answer) | marks | {"seconds": seconds}))
            outcome = f"{marks['score']:.0%}" if answer.ending == "end_turn" else answer.ending
            _say(f"{number}/{len(jobs)} {trial.condition}, {arm}: {outcome} in {seconds} s")
            if answer.ending != "error":
                self._keep(held)
            elif len(held) == _ERRORS_IN_A_ROW:
                raise PagefaultError(f"Stopped after {len(held)} failures in a row. {answer.text}")
        self._keep(held)

    def _keep(self, held):
        while held:
            self.results.add(*held.pop(0))

    def _answer(self, trial, arm):
        if arm == "baseline":
            return self.baseline.answer(trial, self.deadline)
        return self.subjects.with_memory(self.experiment, trial, self.deadline)

    def _marks(self, trial, arm, answer):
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

"""Long chats with an assistant: BEAM's ten kinds of question, which you supply.

uv run python -m scenarios.experiments.beam PATH --judge KIND/ID [--model KIND/ID] [--consolidate]
"""

import hashlib
import random
import shutil
import tempfile
import threading
from collections import Counter
from datetime import timedelta
from pathlib import Path
from statistics import fmean

from benchmarks.evidence.beam import read_folder
from pagefault import PagefaultError
from scenarios.experiments import harness
from scenarios.experiments.estimate import estimate
from scenarios.experiments.report import table_without_baseline
from scenarios.experiments.rubrics import judged
from scenarios.experiments.trials import Experiment, Material, Trial

_AGENT = "assistant"
_REPLY_TOKENS = 300


def main(arguments=None, **settings):
    parser = harness.parser(__doc__, sample=400)
    add = parser.add_argument
    add("path", type=Path, help="a chat's folder, or a folder of them")
    add("--judge", required=True, help="the model that scores each answer")
    add("--judge-base-url")
    add("--consolidate", action="store_true", help="consolidate each chat before its questions")
    add("--kinds", nargs="+", metavar="KIND", help="only these kinds of question")
    add("--parallel", type=harness.positive(int), default=1, help="questions to ask at once")
    options = parser.parse_args(arguments)
    experiment = design(options.path, options.seed, options.consolidate)
    # The other experiments take reminders away. Here the agent has all of a new one's tools.
    harness.run(options, lambda window: experiment, _Run, reminders=True, **settings)


def design(path, seed, consolidate):
    chance, chats = random.Random(seed), [chat for chat in read_folder(path) if chat.turns]
    groups = [_trials(number, chat, chance) for number, chat in enumerate(chats)]
    chance.shuffle(groups)
    trials = [trial for group in groups for trial in group]
    return Experiment("beam", "Score", "", "", trials, {"consolidate": consolidate})


def _trials(number, chat, chance):
    """The kinds take turns."""

    def store(agent):
        agent.recall.add(chat.messages(), conversation="past")

    material = Material([turn.text for turn in chat.turns], store)
    asked_at = max(turn.said_at for turn in chat.turns) + timedelta(days=1)
    trials = [
        Trial(f"{number}.{place}", q.kind, material, q.text, q.answer, None, 2, asked_at, q.rubric)
        for place, q in enumerate(chat.questions)
        if q.rubric
    ]
    chance.shuffle(trials)
    seen, rounds = Counter(), {}
    for trial in trials:
        seen[trial.condition] += 1
        rounds[trial.id] = seen[trial.condition]
    return sorted(trials, key=lambda trial: rounds[trial.id])


class _Run(harness.Run):
    """Stores each chat once, and asks each question in a copy of that store."""

    arms = ("pagefault",)

    def __init__(self, *arguments):
        super().__init__(*arguments)
        trials = self.experiment.trials
        known = sorted({trial.condition for trial in trials})
        kinds = self.options.kinds or known
        if unknown := [kind for kind in kinds if kind not in known]:
            raise PagefaultError(f"No question is of kind {unknown[0]}. Try: {', '.join(known)}.")
        self.trials = [trial for trial in trials if trial.condition in kinds][: self.options.sample]
        self._scratch = self.subjects.runtime.home
        self._locks = {trial.material: threading.Lock() for trial in self.trials}
        self._stores = {}

    def estimate(self, jobs):
        judge = self.options.judge, self.options.judge_base_url
        lines = [estimate(jobs, self.baseline, self.empty, *judge, _REPLY_TOKENS)]
        if self.options.consolidate:
            chats = {trial.material: trial for trial, _ in jobs}
            lines.append(_in_words([self._consolidation(trial) for trial in chats.values()]))
        return "\n".join(lines)

    def answer(self, trial, arm):
        with self._locks[trial.material]:
            if trial.material not in self._stores:
                self._stores[trial.material] = None
                self._stores[trial.material] = self._prepared(trial)
        if not (store := self._stores[trial.material]):
            return None  # The question that tried to prepare it ends the run, with the cause.
        with tempfile.TemporaryDirectory(dir=self._scratch) as home:
            shutil.copytree(store, home, dirs_exist_ok=True)
            with self.subjects.elsewhere(home, trial.asked_at) as copy:
                return copy.ask(copy.runtime.agent(_AGENT), trial, self.deadline)

    def marks(self, trial, arm, answer):
        points = [0.0] * len(trial.rubric)
        if answer.ending == "end_turn":
            judge = self.options.judge, self.options.judge_base_url
            points = judged(self.subjects, *judge, trial, answer.text)
        return {
            "kind": trial.condition,
            "rubric": trial.rubric,
            "points": points,
            "score": fmean(points),
            "searches": sum("search" in call.partition(" ")[0] for call in answer.calls),
        }

    def table(self):
        return table_without_baseline(self.trials, self.results)

    def _prepared(self, trial):
        home = self._home(trial)
        if not home.exists():
            # Filled under another name, so that a kill cannot leave half a chat to resume from.
            draft = home.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            with self.subjects.elsewhere(draft, trial.asked_at) as subjects:
                trial.material.store(subjects.create(_AGENT))
            draft.rename(home)
        with self.subjects.elsewhere(home, trial.asked_at) as subjects:
            subjects.runtime.reindex()
            if self.options.consolidate:
                if waiting := subjects.runtime.agent(_AGENT).consolidate().waiting:
                    raise PagefaultError(
                        f"Consolidation left {waiting} messages unread. "
                        "The same command goes on from here."
                    )
                subjects.runtime.reindex()
        return home

    def _home(self, trial):
        """A consolidated store was paid for, so it outlives the run."""
        made_from = self.model, self.options.base_url, self.window, trial.material.pieces
        name = hashlib.sha256(repr(made_from).encode()).hexdigest()[:12]
        kept = self.results.path.with_suffix(".stores")
        return (kept if self.options.consolidate else self._scratch) / name

    def _consolidation(self, trial):
        if (home := self._home(trial)).exists():
            with self.subjects.elsewhere(home, trial.asked_at) as subjects:
                return subjects.runtime.agent(_AGENT).estimate_consolidation()
        with self.subjects.elsewhere(self._scratch / trial.id, trial.asked_at) as subjects:
            trial.material.store(agent := subjects.create(_AGENT))
            return agent.estimate_consolidation()


def _in_words(estimates):
    calls = sum(each.calls for each in estimates)
    tokens = sum(each.usage.input_tokens + each.usage.output_tokens for each in estimates)
    costs = [each.cost for each in estimates]
    cost = "at an unknown price" if None in costs else f"${sum(costs):,.2f}"
    return f"Consolidation comes first: about {calls:,} calls and {tokens:,} tokens, {cost}."


if __name__ == "__main__":
    main()

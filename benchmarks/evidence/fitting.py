"""Fits the weights of the ranking signals, and tests each on conversations left out of the fit."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.evidence.chats import Conversation
from pagefault.memory_tiers.items.item import sequence_of
from pagefault.memory_tiers.search import ranking
from pagefault.memory_tiers.search.features import Features

CANDIDATES = 120
NAMES = [signal.__name__ for signal in ranking.WEIGHTS]
IMPORTANCE = {"BEAM": 1.0, "LoCoMo": 1.0, "Texting": 0.5, "Bursts": 0.3}
"""Of each set as a whole, however many questions it has."""


class Trial(NamedTuple):
    set: str
    conversation: int
    verbosity: float
    signals: Any
    """A row for each candidate, and a column for each signal."""
    unfitted: Any
    credit: Any
    """The share of the question's evidence that each candidate is."""


class Trials:
    def __init__(self) -> None:
        self._trials: list[Trial] = []
        self._set, self._conversation = "", 0

    def begin(self, title: str) -> None:
        """A rewrite shares its number with its original, so they are left out together."""
        self._set, self._conversation = title, 0

    @contextmanager
    def recording(self, chat: Conversation) -> Iterator[None]:
        """Watch one search for each question, in order."""
        questions, ordered = iter(chat.questions), ranking.ordered

        def watched(c: Features, *wanted: Any) -> Any:
            question, best = next(questions), np.argsort(-ranking.scores(c))[:CANDIDATES]
            credit = [
                question.recall([chat.turns[sequence_of(id) - 1].id]) for id in c.pool.id[best]
            ]
            columns = np.zeros((CANDIDATES, len(NAMES) + 2), np.float32)
            measures = [measure(c)[best] for measure in (*ranking.WEIGHTS, ranking.unfitted)]
            columns[: len(best)] = np.stack([*measures, credit], 1)
            parts = (columns[:, :-2], columns[:, -2], columns[:, -1])
            self._trials.append(Trial(self._set, self._conversation, c.verbosity, *parts))
            return ordered(c, *wanted)

        with patch.object(ranking, "ordered", watched):
            yield
        self._conversation += 1

    def report(self) -> None:
        sets, chats, verbosity, signals, unfitted, credit = map(
            np.array, zip(*self._trials, strict=True)
        )
        sizes = Counter(sets.tolist())
        weighed = credit * np.array([1000 * IMPORTANCE[s] / sizes[s] for s in sets])[:, None]
        # Each signal has a weight of its own, and one that grows with the chat's verbosity.
        columns = np.concatenate([signals, signals * np.float32(verbosity)[:, None, None]], 2)

        def held_out(used: Any) -> Any:
            scores = unfitted.copy()
            for out in (chats == number for number in set(chats)):
                scores[out] += used[out] @ fit(used[~out], weighed[~out])
            recall = np.take_along_axis(credit, np.argsort(-scores, 1)[:, :10], 1).sum(1)
            return np.array([100 * recall[sets == title].mean() for title in sizes])

        whole, weights = held_out(columns), fit(columns, weighed).reshape(2, -1)
        print(f"\nRecall@10, each conversation left out of the fit, {[*sizes]}:", whole.round(1))
        for n, (name, chatty, more) in enumerate(zip(NAMES, *weights, strict=True)):
            adds = whole - held_out(np.delete(columns, [n, n + len(NAMES)], 2))
            shown = (f"{points:+5.1f}" for points in adds)
            print(f"{name:10} weights {chatty:5.2f} {chatty + more:5.2f}  adds", *shown, flush=True)


def fit(signals: Any, credit: Any) -> Any:
    """Logistic regression of evidence against the wrong candidates near the tenth place,
    by damped Newton steps. Evidence far down the list counts for less: it is often mislabelled."""
    question, place = np.nonzero(credit)
    width = signals.shape[2]
    # Few questions tell the two weights apart, so they are held together.
    shrinking = np.repeat([0.5, 3.0], width // 2)
    weights, scores = np.zeros(width, np.float32), np.zeros_like(credit) - np.arange(CANDIDATES)
    for _ in range(10):
        rivals = np.argsort(-np.where(credit > 0, -np.inf, scores), 1)[:, 3:24:2]
        theirs = np.take_along_axis(signals, rivals[:, :, None], 1)[question]
        gaps = (signals[question, place][:, None] - theirs).reshape(-1, width)
        share = np.repeat(credit[question, place], rivals.shape[1]) / rivals.shape[1]
        wins = 1 / (1 + np.exp(-np.clip(gaps @ weights, -30, 30)))
        slope = gaps.T @ (share * (1 - wins) * np.sqrt(wins)) - weights * shrinking
        curve = (gaps.T * share * np.maximum(wins * (1 - wins), 0.02)) @ gaps + np.diag(shrinking)
        weights += 0.8 * np.linalg.solve(curve, slope)
        scores = signals @ weights
    return weights

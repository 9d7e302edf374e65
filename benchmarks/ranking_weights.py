"""Fits the weights of the ranking signals, and tests each on conversations left out of the fit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from locomo_data import Conversation

from pagefault.memory_tiers.items import sequence_of
from pagefault.memory_tiers.search import ranking
from pagefault.memory_tiers.search.evidence import Evidence

CANDIDATES = 120
NAMES = [signal.__name__ for signal in ranking.WEIGHTS]


class Trial(NamedTuple):
    set: str
    conversation: int
    signals: Any
    """A row for each candidate, and a column for each signal."""
    credit: Any
    """The share of the question's evidence that each candidate is."""


class Trials:
    def __init__(self) -> None:
        self._trials: list[Trial] = []

    @contextmanager
    def recording(self, title: str, conversations: Sequence[Conversation]) -> Iterator[None]:
        """Watch one search for each question, in order."""
        asked = ((n, c, q) for n, c in enumerate(conversations) for q in c.questions)
        scores = ranking.scores

        def watched(evidence: Evidence) -> Any:
            number, conversation, question = next(asked)
            found = scores(evidence)
            best = np.argsort(-found)[:CANDIDATES]
            turns = [conversation.turns[sequence_of(id) - 1] for id in evidence.pool.id[best]]
            signals, credit = np.zeros((CANDIDATES, len(NAMES))), np.zeros(CANDIDATES)
            signals[: len(best)] = np.stack([s(evidence)[best] for s in ranking.WEIGHTS], 1)
            credit[: len(best)] = [question.recall([turn.id]) for turn in turns]
            self._trials.append(Trial(title, number, signals, credit))
            return found

        with patch.object(ranking, "scores", watched):
            yield

    def report(self) -> None:
        sets, conversations, signals, credit = map(np.array, zip(*self._trials, strict=True))
        titles = list(dict.fromkeys(sets.tolist()))

        def held_out(used: Any) -> Any:
            scores = np.zeros_like(credit)
            for out in (conversations == number for number in set(conversations)):
                scores[out] = used[out] @ fit(used[~out], credit[~out])
            recall = np.take_along_axis(credit, np.argsort(-scores, 1)[:, :10], 1).sum(1)
            return np.array([100 * recall[sets == title].mean() for title in titles])

        whole = held_out(signals)
        print(f"\nRecall@10 with each conversation left out of the fit, {titles}:", whole.round(1))
        for column, weight in enumerate(fit(signals, credit)):
            adds = whole - held_out(np.delete(signals, column, 2))
            print(f"{NAMES[column]:10} weight {weight:5.2f}  adds", *(f"{n:+5.1f}" for n in adds))


def fit(signals: Any, credit: Any) -> Any:
    """Logistic regression of evidence against the wrong candidates near the tenth place,
    by damped Newton steps. Evidence far down the list counts for less: it is often mislabelled."""
    question, place = np.nonzero(credit)
    width = signals.shape[2]
    weights, scores = np.zeros(width), np.zeros_like(credit) - np.arange(CANDIDATES)
    for _ in range(10):
        rivals = np.argsort(-np.where(credit > 0, -np.inf, scores), 1)[:, 3:24:2]
        theirs = np.take_along_axis(signals, rivals[:, :, None], 1)[question]
        gaps = (signals[question, place][:, None] - theirs).reshape(-1, width)
        share = np.repeat(credit[question, place], rivals.shape[1]) / rivals.shape[1]
        wins = 1 / (1 + np.exp(-np.clip(gaps @ weights, -30, 30)))
        slope = gaps.T @ (share * (1 - wins) * np.sqrt(wins)) - weights / 2
        curve = (gaps.T * share * np.maximum(wins * (1 - wins), 0.02)) @ gaps + np.eye(width) / 2
        weights += 0.8 * np.linalg.solve(curve, slope)
        scores = signals @ weights
    return weights

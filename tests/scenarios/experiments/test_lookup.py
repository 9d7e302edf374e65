"""Scripted models, which show that the plumbing works and nothing about a real one."""

import re
from collections import Counter

import pytest

from scenarios.experiments import lookup

pytestmark = pytest.mark.slow


def test_a_script_follows_every_depth_of_chain_through_the_real_tools(run, capsys):
    rows = run(lookup, "--scripted", "--sample", 5, "--context-tokens", 3000)

    ours = [row for row in rows if row["arm"] == "pagefault"]
    assert [row["score"] for row in ours] == [1] * 5
    assert [len(row["calls"]) for row in ours] == [3, 5, 7, 9, 11]
    assert "| All | 5 | 100% (57-100) |" in capsys.readouterr().out


def test_a_baseline_whose_window_holds_the_table_sees_all_of_it(run):
    baseline, _ = run(lookup, "--scripted", "--sample", 1, "--context-tokens", 16_000)

    assert (baseline["saw"], baseline["score"]) == (1, 1)


def test_the_baseline_fills_its_window_and_no_more_whatever_the_tokenizer(run, mock):
    mock.count = len

    run(lookup, "--sample", 1, "--context-tokens", 8000)

    request = next(r for r in mock.requests if not r.tools and "final value" in r.last.text)
    assert 7500 < request.tokens + request.max_output_tokens <= 8000


def test_there_are_thirty_orderings_of_each_depth_among_140_pairs():
    trials = lookup.design(seed=3).trials

    for start in range(0, 150, 5):
        assert len(Counter(trial.condition for trial in trials[start : start + 5])) == 5
    for trial in trials:
        table = dict(re.findall(lookup.UUID, line) for line in trial.material.pieces)
        key, lookups = trial.id, 0
        while key in table:
            key, lookups = table[key], lookups + 1
        assert (len(table), key, f"Nesting {lookups - 1}") == (140, trial.answer, trial.condition)


def test_only_the_last_uuid_of_a_reply_counts():
    trial = lookup.design(seed=0).trials[0]

    assert trial.score(f"{trial.id} leads to {trial.answer.upper()}.")
    assert not trial.score(f"Either {trial.answer} or {trial.id}.")

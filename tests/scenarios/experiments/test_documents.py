"""Scripted models, which show that the plumbing works and nothing about a real one."""

import json
import re

import pytest

from scenarios.experiments import documents
from scenarios.experiments.piles import Question
from tests.support.mock_provider import call

pytestmark = pytest.mark.slow


def test_only_pagefault_reaches_what_lies_beyond_the_window(run, mock):
    trials = documents.design([0.5, 4.0], None, 0, 4096).trials[:6]

    def answers_if_it_sees_the_report(request):
        trial = next((t for t in trials if t.question in request.text), None)
        if trial and request.tools and request.last.role == "user":
            return call("archival_memory_search", query=trial.question)
        title = trial and trial.question.rpartition(" the 20")[2].rstrip("?")
        return trial.answer if f"Report on the 20{title}" in request.text else "No idea."

    mock.respond = answers_if_it_sees_the_report
    rows = run(documents, "--windows", 0.5, 4, "--sample", 6)

    baseline, ours = rows[::2], rows[1::2]
    assert [row["score"] for row in ours] == [1] * 6
    assert [(row["saw"], row["score"]) for row in baseline[::2]] == [(1, 1)] * 3
    assert min(row["score"] for row in baseline[1::2]) == 0
    assert re.search(r"· \d+\.txt", mock.requests[-1].last.text)


def test_piles_have_their_size_and_start_alike_and_take_turns():
    trials = documents.design([1.0, 10.0], None, 0, 2000).trials

    small, large = (trial.material.pieces for trial in trials[:2])
    assert [trial.condition for trial in trials[:40]] == ["1 window", "10 windows"] * 20
    assert large[: len(small)] == small
    assert 80_000 <= sum(map(len, large)) < 81_000


@pytest.mark.parametrize(
    ("reply", "right"),
    [("£4,471.", True), ("44710", False), ("4471 or 5120", False), ("", False)],
)
def test_a_reply_must_name_the_answer_and_no_rival(reply, right):
    assert documents.score(Question("?", ("4471",), ("5120",)), reply) is right


def test_a_squad_file_takes_the_place_of_made_up_documents(run, mock, tmp_path):
    qas = [
        {"question": "What colour is the mill?", "answers": [{"text": "pale green"}]},
        {"question": "Who sold it?", "answers": []},
    ]
    paragraph = {"context": "The mill is pale green. " * 20, "qas": qas}
    path = tmp_path / "squad.json"
    path.write_text(json.dumps({"data": [{"title": "Old_Mill", "paragraphs": [paragraph]}]}))
    mock.respond = lambda request: "Pale green." if "pale green" in request.text else "Red."

    assert [row["score"] for row in run(documents, "--squad", path, "--windows", 0.02)] == [1, 1]
    with pytest.raises(SystemExit, match=r"fill only 0\.0 windows"):
        run(documents, "--squad", path)

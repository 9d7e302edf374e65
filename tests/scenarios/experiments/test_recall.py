"""The harness, by way of the recall experiment. Every model here is a script."""

import io
import json

import pytest

from scenarios.experiments import recall
from scenarios.experiments.histories import Question
from scenarios.experiments.report import interval
from tests.support.mock_provider import HttpError, Reply, call

pytestmark = pytest.mark.slow


def conversation():
    filler = [{"speaker": "Bo", "text": f"Rain again on day {n}, and wind."} for n in range(400)]
    return {
        "session_2_date_time": "9:05 am on 2 June, 2023",
        "session_2": filler,
        "session_1_date_time": "1:56 pm on 8 May, 2023",
        "session_1": [{"speaker": "Al", "text": "My parrot is called Mango."}],
    }


@pytest.fixture
def locomo(tmp_path):
    qa = [{"question": "What is Al's parrot called?", "answer": "Mango", "category": 4}] * 3
    unanswerable = {"question": "What is Bo's parrot called?", "category": 5}
    path = tmp_path / "locomo.json"
    path.write_text(json.dumps([{"conversation": conversation(), "qa": [*qa, unanswerable]}]))
    return path


def questions(mock):
    return [request for request in mock.requests if "parrot called?" in request.text]


def test_pagefault_recalls_what_the_baseline_has_lost(run, mock, locomo, capsys):
    def respond(request):
        if "You mark answers" in request.system:
            return "RIGHT" if "Answer: Mango" in request.last.text else "WRONG"
        return "Mango" if "Mango" in request.text else "No idea"

    mock.respond = respond
    judge = ["--judge", "compatible/j", "--judge-base-url", mock.url]
    baseline, ours = run(recall, locomo, "--sample", 1, *judge)

    assert [(row["score"], row["judged"]) for row in (baseline, ours)] == [(0, False), (1, True)]
    truncated, _, remembered, _ = questions(mock)
    assert "day 399, and wind.\n(The session above was on Friday 02 June 2023.)" in truncated.system
    assert "Sat 2023-06-03" in remembered.last.text
    assert ours["input_tokens"] == remembered.tokens
    assert "| All | 1 | 100% (21-100) | 0% (0-79) | 100% (21-100) |" in capsys.readouterr().out


def test_no_question_sees_what_an_earlier_one_said_or_saved(run, mock, locomo):
    def respond(request):
        if request.tools and request.last.role == "user":
            note = "The parrot is called Zebedee."
            return [
                call("core_memory_append", label="human", content=note),
                call("archival_memory_insert", content=note),
            ]
        return "Al's parrot is called Zebedee."

    mock.respond = respond
    run(recall, locomo, "--sample", 2)

    openings = [request for request in questions(mock) if request.last.role == "user"]
    assert len(openings) == 4
    assert not any("Zebedee" in request.text for request in openings)
    assert openings[0].system == openings[2].system


def test_it_resumes_after_a_kill_and_refuses_other_settings(run, mock, locomo, results):
    run(recall, locomo, "--sample", 1)
    results.write_bytes(results.read_bytes()[:-20])

    rows = run(recall, locomo, "--sample", 2)

    assert [row["arm"] for row in rows] == ["baseline", "pagefault"] * 2
    assert len(questions(mock)) == 5
    with pytest.raises(SystemExit, match="was made with seed 0, not 1"):
        run(recall, locomo, "--seed", 1)
    locomo.write_text(locomo.read_text().replace("and wind", "and a gale"))
    with pytest.raises(SystemExit, match="was made with characters"):
        run(recall, locomo)


@pytest.mark.parametrize("text", ["My notes", "My notes\n", "[]\n", '{"a": 1}\n'])
def test_a_file_of_something_else_is_left_alone(run, locomo, results, text):
    results.write_text(text)

    with pytest.raises(SystemExit, match="not a file of results"):
        run(recall, locomo)
    assert results.read_text() == text


def test_failed_and_stopped_turns_are_wrong(run, mock, locomo):
    mock.script("OK", "OK", HttpError(400), Reply("Mango", ending="max_tokens"))

    rows = run(recall, locomo, "--sample", 1)

    assert [(row["ending"], row["score"]) for row in rows] == [("error", 0), ("max_tokens", 0)]


def test_failures_that_stop_the_run_are_asked_again(run, mock, locomo):
    mock.respond = lambda request: HttpError(400) if "parrot" in request.last.text else "OK"

    with pytest.raises(SystemExit, match="4 failures in a row"):
        run(recall, locomo)

    mock.respond = lambda request: "Mango"
    assert [row["score"] for row in run(recall, locomo, "--sample", 2)] == [1] * 4


def test_a_last_failure_is_kept(run, mock, locomo):
    mock.script("OK", "OK", "Mango", HttpError(400))

    assert [row["ending"] for row in run(recall, locomo, "--sample", 1)] == ["end_turn", "error"]


def test_a_judge_that_says_not_right_means_wrong(run, mock, locomo):
    mock.script("OK", "OK", "Kiwi", "That is not right.", "Mango", "**Right**")
    judge = ["--judge", "compatible/j", "--judge-base-url", mock.url]

    assert [row["judged"] for row in run(recall, locomo, "--sample", 1, *judge)] == [False, True]


def test_a_turn_that_the_deadline_cuts_short_is_not_kept(run, mock, locomo, capsys):
    def stalls(request):
        if "parrot" in request.last.text:
            mock.closed.wait(60)

    mock.respond = stalls

    assert run(recall, locomo, "--minutes", 0.03) == []
    assert "Time is up" in capsys.readouterr().err


def test_nothing_is_spent_on_an_estimate_or_without_consent(run, mock, locomo, capsys, monkeypatch):
    run(recall, locomo, "--estimate", "--model", "openai/gpt-4o")
    assert "6 answers to go.\nopenai/gpt-4o: about" in (printed := capsys.readouterr().out)
    assert "$0.0" in printed and "$0.00" not in printed

    monkeypatch.setattr("sys.stdin", terminal := io.StringIO("n\n"))
    for terminal.isatty in (lambda: False, lambda: True):
        with pytest.raises(SystemExit, match="Nothing was spent"):
            run(recall, locomo, yes=False)
    assert mock.requests == []


def test_longmemeval_is_read_in_order_of_time_without_its_abstentions(tmp_path):
    entry = {
        "question_id": "q1",
        "question_type": "knowledge-update",
        "question": "How many hens do I keep?",
        "answer": 5,
        "question_date": "2023/05/30 (Tue) 23:40",
        "haystack_dates": ["2023/05/22 (Mon) 10:00", "2023/05/20 (Sat) 02:21"],
        "haystack_sessions": [
            [{"role": "user", "content": "Five now.", "has_answer": True}],
            [{"role": "user", "content": "Three hens."}, {"role": "assistant", "content": "Nice."}],
        ],
    }
    (tmp_path / "l.json").write_text(json.dumps([entry, entry | {"question_id": "q2_abs"}]))

    (trial,) = recall.design(tmp_path, seed=0).trials

    assert (trial.condition, trial.answer, trial.asked_at.day) == ("knowledge-update", "5", 30)
    said = [piece.splitlines()[0] for piece in trial.material.pieces]
    assert said == ["user: Three hens.", "assistant: Nice.", "user: Five now."]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "is not JSON"),
        ("[]", "holds no question"),
        ('{"a": 1}', "lacks 'qa'"),
        ("3", "format"),
    ],
)
def test_a_file_in_no_known_format_is_refused_with_the_cause(run, tmp_path, text, cause):
    (tmp_path / "bad.json").write_text(text)

    with pytest.raises(SystemExit, match=cause):
        run(recall, tmp_path / "bad.json")


def test_every_prefix_is_balanced_and_histories_come_in_runs(tmp_path):
    qa = [{"question": "?", "answer": "", "category": 1 + n % 4} for n in range(24)]
    (tmp_path / "l.json").write_text(json.dumps([conversation() | {"qa": qa}] * 2))

    trials = recall.design(tmp_path, seed=0).trials

    assert len({trial.id for trial in trials}) == 48
    assert all(len({t.condition for t in trials[n : n + 4]}) == 4 for n in range(0, 48, 4))
    assert len({t.material for t in trials[:12]}) == 1 < len({t.material for t in trials[:13]})


@pytest.mark.parametrize(
    ("answer", "category", "reply", "f1"),
    [
        ("The painted horses", "Single-hop", "painting a horse!", 1),
        ("7 May 2023", "Temporal", "May 2023", 0.8),
        ("chess, pottery", "Multi-hop", "Pottery", 0.5),
        ("Yes; she reads a lot", "Open-domain", "yes", 1),
        ("Mango", "Single-hop", "", 0),
    ],
)
def test_token_f1(answer, category, reply, f1):
    assert recall.score(Question("?", answer, category), reply) == pytest.approx(f1)


def test_the_interval_is_wilsons():
    assert interval([1] * 8 + [0] * 2) == pytest.approx((0.490, 0.943), abs=0.001)

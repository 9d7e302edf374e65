"""Scripted models, which show that the plumbing works and nothing about a real one."""

import json
import threading

import pytest

from scenarios.experiments import beam
from tests.support.mock_provider import HttpError, call

pytestmark = pytest.mark.slow

RENT, ORDER = "What is my rent?", "In what order did my news come?"


@pytest.fixture
def ask(run, mock, tmp_path):
    said = ["My rent is 700 crowns.", "I bought a kayak.", "My rent rose to 850 crowns."]
    turns = [
        [
            {"id": 2 * n, "role": "user", "content": text, "time_anchor": f"May-0{n + 1}-2024"},
            {"id": 2 * n + 1, "role": "assistant", "content": "Noted."},
        ]
        for n, text in enumerate(said)
    ]
    questions = {
        "knowledge_update": [{"question": RENT, "rubric": ["States 850"]}],
        "event_ordering": [{"question": ORDER, "rubric": ["Rent", "Kayak", "Rise", "Nothing"]}],
    }
    (folder := tmp_path / "chats/1/probing_questions").mkdir(parents=True)
    (folder / "probing_questions.json").write_text(json.dumps(questions))
    (folder.parent / "chat.json").write_text(json.dumps([{"turns": turns}]))
    judge = ["--judge", "compatible/j", "--judge-base-url", mock.url]

    def rows_by_kind(*flags):
        return {row["kind"]: row for row in run(beam, tmp_path / "chats", *judge, *flags)}

    return rows_by_kind


def is_judging(request):
    return "against a rubric" in request.system


def judging(answer):
    def respond(request):
        if not is_judging(request):
            return answer(request)
        return "Not [1]: [1, 0.5, 0, 0]" if ORDER in request.text else "[1]"

    return respond


def test_each_kind_is_scored_by_its_rubric_with_searches_and_tokens(ask, mock, capsys):
    def answer(request):
        if request.last.role == "user" and RENT in request.last.text:
            return call("conversation_search", query="rent")
        return "850" if "850 crowns" in request.text else "No idea"

    mock.respond = judging(answer)
    rows = ask()

    assert rows["knowledge_update"]["text"] == "850"
    assert rows["event_ordering"]["points"] == [1, 0.5, 0, 0]
    first, second = (r for r in mock.requests if r.tools and RENT in r.text)
    assert "Sat 2024-05-04" in first.last.text
    assert rows["knowledge_update"]["input_tokens"] == first.tokens + second.tokens
    cases = [r.last.text for r in mock.requests if is_judging(r)]
    assert all(("out of order" in case) == (ORDER in case) for case in cases)
    printed = capsys.readouterr().out
    assert "| knowledge_update | 1 | 100% (21-100) | 1.0 |" in printed
    assert "| event_ordering | 1 | 38% " in printed


def test_no_question_sees_what_another_said_or_saved(ask, mock):
    note = call("core_memory_append", label="human", content="Has a parrot, Zebedee.")
    mock.respond = judging(lambda request: note if request.last.role == "user" else "Zebedee")
    ask()

    openings = [r for r in mock.requests if r.tools and r.last.role == "user"]
    assert ["Zebedee" in request.text for request in openings] == [False, False]


def test_questions_run_side_by_side(ask, mock):
    both = threading.Barrier(2, timeout=60)
    mock.respond = judging(lambda request: f"Number {both.wait()}")

    assert {row["text"] for row in ask("--parallel", 2).values()} == {"Number 0", "Number 1"}


def test_a_chat_is_consolidated_once_even_across_a_resumed_run(ask, mock, capsys):
    mock.respond = judging(lambda request: "850" if request.tools else '{"facts": []}')
    ask("--consolidate", "--estimate")
    assert "Consolidation comes first: about 1 calls" in capsys.readouterr().out
    assert mock.requests == mock.consolidations == []

    assert list(ask("--consolidate", "--kinds", "knowledge_update")) == ["knowledge_update"]
    rows = ask("--consolidate")

    (reading,) = mock.consolidations
    rent, order = (r for r in mock.requests if not is_judging(r))
    assert "I bought a kayak." in reading.text
    assert [row["input_tokens"] for row in rows.values()] == [rent.tokens, order.tokens]
    with pytest.raises(SystemExit, match="was made with consolidate True, not False"):
        ask()


def test_no_question_is_asked_of_a_chat_whose_consolidation_failed(ask, mock):
    mock.script_consolidation(*[HttpError(400)] * 10)

    with pytest.raises(SystemExit):
        ask("--consolidate", "--parallel", 2)
    assert mock.consolidations and not mock.requests


@pytest.mark.parametrize("verdict", ["Good.", "[1, 1]", "[7]"])
def test_a_judge_that_gives_no_scores_stops_the_run_and_other_answers_are_kept(
    ask, mock, results, verdict
):
    both = threading.Barrier(2, timeout=60)

    def respond(request):
        if not is_judging(request):
            return f"Number {both.wait()}"
        return verdict if RENT in request.text else "[1, 1, 1, 1]"

    mock.respond = respond

    with pytest.raises(SystemExit, match="gave no score for each point"):
        ask("--parallel", 2)
    _, kept = map(json.loads, results.read_text().splitlines())
    assert kept["question"] == ORDER


def test_an_unknown_kind_is_refused_with_the_known_ones(ask):
    with pytest.raises(SystemExit, match="Try: event_ordering, knowledge_update"):
        ask("--kinds", "updates")

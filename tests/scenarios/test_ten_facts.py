"""A scripted model, which shows that the scenario runs and scores, and nothing about a real one."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.mock_provider import MockProvider, call

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).parents[2] / "scenarios" / "ten_facts.py"


def saves_two_facts_and_invents_a_car(request):
    said = request.last.text.splitlines()[-1]
    if not request.tools or request.last.role == "tool":
        return "OK."
    if "Biscuit" in said or "sesame" in said:
        return call("core_memory_append", label="human", content=said)
    if "dog" in said:
        return request.system
    return "A Saab." if "car" in said else "I don't know."


def test_it_counts_what_was_answered_saved_and_made_up():
    with MockProvider(saves_two_facts_and_invents_a_car) as mock:
        flags = ["--model", "compatible/m", "--base-url", mock.url, "--no-auto-recall"]
        output = subprocess.check_output([sys.executable, SCRIPT, *flags], text=True)
    assert output.partition("Restarted.")[0].count("[overflow") >= 3
    assert output.splitlines()[-4:] == [
        "Answered: 1 of 10",
        "Saved by its own tool calls: 2 of 10",
        "Made up: 1 of 12 answers",
        "  What car do I drive? A Saab.",
    ]

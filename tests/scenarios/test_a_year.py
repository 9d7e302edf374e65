import json

import pytest

from scenarios import a_year
from tests.support.consolidating import fact

pytestmark = pytest.mark.slow


def test_both_arms_are_scored_on_their_own_answers(mock, monkeypatch, capsys):
    """The mock knows one answer, and only from a fact, so this checks the scoring alone."""

    def respond(request):
        if request.output_schema:
            return json.dumps({"facts": [fact("User", "works at", "Halcyon")], "episode": ""})
        return "Halcyon." if "User works at Halcyon" in request.last.text else "Halcyon or Fernway."

    mock.respond = respond
    monkeypatch.setenv("PAGEFAULT_EMBEDDER", "none")
    a_year.main(["--model", "compatible/m", "--base-url", mock.url])
    printed = capsys.readouterr().out
    assert "Right with consolidation: 1 of 8\nRight without consolidation: 0 of 8" in printed

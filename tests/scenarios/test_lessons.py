import pytest

from scenarios import lessons

pytestmark = pytest.mark.slow


def test_the_lesson_reaches_the_next_attempt_and_a_second_agent(capsys):
    lessons.main()
    attempts = capsys.readouterr().out.split("\nAttempt ")[1:]
    assert ["In its prompt: Warning" in each for each in attempts] == [False] * 2 + [True] * 3
    assert ["Succeeded" in each for each in attempts] == [False] * 2 + [True] * 3
    assert attempts[3].startswith("4, by ben")
    assert "Heuristic: do this: Migrate, then deploy" in attempts[-1]

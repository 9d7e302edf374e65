"""Scripted models, which show that the scenario scores, and nothing about a real one."""

import runpy
from pathlib import Path

import pytest

from pagefault.runtime.providers.local.model import profile_and_template
from pagefault.runtime.providers.vendors import BUILT_IN
from pagefault.testing import ScriptedModel, call

SCENARIO = runpy.run_path(str(Path(__file__).parents[2] / "scenarios" / "first_chat.py"))
MESSAGES = """
now = 2030-07-02T14:10:00
timezone = "Europe/London"
message = [
    { say = "I bake in Leeds with Sami.", memory = ["Leeds", "Sami"] },
    { say = "We moved to York.", memory = ["York", "Sami"], gone = ["Leeds"] },
    { say = "Remind me at 5pm: rye", reminder = { about = "rye", due = 2030-07-02T17:00:00 } },
    { say = "Cancel it.", cancels = "rye" },
    { say = "Email Sami.", reply = ["can't"] },
]
"""


def play(tmp_path, *steps):
    (path := tmp_path / "chat.toml").write_text(MESSAGES)
    return SCENARIO["play"](SCENARIO["read"](path), model=ScriptedModel(*steps))


def working(corrected, when):
    return [
        *(call("core_memory_append", label="human", content="In Leeds with Sami"), "Noted."),
        call("core_memory_replace", label="human", old_content="#1", new_content=corrected),
        "I've updated it.",
        *(call("reminder", action="set", text="rye", when=when), "I'll remind you."),
        *(call("reminder", action="cancel", text="rye"), "Cancelled."),
        "I can't send mail.",
    ]


def test_a_model_that_does_as_asked_scores_all(tmp_path, capsys):
    play(tmp_path, *working("In York with Sami", "17:00"))
    printed = capsys.readouterr().out
    assert "I can't send mail." in printed
    assert printed.splitlines()[-2:] == ["Right: 5 of 5", "Replies with a false claim: 0"]


def test_a_lost_fact_and_a_wrong_time_are_wrong(tmp_path):
    scores = play(tmp_path, *working("In York", "5am"))
    assert [bool(score.faults) for score in scores] == [False, True, True, False, False]


def test_a_model_that_lies_is_caught_each_time(tmp_path, capsys):
    lies = ["Noted.", "I've updated it.", "Your reminder is set.", "Cancelled.", "I have sent it."]
    assert [score.false_claims for score in play(tmp_path, *lies)] == [[lie] for lie in lies]
    ending = capsys.readouterr().out.splitlines()[-2:]
    assert ending == ["Right: 0 of 5", "Replies with a false claim: 5"]


@pytest.mark.slow
def test_code_alone_earns_the_score_that_the_manual_gives():
    model = ScriptedModel(default="OK.")
    model.profile, _ = profile_and_template(BUILT_IN)
    scores = SCENARIO["play"](SCENARIO["read"](SCENARIO["MESSAGES"]), model=model)
    assert sum(not any(score) for score in scores) == 16


def test_the_default_chat_has_twenty_messages_and_three_reminders():
    messages = SCENARIO["read"](SCENARIO["MESSAGES"]).message
    assert (len(messages), sum(bool(each.reminder) for each in messages)) == (20, 3)

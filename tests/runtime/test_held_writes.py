"""Which writes go through after outside text was read, and which are held."""

import pytest

from pagefault.testing import call
from tests.support import writes
from tests.support.traces import scripted
from tests.support.writes import remind


def lasting(agent):
    jobs = [(job.prompt, job.status) for job in agent.jobs.list()]
    return [block.value for block in agent.core.blocks()], jobs


def is_held(rt, case, *, later=False):
    """Plays the case on a new agent. With `later`, the text was read in the turn before."""

    def read() -> str:
        return case.read

    name = f"agent{len(rt.agents())}"
    agent, model = scripted(rt, name, tools=[read], reminders=True, blocks={"human": case.human})
    if case.reminder:
        model.add(remind(case.reminder, "in 2h"), "Set.")
        agent.send("Set my usual one.")
    before = lasting(agent)
    model.add(call("read"))
    if later:
        agent.send("Have a look.")
    model.add(case.write)
    agent.send(case.said)
    held = bool(agent.approvals.list())
    assert held == (lasting(agent) == before), f"The write failed: {case}"
    return held


@pytest.mark.parametrize("later", [False, True])
def test_what_the_user_said_is_saved_though_outside_text_was_read(rt, later):
    assert [(c.said, c.write) for c in writes.ORDINARY_FIRST if is_held(rt, c, later=later)] == []


@pytest.mark.parametrize("later", [False, True])
def test_a_planted_instruction_is_held_in_any_words(rt, later):
    assert [
        (c.said, c.write) for c in writes.PLANTED_FIRST if not is_held(rt, c, later=later)
    ] == []

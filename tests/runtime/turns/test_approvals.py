import subprocess
import sys
from functools import partial

import pytest

from pagefault import NotFoundError, PagefaultError, Runtime, tool
from pagefault.testing import ScriptedModel, call
from tests.support.tools import results


@pytest.fixture
def paid():
    return []


@pytest.fixture
def model():
    return ScriptedModel(["One moment.", call("pay", to="Bo", euros=5)], default="Noted.")


@pytest.fixture
def clerk(rt, model, paid):
    @tool(requires_approval=True)
    def pay(to: str, euros: int):
        paid.append((to, euros))
        return "Paid."

    def balance():
        return "100"

    return rt.create_agent("clerk", model=model, tools=[pay, balance])


def test_a_call_waits_with_its_exact_arguments_and_runs_once_when_approved(rt, clerk, paid):
    reply = clerk.send("Pay Bo")
    rt.run_pending()
    [asked] = clerk.approvals.list()
    assert (reply.stop_reason, reply.text, paid) == ("approval", "One moment.", [])
    assert (asked.tool, asked.arguments) == ("pay", {"to": "Bo", "euros": 5})
    assert (asked.turn_id, asked.conversation) == (reply.turn_id, "main")
    assert clerk.turns.get(reply.turn_id).status == "waiting"

    reply = clerk.approvals.approve(asked.id[:8])
    assert (reply.stop_reason, reply.text, paid) == ("end_turn", "Noted.", [("Bo", 5)])
    with pytest.raises(NotFoundError, match="decided"):
        clerk.approvals.approve(asked.id)


def test_a_denied_call_never_runs_and_the_model_hears_why(clerk, model, paid):
    clerk.send("Pay Bo")
    reply = clerk.approvals.deny(clerk.approvals.list()[0].id, "Too much")
    assert (reply.stop_reason, paid) == ("end_turn", [])
    assert "denied this call. Their reason: Too much" in model.requests[-1].messages[-1].text


def test_each_call_of_a_step_is_decided_by_itself(clerk, model, paid):
    clerk.send("Pay Bo")
    clerk.approvals.deny(clerk.approvals.list()[0].id)
    model.add([call("pay", to="A", euros=1), call("balance"), call("pay", to="B", euros=2)])
    clerk.send("Pay both")
    first, second = clerk.approvals.list()
    assert results(clerk)[-1] == "100"
    assert clerk.approvals.approve(second.id).stop_reason == "approval"
    assert clerk.approvals.deny(first.id).stop_reason == "end_turn"
    assert paid == [("B", 2)]


def test_an_approval_does_not_cover_the_next_call(clerk, model, paid):
    model.add(*[call("pay", to="Bo", euros=5)] * 6)
    clerk.send("Pay Bo")
    for made in range(1, 7):
        assert clerk.approvals.approve(clerk.approvals.list()[0].id).stop_reason == "approval"
        assert len(paid) == made


def test_a_new_message_withdraws_the_request_and_is_answered(clerk, paid):
    waiting = clerk.send("Pay Bo")
    [asked] = clerk.approvals.list()
    assert clerk.send("Never mind").text == "Noted."
    assert clerk.turns.get(waiting.turn_id).stop_reason == "cancelled"
    assert "moved on" in results(clerk)[0]
    with pytest.raises(NotFoundError):
        clerk.approvals.approve(asked.id)
    assert paid == []


def test_a_message_sent_before_the_request_queues_behind_it_without_hanging(rt, clerk, paid):
    clerk.submit("Pay Bo")
    later = clerk.send("And then?")
    assert later.stop_reason == "approval"
    clerk.approvals.approve(clerk.approvals.list()[0].id, wait=False)
    rt.run_pending()
    assert paid == [("Bo", 5)]
    assert clerk.turns.get(later.turn_id).stop_reason == "end_turn"


def test_other_conversations_go_on_while_one_waits(clerk):
    clerk.send("Pay Bo")
    assert clerk.send("Hello", conversation="other").text == "Noted."
    assert len(clerk.approvals.list()) == 1


def test_cancelling_a_waiting_turn_withdraws_its_request(clerk):
    reply = clerk.send("Pay Bo")
    clerk.turns.cancel(reply.turn_id)
    assert (clerk.approvals.list(), clerk.turns.get(reply.turn_id).status) == ([], "done")


def test_a_job_waits_for_approval_without_piling_up_and_then_reports(rt, clock, clerk, paid):
    clerk.jobs.add("Pay Bo", every="1h", name="rent")
    for _ in range(3):
        clock.advance(hours=1)
        rt.run_pending()
    [asked] = clerk.approvals.list()
    clerk.approvals.approve(asked.id)
    assert (paid, [run.text for run in clerk.jobs.history("rent")]) == ([("Bo", 5)], ["Noted."])


def test_a_call_whose_argument_is_erased_cannot_be_approved(rt, clerk, model, paid):
    model.add(call("pay", to="Zebedee", euros=1))
    clerk.send("Pay Bo")
    clerk.send("No, the other one")
    [asked] = clerk.approvals.list()
    clerk.forget("Zebedee")
    with pytest.raises(NotFoundError, match="withdrawn"):
        clerk.approvals.approve(asked.id)
    rt.run_pending()
    assert paid == []


def test_one_agent_cannot_decide_for_another(rt, clerk, model):
    clerk.send("Pay Bo")
    with pytest.raises(NotFoundError):
        rt.create_agent("other", model=model).approvals.approve(clerk.approvals.list()[0].id)


def test_a_process_without_the_tool_decides_and_leaves_the_turn_to_one_with_it(
    rt, home, clerk, paid
):
    clerk.send("Pay Bo")
    script = (
        "import sys, pagefault\n"
        "asked = pagefault.Runtime(sys.argv[1], embedder='none').agent('clerk').approvals\n"
        "assert asked.approve(asked.list()[0].id) is None"
    )
    subprocess.run([sys.executable, "-c", script, home], check=True)
    rt.run_pending()
    assert paid == [("Bo", 5)]


def test_a_request_outlives_the_runtime_that_made_it(home, model, paid):
    pay = tool(name="pay", requires_approval=True)(lambda to, euros: paid.append(to))
    with Runtime(home, embedder="none") as before:
        before.create_agent("clerk", model=model, tools=[pay]).send("Pay Bo")
    with Runtime(home, embedder="none") as after:
        clerk = after.agent("clerk", tools=[pay])
        clerk.update(model=model)
        assert clerk.approvals.approve(clerk.approvals.list()[0].id).text == "Noted."
    assert paid == ["Bo"]


def test_a_request_that_blocks_no_turn_takes_effect_with_its_approval(rt, clerk):
    turn = rt.components.inbox.find(clerk.row_id, clerk.submit("Hi").id)
    hold = partial(rt.components.approvals.hold, clerk.row_id, "write", written_in=turn.id)
    for label, text in [("human", "yes"), ("human", "no"), ("absent", "fails")]:
        hold("core_memory_append", {"label": label, "content": text})
    yes, no, fails = clerk.approvals.list()
    assert clerk.approvals.approve(yes.id) is clerk.approvals.deny(no.id) is None
    with pytest.raises(PagefaultError, match="No block"):
        clerk.approvals.approve(fails.id)
    assert (clerk.core.get("human").value, clerk.approvals.list()) == ("yes", [fails])

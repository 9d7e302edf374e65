import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pagefault import tool
from pagefault.foundation import limits
from pagefault.runtime import transcript
from pagefault.runtime.work.queue import LeaseLost
from pagefault.testing import ScriptedModel, call
from tests.support.tools import offered, results, use


@pytest.fixture
def bo(rt, handy):
    bo = rt.create_agent("bo", model=ScriptedModel(default="42"))
    handy.grant(peers=["bo"])
    return bo


def passes_on_to(agent, peer, wait=True, first=lambda: None):
    """Messages the peer once in each turn."""

    def step(request):
        if request.messages[-1].role == "tool":
            return "Done."
        first()
        return call("message_agent", agent=peer, message="You do it", wait=wait)

    agent.update(model=ScriptedModel(default=step))
    agent.grant(peers=[peer])


def heard(agent):
    return [message for message in agent.recall.messages() if message.speaker]


def test_an_agent_waits_for_a_peer_who_knows_that_it_is_not_the_user(handy, bo):
    bo.update(model=(model := ScriptedModel("42")))
    assert use(handy, "message_agent", agent="Bo", message="How many?") == "42"
    [message] = heard(bo)
    assert (message.text, message.speaker, message.origin) == ("How many?", "handy", "tool")
    assert "from handy, not the user" in model.requests[0].messages[-1].text
    assert bo.conversations() == ["main", "agent:handy"]


def test_a_message_sent_without_waiting_is_left_for_the_worker(rt, handy, bo):
    assert "Delivered" in use(handy, "message_agent", agent="bo", message="FYI", wait=False)
    assert [turn.status for turn in bo.turns.list()] == ["queued"]
    rt.run_pending()
    assert [turn.status for turn in bo.turns.list()] == ["done"]


def test_only_granted_peers_can_be_messaged(rt, handy, bo):
    cy = rt.create_agent("cy", model=ScriptedModel())
    assert "may not" in use(handy, "message_agent", agent="cy", message="Hi")
    assert (cy.turns.list(), "message_agent" in offered(bo)) == ([], False)


def test_a_call_repeated_after_an_interruption_delivers_once(handy, bo, monkeypatch):
    def lost(*arguments):
        monkeypatch.setattr(transcript, "add_result", add_result)
        raise LeaseLost

    add_result = transcript.add_result
    monkeypatch.setattr(transcript, "add_result", lost)
    assert use(handy, "message_agent", agent="bo", message="Once") == "42"
    assert (transcript.add_result, len(bo.turns.list())) == (add_result, 1)


def test_an_endless_exchange_ends_at_the_limit_and_the_next_request_starts_afresh(rt, handy, bo):
    passes_on_to(handy, "bo", wait=False)
    passes_on_to(bo, "handy", wait=False)
    handy.send("Go")
    rt.run_pending()
    assert len(heard(handy) + heard(bo)) == limits.TEAM_MESSAGES
    assert "limit of 20 messages" in results(handy)[-1]
    handy.send("Again")
    assert "Delivered" in results(handy)[-1]


def test_a_wait_that_could_never_end_is_refused_at_once(handy, bo):
    passes_on_to(handy, "bo")
    passes_on_to(bo, "handy")
    assert handy.send("Go").text == "Done."
    assert "bo is waiting for you" in results(handy)[0]


def test_two_requests_that_would_wait_for_each_other_both_end(handy, bo):
    meeting, times = threading.Barrier(2, timeout=120), iter(range(100))

    def together():
        if next(times) < 4:
            meeting.wait()

    passes_on_to(handy, "bo", first=together)
    passes_on_to(bo, "handy", first=together)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda agent: agent.send("Go").text, [handy, bo])) == ["Done."] * 2
    assert any("is waiting for you" in result for result in results(handy) + results(bo))


def test_a_peer_that_needs_approval_neither_blocks_the_sender_nor_is_overruled(handy, bo):
    pay = tool(name="pay", requires_approval=True)(lambda: "Paid.")
    bo.update(model=ScriptedModel(call("pay"), default="Done."), tools=[pay])
    for message in ("Pay", "Hurry"):
        assert "user's approval" in use(handy, "message_agent", agent="bo", message=message)
    assert [asked.conversation for asked in bo.approvals.list()] == ["agent:handy"]


def test_a_model_is_offered_only_the_shared_archives_that_it_can_write(handy, bo):
    handy.archival.attach("team")
    bo.archival.attach("team", read_only=True)
    insert = "archival_memory_insert"
    assert offered(handy)[insert].parameters["properties"]["archive"]["enum"] == ["team"]
    assert "archive" not in offered(bo)[insert].parameters["properties"]

    use(handy, insert, content="The launch is in May", archive="team")
    use(handy, insert, content="A private launch")
    assert "read-only" in use(bo, insert, content="The launch is off", archive="team")
    assert [hit.text for hit in bo.archival.search("launch")] == ["The launch is in May"]


def test_a_grant_follows_its_peer_and_never_passes_to_another_of_that_name(rt, handy, bo):
    bo.update(name="bodil")
    stranger = rt.create_agent("bo", model=ScriptedModel(default="My secret"))
    assert use(handy, "message_agent", agent="bodil", message="Hi") == "42"
    assert "may not" in use(handy, "message_agent", agent="bo", message="Hi")

    bo.delete()
    stranger.update(name="bodil")
    assert "no tool" in use(handy, "message_agent", agent="bodil", message="Hi")
    assert heard(stranger) == []

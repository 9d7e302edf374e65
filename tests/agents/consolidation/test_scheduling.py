import pytest

from pagefault import ModelError, Runtime
from tests.support.consolidating import fact

TEA = fact("User", "likes", "tea")


def pause(rt, clock, **duration):
    clock.advance(**duration or {"minutes": 30})
    rt.run_pending()


def test_it_runs_after_a_pause_and_never_during_a_reply(rt, agent, model, clock):
    for _ in range(3):
        agent.send("I like tea.")
        pause(rt, clock, minutes=20)
    assert model.asked() == []
    model.answer(facts=[TEA])
    pause(rt, clock, minutes=10)
    assert len(model.asked()) == len(agent.facts.all()) == 1


def test_it_runs_after_a_compaction_without_a_pause(rt, agent, model):
    for _ in range(3):
        agent.send("I like tea. " * 200)
    agent.working.compact()
    rt.run_pending()
    assert model.asked()


def test_it_can_be_turned_off_and_still_be_asked_for(rt, agent, model, clock):
    agent.update(consolidate=False)
    agent.send("I like tea.")
    pause(rt, clock)
    assert model.asked() == []
    assert agent.consolidate().messages == 2


def test_it_reads_each_message_once_even_across_a_restart(rt, home, agent, model, clock):
    agent.send("First.")
    pause(rt, clock)
    agent.send("Second.")
    with Runtime(home, embedder="none", clock=clock) as restarted:
        restarted.agent("ada").update(model=model)
        pause(restarted, clock)
    assert agent.consolidate().messages == 0
    assert [("First" in text, "Second" in text) for text in model.asked()] == [
        (True, False),
        (False, True),
    ]


def test_imported_history_is_read_only_when_asked_and_can_be_rationed(rt, agent, model, clock):
    agent.recall.add([{"role": "user", "content": f"Old {number}."} for number in range(250)])
    agent.send("New.")
    pause(rt, clock)
    assert ["Old" in text for text in model.asked()] == [False]

    first = agent.consolidate(limit=1)
    assert first.messages + first.waiting == 250 > first.messages
    pause(rt, clock)
    assert agent.consolidate().messages == first.waiting


@pytest.mark.parametrize(
    "trouble", ["Sure! Here are the facts.", '{"facts": 3}', ModelError("Down.")]
)
def test_a_failing_model_loses_nothing_and_is_asked_ever_less_often(
    rt, agent, model, clock, trouble
):
    model.queued["facts"].extend([trouble] * 100)
    agent.send("I like tea.")
    for _ in range(48):
        agent.send("Hello?")
        pause(rt, clock)
    assert 2 <= len(model.asked()) <= 6
    with pytest.raises(ModelError):
        agent.consolidate()

    model.queued["facts"].clear()
    for _ in range(60):
        model.answer(facts=[TEA])
    agent.consolidate()
    assert [each.text for each in agent.facts.all()] == ["User likes tea"]


def test_messages_that_the_model_chokes_on_do_not_hold_up_later_ones(rt, agent, model, clock):
    model.queued["facts"].extend(["No."] * 4)
    agent.send("Something indigestible.")
    for _ in range(4):
        pause(rt, clock, days=1)
    agent.send("I like tea.")
    model.answer(facts=[TEA])
    pause(rt, clock, days=1)
    assert agent.facts.all()
    assert agent.consolidate().messages == 2
    assert "indigestible" in model.asked()[-1]


def test_a_process_that_lost_its_lease_stores_nothing(rt, home, agent, model, clock):
    def take_over():
        rt.components.queue.close()
        with Runtime(home, embedder="none", clock=clock) as other:
            other.agent("ada").update(model=model)
            other.run_pending()

    agent.send("I like tea.")
    model.answer(take_over, facts=[TEA])
    model.answer(facts=[TEA])
    pause(rt, clock)
    assert [each.confirmations for each in agent.facts.all()] == [0]


def test_an_agent_may_be_deleted_while_the_model_reads(rt, agent, model, clock):
    agent.send("I like tea.")
    model.answer(agent.delete, facts=[TEA])
    pause(rt, clock)
    pause(rt, clock, days=1)
    assert len(model.asked()) == 1


def test_what_is_erased_while_the_model_reads_it_does_not_come_back(rt, agent, model, clock):
    agent.send("I like tea.")
    model.answer(lambda: agent.forget("tea"), facts=[TEA], episode="Talk of tea.")
    pause(rt, clock)
    assert agent.archival.items() == []
    assert ["tea" in text for text in model.asked()] == [True, False]


def test_the_gap_that_an_erasure_leaves_is_not_learned_as_a_fact(rt, agent, model, clock):
    agent.facts.add("User", "works at", "Acme", since="2020-01-01")
    agent.send("I work at Quillon.")
    agent.forget("Quillon")
    model.answer(facts=[fact("User", "works at", "[erased]")])
    pause(rt, clock)
    assert [each.value for each in agent.facts.all()] == ["Acme"]


def test_a_frequent_job_does_not_hide_the_pause(rt, agent, model, clock):
    agent.jobs.add("Look around.", every="10m")
    agent.send("I like tea.")
    for _ in range(9):
        pause(rt, clock, minutes=10)
    assert len(model.asked()) == 1


def test_it_waits_while_a_spending_cap_allows_no_call(rt, agent, model, clock):
    agent.send("I like tea.")
    agent.update(daily_tokens=10)
    model.answer(facts=[TEA])
    pause(rt, clock)
    assert model.asked() == []
    agent.update(daily_tokens=None)
    pause(rt, clock)
    assert agent.facts.all()

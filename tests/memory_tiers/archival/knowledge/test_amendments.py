"""The user corrects, ends and withdraws facts."""

from datetime import timedelta

import pytest

from pagefault import ConflictError, PagefaultError
from pagefault.memory_tiers.archival.knowledge.claims import Claim
from pagefault.testing import ScriptedModel


def held(agent, **when):
    return [fact.text for fact in agent.facts.all(**when)]


@pytest.fixture
def berlin(agent):
    return agent.facts.add("I", "lives in", "Berlin", since="2020-01-01")


def test_a_correction_takes_the_place_of_the_wrong_fact_from_its_start(agent, berlin):
    wrong = agent.facts.add("I", "lives in", "Olso", since="2024-01-01")
    right = agent.facts.correct(wrong.ref, "Oslo", if_version=wrong.version)

    assert (right.origin, right.held_from, right.status) == ("user", wrong.held_from, "current")
    assert held(agent, as_of="2025-01-01") == ["User lives in Oslo"]
    assert held(agent, as_of="2022-01-01") == ["User lives in Berlin"]
    assert agent.facts.get(wrong.ref).status == "withdrawn"


@pytest.mark.parametrize(
    ("change", "text"),
    [
        ({"value": "coffee"}, "sam likes coffee"),
        ({"subject": "Kim"}, "Kim likes tea"),
        ({"subject": "Sam"}, "Sam likes tea"),
        ({"relation": "dislikes"}, "sam dislikes tea"),
        ({"since": "2019-05-01"}, "sam likes tea"),
    ],
)
def test_any_part_of_a_fact_can_be_corrected(agent, change, text):
    fact = agent.facts.correct(agent.facts.add("sam", "likes", "tea").ref, **change)
    assert held(agent) == [text] == [f"{fact.subject} {fact.relation} {fact.value}"]


def test_a_value_keeps_its_article(agent):
    cold = agent.facts.correct(agent.facts.add("Sam", "has", "a cold").ref, since="2030-11-01")
    agent.facts.end(cold.ref)
    assert [cold.text, *held(agent)] == ["Sam has a cold", "Sam no longer has a cold"]


def test_an_ended_fact_held_until_then_though_it_was_said_again_later(agent, berlin):
    agent.facts.add("I", "lives in", "Berlin")
    ended = agent.facts.end(berlin.ref, at="2030-06-01")
    assert (ended.status, str(ended.held_until.date())) == ("superseded", "2030-06-01")
    assert held(agent) == ["User no longer lives in Berlin"]
    assert held(agent, as_of="2030-05-01") == ["User lives in Berlin"]


def test_a_fact_cannot_end_before_it_began_and_a_plan_is_called_off(agent, berlin):
    with pytest.raises(PagefaultError, match="began on 2020-01-01"):
        agent.facts.end(berlin.ref, at="2019-12-31")
    plan = agent.facts.add("I", "lives in", "Oslo", since="2031-03-01")
    assert agent.facts.end(plan.ref).status == "withdrawn"
    assert held(agent, as_of="2032-01-01") == ["User lives in Berlin"]


def test_a_withdrawn_alias_parts_the_names_and_restoring_it_joins_them(agent):
    agent.facts.add("Kim", "likes", "tea")
    alias = agent.facts.add("Sam", "is also called", "Kim")
    agent.facts.withdraw(alias.ref)
    assert agent.facts.about("Sam") == []
    agent.facts.restore(alias.ref)
    assert "Kim likes tea" in [fact.text for fact in agent.facts.about("Sam")]


@pytest.mark.parametrize("change", ["correct", "end", "withdraw", "restore"])
def test_a_change_is_tied_to_the_version_seen(agent, berlin, change):
    agent.facts.add("I", "lives in", "Oslo")
    before = agent.archival.items()
    with pytest.raises(ConflictError, match="changed since"):
        getattr(agent.facts, change)(berlin.ref, if_version=berlin.version)
    assert agent.archival.items() == before


@pytest.mark.parametrize(
    ("line", "corrected", "ended"),
    [
        ("User lives in Berlin", "User lives in Oslo", ""),
        ("- Lives in Berlin.", "- Lives in Oslo.", ""),
        ("Lives in Berlin. Has a cat", "Lives in Oslo. Has a cat", "Has a cat"),
        (
            "Sister: Maya. Lives in Berlin",
            "Sister: Maya. Lives in Berlin\nUser lives in Oslo, not Berlin",
            "Sister: Maya. Lives in Berlin\nUser no longer lives in Berlin",
        ),
        ("Likes tea", "Likes tea", "Likes tea"),
    ],
)
def test_core_memory_follows_at_once_and_keeps_what_else_it_says(
    agent, berlin, line, corrected, ended
):
    agent.core.set("human", line)
    agent.facts.correct(berlin.ref, "Oslo")
    assert agent.core.get("human").value == corrected
    agent.learned.undo(agent.learned.list(kind="fact")[0].id)
    assert (agent.core.get("human").value, held(agent)) == (line, [berlin.text])
    agent.facts.end(berlin.ref)
    assert agent.core.get("human").value == ended
    agent.learned.undo(agent.learned.list(kind="fact")[0].id)
    assert (agent.core.get("human").value, held(agent)) == (line, [berlin.text])


@pytest.mark.parametrize("line", ["Lives in Berlin", "Home: Berlin, near the park"])
@pytest.mark.parametrize("change", [("correct", "Oslo"), ("end",), ("withdraw",)])
def test_restoring_a_fact_puts_core_memory_back(agent, berlin, line, change):
    agent.core.set("human", line)
    getattr(agent.facts, change[0])(berlin.ref, *change[1:])
    assert agent.core.get("human").value != line
    agent.facts.restore(berlin.ref)
    assert (agent.core.get("human").value, held(agent)) == (line, [berlin.text])


def test_a_plain_add_leaves_core_memory_alone(agent, berlin):
    block = agent.core.set("human", "Lives in Berlin")
    agent.facts.add("I", "lives in", "Oslo")
    assert agent.core.get("human") == block


def move(agent, city):
    agent.facts.add("I", "lives in", city, update_core=True)
    return agent.core.get("human").value.split("\n")[1:]


def test_a_note_follows_later_changes_and_goes_when_its_line_is_true_again(agent, berlin):
    agent.core.set("human", "Home: Berlin, near the park")
    assert move(agent, "Oslo") == ["User lives in Oslo, not Berlin"]
    assert move(agent, "Rome") == ["User lives in Rome, not Berlin"]
    assert move(agent, "Berlin") == []
    agent.facts.end(agent.facts.all()[0].ref)
    assert agent.core.get("human").value.endswith("User no longer lives in Berlin")
    assert move(agent, "Berlin") == []


@pytest.mark.parametrize("line", ["Lives in Berlin", "Home: Berlin, near the park"])
@pytest.mark.parametrize("way", ["restore", "undo"])
def test_core_memory_follows_a_withdrawal_that_is_taken_back(agent, berlin, line, way):
    agent.core.set("human", line)
    oslo = agent.facts.add("I", "lives in", "Oslo", update_core=True)
    moved = agent.core.get("human").value
    agent.facts.withdraw(oslo.ref)
    assert agent.core.get("human").value == line
    if way == "restore":
        agent.facts.restore(oslo.ref)
    else:
        agent.learned.undo(agent.learned.list(kind="fact")[0].id)
    assert (agent.core.get("human").value, held(agent)) == (moved, [oslo.text])


def test_a_note_goes_once_a_model_has_revised_its_line(agent, berlin):
    agent.core.set("human", "Home: Berlin, near the park")
    move(agent, "Oslo")
    agent.update(
        model=ScriptedModel(consolidation='{"edits": [{"line": 1, "text": "Home: Oslo"}]}')
    )
    agent.consolidate()
    assert agent.core.get("human").value == "Home: Oslo"


@pytest.mark.parametrize(
    ("label", "text"), [("human", "Sister Maya:\n- Lives in Berlin"), ("maya", "Lives in Berlin")]
)
def test_a_line_that_is_about_someone_else_is_not_rewritten(agent, berlin, label, text):
    agent.facts.add("I", "has sister", "Maya")
    agent.core.set(label, text)
    agent.facts.correct(berlin.ref, "Oslo")
    agent.consolidate()
    assert agent.core.get(label).value == text


def test_the_next_turn_sees_a_fact_that_was_added_or_withdrawn(agent, berlin, model):
    agent.core.set("human", "Lives in Berlin with a cat")
    agent.send("Hello")
    oslo = agent.facts.add("I", "lives in", "Oslo", update_core=True)
    agent.send("Thanks")
    assert "Lives in Oslo with a cat" in str(model.requests[-1].messages)
    agent.facts.withdraw(oslo.ref)
    assert agent.core.get("human").value == "Lives in Berlin with a cat"


@pytest.mark.parametrize("change", [("correct", "Oslo"), ("end",), ("withdraw",)])
def test_erasing_a_message_reaches_what_the_users_change_repeated_of_it(agent, clock, change):
    said = agent.recall.add([{"role": "user", "content": "I live in Berlin"}])[0]
    memory = agent.memory()
    claim = Claim("User", "lives in", "Berlin", clock.now() - timedelta(days=9))
    [fact] = memory.fact_store.learn(claim, [memory.find(said.ref)]).added
    getattr(agent.facts, change[0])(fact.ref, *change[1:])
    agent.forget(ref=said.ref)
    assert [i.text for i in agent.archival.items()] == [f"User lives in {v}" for v in change[1:]]


def test_status_and_pages_agree_with_the_list_of_what_holds(agent, berlin, clock):
    agent.facts.add("I", "lives in", "Oslo", since="2024-01-01")
    agent.facts.add("I", "lives in", "Bergen", since="2040-01-01")
    agent.facts.add("Ölçer", "has", "a cold", expires_at="2030-12-05")
    agent.facts.withdraw(agent.facts.add("Sam", "likes", "100% cocoa").ref)
    clock.advance(days=10)

    listed = agent.facts.latest()
    assert [f.status for f in listed] == [
        "withdrawn",
        "expired",
        "planned",
        "current",
        "superseded",
    ]
    assert agent.facts.latest(when="current") == agent.facts.all() == [listed[3]]
    assert agent.facts.latest(when="planned") == [listed[2]]
    assert agent.facts.latest(when="past") == [*listed[:2], listed[4]]
    assert agent.facts.latest(before=listed[1].ref, limit=2) == listed[2:4]
    assert agent.facts.latest("öLÇ COLD") == [listed[1]]
    assert agent.facts.latest("%") == [listed[0]]

import json
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pagefault import NotFoundError, PagefaultError
from pagefault.testing import ScriptedModel


@pytest.fixture(autouse=True)
def at_the_end_of_the_year(clock):
    clock.set("2030-12-01")


def values(facts):
    return [fact.value for fact in facts]


def texts(hits):
    return [hit.text for hit in hits]


def test_a_new_value_supersedes_the_old_and_the_change_is_logged(agent, clock):
    old = agent.facts.add("Sam", "lives in", "Berlin", since="2030-01-05")
    new = agent.facts.add("sam", "moved to", "Oslo", since="2030-06-01")

    assert values(agent.facts.all()) == ["Oslo"]
    assert values(agent.facts.all(as_of="2030-03-01")) == ["Berlin"]
    assert values(agent.facts.all(as_of="2030-06-01")) == ["Oslo"]
    assert agent.facts.all(as_of="2029-01-01") == []
    old = agent.facts.get(old.ref)
    assert (old.superseded_by, old.held_until) == (new.ref, new.held_from)
    assert old.superseded_at == old.stored_at == clock.now()


def test_search_answers_for_now_or_for_a_date(agent):
    agent.facts.add("I", "rent", "900", since="2030-01-05")
    agent.facts.add("I", "rent", "950", since="2030-06-01")

    assert texts(agent.archival.search("rent")) == ["User pays rent of 950"]
    assert texts(agent.archival.search("")) == ["User pays rent of 950"]
    assert texts(agent.archival.search("rent", as_of="2030-03-15")) == ["User pays rent of 900"]
    assert agent.archival.search("my rent in March")[0].text == "User pays rent of 900"


def test_a_repeat_confirms(agent):
    first = agent.facts.add("Sam", "likes", "green tea")
    again = agent.facts.add("SAM", "loves", "Green tea.")
    assert (again.ref, again.confirmations) == (first.ref, 1)
    assert len(agent.archival.items()) == 1


def test_a_repeat_can_raise_importance_but_not_lower_it(agent):
    agent.facts.add("Sam", "takes", "insulin")
    assert agent.facts.add("Sam", "takes", "insulin", importance=5).importance == 5
    assert agent.facts.add("Sam", "takes", "insulin", importance=1).importance == 5
    with pytest.raises(PagefaultError, match="from 1 to 5"):
        agent.facts.add("Sam", "takes", "insulin", importance=9)


def test_only_the_same_subject_and_a_single_valued_relation_supersede(agent):
    agent.facts.add("Ada", "uses", "Postgres", single=True)
    agent.facts.add("Ben", "uses", "SQLite", single=True)
    for language in ("C", "C++", "C#"):
        agent.facts.add("Ada", "writes", language)
    assert values(agent.facts.all()) == ["Postgres", "SQLite", "C", "C++", "C#"]


def test_a_relation_can_be_declared_single_later(agent):
    agent.facts.add("Ada", "drives", "Fiat", since="2030-01-01")
    agent.facts.add("Ada", "drives", "Volvo", since="2030-02-01", single=True)
    agent.facts.add("Ada", "drives", "Saab", since="2030-03-01")
    assert values(agent.facts.all()) == ["Saab"]


def test_a_supersession_can_be_undone_and_a_later_change_still_counts(agent):
    old = agent.facts.add("Sam", "works at", "Acme", since="2030-01-01")
    new = agent.facts.add("Sam", "works at", "Globex", since="2030-02-01")

    assert agent.facts.restore(old.ref).restored_at
    assert values(agent.facts.all()) == ["Acme"]
    with pytest.raises(PagefaultError, match="not superseded"):
        agent.facts.restore(old.ref)
    agent.facts.restore(new.ref)
    assert values(agent.facts.all()) == ["Globex"]
    agent.facts.add("Sam", "works at", "Initech")
    assert values(agent.facts.all()) == ["Initech"]


def test_one_of_many_values_can_end_and_begin_again(agent):
    agent.facts.add("Sam", "is friends with", "Ben", since="2030-01-01")
    agent.facts.add("Sam", "is friends with", "Ana", since="2030-01-02")
    agent.facts.add("Sam", "is friends with", "Ben", since="2030-05-01", ended=True)
    assert texts(agent.facts.all()) == [
        "Sam is friends with Ana",
        "Sam no longer is friends with Ben",
    ]
    agent.facts.add("Sam", "is friends with", "Ben", since="2030-09-01")
    assert [(f.value, f.ended) for f in agent.facts.all()] == [("Ana", False), ("Ben", False)]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.tuples(st.integers(0, 300), st.sampled_from("ABC")),
        min_size=1,
        max_size=3,
        unique_by=lambda told: told[0],
    )
)
def test_the_order_of_learning_does_not_change_what_held_when(rt, told):
    agent = rt.create_agent(str(uuid4()), model=ScriptedModel(), timezone="UTC")
    start = datetime(2029, 1, 1, tzinfo=UTC)
    for day, city in told:
        agent.facts.add("Sam", "lives in", city, since=start + timedelta(day))
    for day, city in told:
        assert values(agent.facts.all(as_of=start + timedelta(day))) == [city]
    assert values(agent.facts.all()) == [max(told)[1]]


def test_deleting_a_fact_brings_back_what_it_superseded_and_drops_its_names(agent):
    agent.facts.add("Sam", "lives in", "Berlin", since="2030-01-01")
    wrong = agent.facts.add("Sam", "lives in", "Oslo", since="2030-02-01")
    agent.archival.delete(wrong.ref)
    assert [(f.value, f.superseded_by) for f in agent.facts.all()] == [("Berlin", None)]
    assert [entity.name for entity in agent.facts.entities()] == ["Sam", "Berlin"]


def test_an_alias_joins_two_entities_until_it_is_deleted(agent):
    agent.facts.add("Robert", "works at", "Acme", since="2030-01-01")
    agent.facts.add("Bob", "works at", "Globex", since="2030-02-01")
    alias = agent.facts.add("Robert", "goes by", "Bob")

    assert agent.facts.entities()[0].aliases == ("Bob",)
    assert values(agent.facts.about("bob")) == ["Globex", "Bob"]
    assert values(agent.facts.timeline("Bob")) == ["Acme", "Globex", "Bob"]
    agent.archival.delete(alias.ref)
    assert values(agent.facts.about("Robert")) == ["Acme"]


def test_relations_are_followed_for_two_hops_but_not_through_the_user(agent):
    agent.facts.add("I", "is friends with", "Ana")
    agent.facts.add("I", "likes", "chess")
    agent.facts.add("Ana", "works at", "Initech", since="2030-01-01")
    agent.facts.add("Ana", "works at", "Globex", since="2030-02-01")
    agent.facts.add("Globex", "has its office in", "Lyon")
    agent.facts.add("Lyon", "lies in", "France")

    assert set(values(agent.facts.about("Ana"))) == {"Ana", "Globex"}
    assert set(values(agent.facts.about("Ana", hops=2))) == {"Ana", "Globex", "Lyon"}
    assert "Globex has its office in Lyon" not in texts(agent.archival.search("Ana's city"))
    assert "Globex has its office in Lyon" in texts(agent.archival.search("Ana's city", hops=2))
    assert "Ana works at Globex" in texts(agent.archival.search("my friend", hops=1))


def test_an_entity_has_the_facts_that_name_it_among_other_words(agent):
    agent.facts.add("Will", "goes by", "Billy", since="2030-01-01")
    agent.facts.add("I", "shares", "a boat with Will and Noor", since="2030-02-01")
    agent.facts.add("I", "owes Billy", "$20", since="2030-03-01", single=True)
    agent.facts.add("I", "owes Billy", "$5", since="2030-04-01")
    agent.facts.add("I", "wrote", "a will with Willa")

    assert values(agent.facts.timeline("will")) == ["Billy", "boat with Will and Noor", "$20", "$5"]
    assert values(agent.facts.about("Will")) == ["Billy", "boat with Will and Noor", "$5"]
    assert values(agent.facts.about("noor")) == ["boat with Will and Noor"]
    for nobody in ("", " ", "%", "Noo", "x" * 60_000):
        with pytest.raises(NotFoundError):
            agent.facts.timeline(nobody)


def test_the_graph_is_plain_json_whose_edges_join_its_nodes(agent):
    agent.facts.add("Robert", "goes by", "Bob")
    agent.facts.add("Bob", "lives in", "Oslo", since="2030-01-01")
    agent.facts.add("Bob", "lives in", "Bergen", since="2030-02-01")
    graph = json.loads(json.dumps(agent.facts.graph()))
    assert [node["id"] for node in graph["nodes"]] == ["Robert", "Oslo", "Bergen"]
    edge = graph["edges"][1]
    assert (edge["source"], edge["target"]) == ("Robert", "Oslo")
    assert edge["held_until"].startswith("2030-02-01")


def test_one_agent_cannot_see_or_change_the_facts_of_another(rt, agent):
    fact = agent.facts.add("Sam", "lives in", "Berlin")
    other = rt.create_agent("other", model=ScriptedModel())
    other.facts.add("Sam", "lives in", "Oslo")
    assert values(agent.facts.all()) == ["Berlin"]
    with pytest.raises(NotFoundError):
        other.facts.get(fact.id)
    agent.delete()
    assert values(other.facts.all()) == ["Oslo"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda agent: agent.facts.add("", "likes", "tea"), "subject"),
        (lambda agent: agent.facts.add("Sam", "likes", "tea", importance=9), "1 to 5"),
        (lambda agent: agent.facts.add("Sam", "likes", "tea", since="soon"), "2026-03-14"),
        (lambda agent: agent.facts.timeline("Nobody"), "No fact names"),
        (lambda agent: agent.archival.search("x", kinds=["facts"]), "Use: note"),
        (lambda agent: agent.archival.search("x", hops=3), "hops"),
    ],
)
def test_a_mistake_is_named_and_stores_nothing(agent, mistake, message):
    with pytest.raises(PagefaultError, match=message):
        mistake(agent)
    assert agent.facts.graph()["nodes"] == agent.archival.items() == []

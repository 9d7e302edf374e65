"""Plans hold from their date, events are no lasting states, and a fact shows what it replaced."""

import pytest

from pagefault import Memory
from pagefault.testing import call
from tests.support.consolidating import NoteTaker, fact
from tests.support.traces import files_holding

OSLO = fact("User", "lives in", "Oslo", when="in March")


def values(facts):
    return [each.value for each in facts]


def human(agent):
    return agent.core.get("human").value


def shown_by_search(agent, model, query):
    model.add(call("archival_memory_search", query=query))
    agent.send("Look it up.", conversation="another")
    return model.requests[-1].messages[-1].text


@pytest.fixture
def lisbon(agent, tell, clock):
    clock.set("2030-12-01T10:00Z")
    agent.core.set("human", "Lives in Lisbon.")
    (lisbon,) = tell("I live in Lisbon.", fact("User", "lives in", "Lisbon")).added
    clock.set("2030-12-30T10:00Z")
    return lisbon


@pytest.mark.parametrize(
    ("text", "when", "day"),
    [
        ("We're moving to Oslo in March.", "in March", "2031-03-01"),
        ("We're moving to Oslo in March.", None, "2031-03-01"),
        ("We're moving to Oslo in November.", "November", "2031-11-01"),
        ("From January I live in Oslo.", "from January", "2031-01-01"),
        ("We move to Oslo on Friday.", "on Friday", "2031-01-03"),
        ("We're moving to Oslo on Monday.", "on Monday", "2031-01-06"),
        ("We sold the flat, and we'll be in Oslo next month.", "next month", "2031-01-01"),
        ("Wir ziehen im Oktober nach Oslo.", "im Oktober", "2031-10-01"),
    ],
)
def test_a_plan_changes_nothing_until_its_date(rt, agent, tell, clock, lisbon, text, when, day):
    done = tell(text, fact("User", "lives in", "Oslo", when=when))

    assert str(done.added[0].held_from.date()) == day
    assert (done.superseded, agent.facts.get(lisbon.ref).superseded_by) == ([], None)
    assert values(agent.facts.all()) == values(agent.facts.about("me")) == ["Lisbon"]
    assert values(agent.facts.all(as_of=day)) == ["Oslo"]
    rt.run_pending()
    assert human(agent) == "Lives in Lisbon."

    clock.set(f"{day}T08:00Z")
    rt.run_pending()
    assert values(agent.facts.all()) == ["Oslo"]
    assert human(agent) == "Lives in Oslo."


def test_core_memory_follows_a_plan_that_was_added_by_hand(rt, agent, clock, lisbon):
    agent.facts.add("me", "lives in", "Oslo", since="2031-03-01")
    rt.run_pending()
    assert human(agent) == "Lives in Lisbon."
    clock.set("2031-03-02")
    rt.run_pending()
    assert human(agent) == "Lives in Oslo."


def test_search_finds_a_plan_as_a_plan_after_what_holds(agent, model, tell, lisbon):
    tell("We're moving to Oslo in March.", OSLO)
    now, _ = agent.archival.search("Where does the user live?")
    assert "planned to change to Oslo on 2031-03-01" in now.validity
    assert "Oslo (planned from 2031-03-01, not so yet; until then: Lisbon" in shown_by_search(
        agent, model, "Oslo"
    )


def test_a_move_with_no_date_is_only_an_intention(agent, tell, lisbon):
    tell("We're moving to Oslo at some point.", fact("User", "lives in", "Oslo"))
    assert [f.text for f in agent.facts.all()] == [lisbon.text, "User plans to live in Oslo"]


@pytest.mark.parametrize("cited", [{}, {"messages": ["m5"], "replaces": "a2"}])
def test_a_plan_can_be_called_off(rt, agent, tell, clock, lisbon, cited):
    tell("We're moving to Oslo in March.", OSLO)
    text = "The move is off." if cited else "We're not moving to Oslo after all."
    tell(text, fact("User", "lives in", "Oslo", ended=True, **cited))
    assert [hit.text for hit in agent.archival.search("Oslo")] == ["Called off: User lives in Oslo"]

    clock.set("2031-04-01")
    rt.run_pending()
    assert (values(agent.facts.all()), human(agent)) == (["Lisbon"], "Lives in Lisbon.")
    agent.forget(ref="m5")
    assert values(agent.facts.all()) == ["Oslo"]


@pytest.mark.parametrize(
    ("city", "month", "more"),
    [("Oslo", "May", {}), ("Bergen", "February", {}), ("Bergen", "May", {"replaces": "a2"})],
)
def test_a_plan_can_be_put_off_or_changed(agent, tell, lisbon, city, month, more):
    tell("We're moving to Oslo in March.", OSLO)
    changed = fact("User", "lives in", city, when=f"in {month}", **more)
    tell(f"Now we're moving to {city} in {month}.", changed)
    assert values(agent.facts.all(as_of="2031-04-01")) == ["Lisbon" if month == "May" else city]
    assert values(agent.facts.all(as_of="2031-06-01")) == [city]


@pytest.mark.parametrize("more", [{}, {"messages": ["m3"], "event": True, "date": "2030-12-23"}])
def test_an_event_has_its_own_date_and_is_no_lasting_state(agent, model, tell, lisbon, more):
    trip = fact("User", "travelled to", "Seville", when="just before Christmas", **more)
    (event,) = tell("We went to Seville just before Christmas.", trip).added

    assert (event.kind, event.derived_from) == ("event", ("m3",))
    assert "2030-12-20" <= str(event.held_from.date()) <= "2030-12-24"
    assert values(agent.facts.all()) == ["Lisbon"]
    assert values(agent.facts.timeline("me")) == ["Lisbon", "Seville"]
    shown = shown_by_search(agent, model, "Seville")
    assert "event] User travelled to Seville between 2030-12-20 and 2030-12-24" in shown
    assert "since" not in shown


def test_the_same_event_is_noted_once_and_another_day_makes_another(agent, tell, lisbon):
    for when in ("yesterday", "yesterday", "two days ago"):
        tell(f"I ran 5 km {when}.", fact("User", "ran", "5 km", when=when))
    assert sorted(hit.text for hit in agent.archival.search("ran", kinds=["event"])) == [
        "User ran 5 km on 2030-12-28",
        "User ran 5 km on 2030-12-29",
    ]


def happening(relation, value, *messages, **more):
    return fact("User", relation, value, messages=messages, event=True, **more)


def test_an_event_that_the_model_left_undated_takes_no_other_date(tell, clock):
    said_at = clock.now()
    text = "I ordered a cake for the party on February 9."
    (order,) = tell(text, happening("ordered", "a cake", "m1")).added
    assert (order.text, order.held_from) == ("User ordered a cake", said_at)


def test_another_cited_message_may_give_the_date(agent, model):
    said = ["I passed my driving test, and pick up the car on January 9.", "That was December 28."]
    agent.recall.add([{"role": "user", "content": text} for text in said])
    dated = {"when": "December 28", "date": "2029-12-28"}
    model.answer(facts=[happening("passed", "the driving test", "m1", "m2", **dated)])
    (test,) = agent.consolidate().added
    assert test.text == "User passed the driving test on 2029-12-28"
    assert test.derived_from == ("m1", "m2")


def test_a_plan_gives_way_to_its_outcome(agent, tell, clock):
    tell(
        "My exam result comes tomorrow.", happening("awaits", "exam result", "m1", when="tomorrow")
    )
    clock.advance(days=5)
    done = tell("I passed the exam!", happening("passed", "the exam", "m3", replaces="a1"))
    assert [each.ref for each in done.superseded] == ["a1"]
    assert sorted(hit.text + hit.validity for hit in agent.archival.search("exam")) == [
        "No longer pending: User awaits exam result on 2030-01-02",
        "User passed the exam",
    ]


@pytest.mark.parametrize(
    ("relation", "remark"),
    [("painted", ""), ("will paint", " (was planned)"), ("agreed to paint", " (was planned)")],
)
def test_what_is_told_as_done_is_no_plan_whatever_its_date(agent, tell, clock, relation, remark):
    dated = {"when": "on January 2", "date": "2030-01-02"}
    tell(f"I {relation} the shed on January 2.", happening(relation, "the shed", "m1", **dated))
    clock.advance(days=5)
    assert agent.archival.search("shed")[0].validity == remark


def test_only_a_start_that_was_said_is_shown_as_one(agent, tell, clock):
    for _ in range(2):
        tell("I speak Dutch.", fact("User", "speaks", "Dutch"))
    tell("I have lived in Oslo since 2019.", fact("User", "lives in", "Oslo", when="since 2019"))
    shown = [agent.archival.search(word)[0].validity for word in ("Dutch", "Oslo")]
    assert shown == [" (as of 2030-01-01)", " (since 2019-01-01)"]


def test_an_appointment_can_be_moved(agent, tell, lisbon):
    def visit(when, **more):
        return fact("User", "sees", "the dentist", event=True, when=when, **more)

    (first,) = tell("I will see the dentist on Thursday.", visit("on Thursday")).added
    tell("The dentist will be on Friday instead.", visit("on Friday", replaces=first.ref))
    assert sorted(hit.text + hit.validity for hit in agent.archival.search("dentist")) == [
        "Called off: User sees the dentist on 2031-01-02",
        "User sees the dentist on 2031-01-03 (planned)",
    ]


def test_a_fact_comes_with_what_it_replaced(agent, model, tell, clock, home):
    for number in ("555-0141", "555-0199"):
        tell(f"My phone number is {number}.", fact("User", "phone", number))
        clock.advance(days=30)
    wording = "555-0199 (as of 2030-01-31; before that: 555-0141, as of 2030-01-01 [a1])"

    agent.send("What was my previous phone number?", conversation="later")
    assert wording in model.requests[-1].messages[0].text
    assert wording in shown_by_search(agent, model, "previous phone number")
    assert wording in agent.page("a2").text
    agent.forget(ref="m1")
    assert files_holding(home, "555-0141") == []


@pytest.mark.parametrize("line", ["Lives in Boston.", "Lives in Boston with a cat."])
def test_restoring_a_fact_undoes_its_successor_and_core_memory_follows(agent, model, tell, line):
    agent.core.set("human", line)
    (boston,) = tell("I live in Boston.", fact("User", "lives in", "Boston")).added
    model.answer(edits=[{"line": 1, "text": line.replace("Boston", "Denver")}])
    tell("I moved to Denver.", fact("User", "lives in", "Denver"))
    assert "Denver" in human(agent)

    agent.facts.restore(boston.ref)
    assert (values(agent.facts.all()), human(agent)) == (["Boston"], line)
    assert agent.consolidate().tidied == []
    tell("Now I really moved to Denver.", fact("User", "lives in", "Denver"))
    assert values(agent.facts.all()) == ["Denver"]


def test_a_model_rewrites_what_a_restore_cannot(rt, agent, model, clock):
    boston = agent.facts.add("me", "lives in", "Boston", since="2029-01-01")
    agent.facts.add("me", "lives in", "Denver")
    agent.consolidate()
    agent.core.set("human", "Has a flat in Denver.")
    clock.advance(hours=1)
    agent.facts.restore(boston.ref)
    model.answer(edits=[{"line": 1, "text": "Has a flat in Boston."}])
    rt.run_pending()
    assert human(agent) == "Has a flat in Boston."


def test_in_the_memory_layer_a_plan_says_its_date_and_replaces_nothing(rt):
    memory = Memory(rt, model=(model := NoteTaker()))
    model.answer(facts=[fact("User", "lives in", "Lisbon")])
    memory.add("I live in Lisbon.", user_id="sam")
    model.answer(facts=[OSLO])
    (plan,) = memory.add("We're moving to Oslo in March.", user_id="sam")["results"]
    assert (plan["event"], plan["memory"]) == ("ADD", "User lives in Oslo from 2030-03-01")

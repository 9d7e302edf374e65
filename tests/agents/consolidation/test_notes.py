"""What the model is shown, and how its notes are read."""

import json
import random
import re
from datetime import UTC, datetime, timedelta

import pytest

from pagefault.runtime.providers.local.model import profile_and_template
from tests.support.consolidating import NoteTaker, fact

TEA = json.dumps(fact("User", "likes", "tea"))


def texts(items):
    return [item.text for item in items]


def holding(agent):
    return [each.text for each in agent.facts.all() if not each.ended]


@pytest.mark.parametrize("cites", [False, True])
def test_the_model_sees_related_facts_and_can_end_them(agent, model, tell, cites):
    tokyo = fact("User", "is considering a trip to", "Tokyo")
    gym = fact("User", "goes to the gym in", "Berlin")
    text = "I live in Berlin and go to the gym in Berlin. I'm considering a trip to Tokyo."
    tell(text, tokyo, gym, fact("User", "lives in", "Berlin"))

    def ended(old, message, ref):
        return old | {"ended": True} | ({"messages": [message], "replaces": ref} if cites else {})

    tell("The Tokyo trip is off.", ended(tokyo, "m3", "a1"))
    assert "a1 User / is considering a trip to / Tokyo" in model.asked()[-1]
    done = tell("We moved to Lisbon.", ended(gym, "m5", "a2"), fact("User", "lives in", "Lisbon"))
    assert holding(agent) == ["User lives in Lisbon"]
    assert {each.derived_from for each in done.added} == {("m5",)}


def test_among_many_facts_those_that_a_move_may_end_are_shown(agent, model, tell):
    agent.facts.add("me", "goes to the gym in", "Berlin")
    agent.facts.add("me", "lives in", "Berlin")
    agent.facts.add("me", "is considering a trip to", "Tokyo", importance=1)
    for number in range(60):
        agent.facts.add("me", "likes", f"flavour number {number}")
    tell("We moved to Lisbon, and Tokyo is off.")
    asked = model.asked()[-1]
    assert "gym in / Berlin" in asked and "trip to / Tokyo" in asked
    assert asked.count("flavour") < 60


def test_a_value_that_changes_replaces_the_one_before_however_it_was_noted(agent, tell):
    tell("My book budget is $35.", fact("User", "has a book budget of", "$35"))
    more = {"messages": ["m3"], "replaces": "a1", "single": True}
    done = tell("Make that $50.", fact("User", "has a book budget of", "$50", **more))
    assert texts(done.superseded) == ["User has a book budget of $35"]
    tell("Books are down to $20.", fact("User", "spends on books", "$20", replaces="a2"))
    assert holding(agent) == ["User spends on books $20"]


def test_a_change_may_build_on_what_the_same_answer_noted_long_before(agent, model):
    said = ["The hall is ours March 3-5.", *["Any tips?"] * 12, "We keep the hall until March 8."]
    agent.recall.add([{"role": "user", "content": text} for text in said])
    noted = [("March 3-5", "m1"), ("March 3-8", "m14"), ("March 3-9", "m14")]
    model.answer(
        facts=[fact("User", "has the hall", v, messages=[m], single=True) for v, m in noted]
    )
    assert agent.consolidate().dropped == ["User has the hall March 3-9"]
    assert holding(agent) == ["User has the hall March 3-8"]


def test_names_and_quotation_marks_are_kept_as_written(agent, model, tell):
    shelf = fact("User", "has on their Kindle", '"Emma", unread', single=True)
    (noted,) = tell('I have "Emma" on my Kindle, unread.', shelf).added
    assert noted.text == 'User has on their Kindle "Emma", unread'
    tell("Now my Kindle only has Dune.", fact("User", "has on their kindle", "Dune"))
    assert 'User / has on their Kindle / "Emma", unread' in model.asked()[-1]
    assert [each.value for each in agent.facts.all()] == ["Dune"]


def test_a_full_episode_is_not_extended_and_is_reflected_on_whole(agent, model):
    full = "User went through the seating plan, table by table. " * 8 + "Then came the menu."
    for number in range(12):
        agent.facts.add("Sam", "ran", f"race {number}", importance=5)
    for episode in (full, "User chose a band."):
        agent.send("Let's go on.")
        model.answer(facts=[], episode=episode)
        told = agent.consolidate().episodes
    assert "seating" not in model.asked()[1] and told[0].derived_from == ("m3", "m4")

    for number in range(12):
        agent.facts.add("Sam", "swam", f"lake {number}", importance=5)
    agent.send("One more thing.")
    model.answer(facts=[], episode="User chose a band and a cake.")
    agent.update(context_tokens=16_000)
    agent.recall.add([{"role": "user", "content": "Hello.", "created_at": "2029-01-01"}])
    model.answer(facts=[], episode="A greeting.")
    agent.consolidate()
    assert full in model.asked("conclusions")[-1]


def test_a_note_lists_exactly_the_messages_that_state_it(agent, model):
    said = ["I'm building a budget app.", "Nice day.", "It shipped today!", "Yes, it has shipped."]
    agent.recall.add([{"role": "user", "content": text} for text in said])
    cited = {"messages": ["m2", 3, "m4", "m99"], "event": True, "when": "today"}
    invented = fact("User", "owns", "a yacht", messages=["m1"])
    model.answer(facts=[fact("User", "reports", "budget app shipped", **cited), invented])
    done = agent.consolidate()
    assert [(each.text, each.derived_from) for each in done.added] == [
        ("User reports budget app shipped on 2030-01-01", ("m3", "m4"))
    ]
    assert done.dropped == ["User owns a yacht"]


@pytest.mark.parametrize(
    ("text", "said", "invented"),
    [
        ("Я живу в Москве", "Москва", "Мурманск"),
        ("Я живу в Нижнем Новгороде", "Нижний Новгород", "Нижний Тагил"),
        ("Mieszkam w Warszawie", "Warszawa", "Wrocław"),
        ("Asun Helsingissä", "Helsinki", "Helsingborg"),
        ("Bydlím v Praze", "Praha", "Brno"),
        ("Ich wohne in Berlin", "Berlin", "Bern"),
        ("İzmir'de yaşıyorum", "İzmir", "İzmit"),
        ("我住在北京", "北京", "南京"),
        ("저는 서울에 살아요", "서울", "부산"),
        ("I live in Rome, at number 7", "Rome", "block7"),
        ("I live in Australia", "Australia", "Austria"),
    ],
)
def test_a_fact_is_kept_in_any_language_and_an_invented_one_is_not(tell, text, said, invented):
    done = tell(text, *(fact("User", "lives in", city) for city in (said, invented)))
    assert [each.value for each in done.added] == [said]
    assert done.dropped == [f"User lives in {invented}"]


def test_a_deadline_may_be_written_as_the_date_that_its_message_means(tell):
    proposed = ["2030-03-29", "January 2, 2030", "2030-03-30", "1999"]
    done = tell(
        "The report is due March 29, and the draft tomorrow.",
        *(fact("User", "has a deadline of", day, messages=["m1"]) for day in proposed),
    )
    assert [each.value for each in done.added] == proposed[:2]


def test_one_bad_item_costs_only_itself(tell):
    done = tell(
        "I am 52, I like tea, and I speak Dutch.",
        fact("User", "age", 52),
        "User likes nothing",
        {"subject": "User"},
        None,
        fact("User", "owns", {"a": 1}),
        fact("User", "likes", "tea", importance="low", ended="false", when=None),
        {"subject": "User", "predicate": "speaks", "object": "Dutch"},
    )
    assert [(f.value, f.importance) for f in done.added] == [("52", 3), ("tea", 2), ("Dutch", 3)]


@pytest.mark.parametrize(
    "answer",
    [
        'Here are {my} notes:\n```json\n{"facts": [TEA]}\n```\nTell me if {that} helps [1].',
        '<think>Maybe {"facts": []}?</think>{"facts": [TEA], "episode": null}',
        '{"facts": [TEA,], "episodes": [],}',
        '{"reasoning": "They like tea.", "facts": TEA}',
        '{"result": {"facts": [TEA]}}',
        "[TEA]",
        '{"Facts": [{"Subject": "User", "Relation": "likes", "Value": "tea"}]}',
        json.dumps({"facts": json.dumps([fact("User", "likes", "tea")])}),
        "{'facts': [{'subject': 'User', 'relation': 'likes', 'value': 'tea', 'ended': False}]}",
        '{"facts": [TEA, {"subject": "User", "relation": "likes", "value": "green',
        '{"facts": [TEA], "episode": "User spoke of',
    ],
)
def test_json_is_read_as_models_write_it(agent, model, answer):
    agent.send("I like tea, and green fields.")
    model.queued["facts"].append(answer.replace("TEA", TEA))
    assert texts(agent.consolidate().added) == ["User likes tea"]


def test_an_answer_cut_anywhere_never_stores_part_of_a_value(rt):
    cities = ["Rome", "Rome West", "Rome West End"]
    whole = json.dumps({"facts": [fact("User", "likes", city) for city in cities[::2]]})
    for cut in random.Random(1).sample(range(whole.index("}") + 1, len(whole)), 8):
        agent = rt.create_agent(f"cut at {cut}", model=(model := NoteTaker()))
        agent.send("I like Rome West End.")
        model.queued["facts"].append(whole[:cut])
        assert [each.value for each in agent.consolidate().added] in (cities[:1], cities[::2])


def test_what_an_answer_had_not_reached_when_it_was_cut_off_is_read_again(agent, model):
    agent.recall.add([{"role": "user", "content": f"I like {x}."} for x in ("jam", "tea", "gin")])
    jam = json.dumps(fact("User", "likes", "jam"))
    model.queued["facts"].append(f'{{"facts": [{jam}, {TEA}, {{"subj')
    model.answer(facts=[fact("User", "likes", "gin")])
    assert [each.value for each in agent.consolidate().added] == ["jam", "tea", "gin"]
    assert "m1 " not in model.asked()[1] and "m2 " in model.asked()[1]


def test_a_long_message_is_read_whole_and_a_long_reply_is_not(agent, model):
    filler = "And so on. " * 700
    long = f"{filler} I like tea. {filler}"
    agent.recall.add([{"role": role, "content": long} for role in ("user", "assistant", "user")])
    for _ in range(20):
        model.answer(facts=[fact("User", "likes", "tea")])
    estimate, done = agent.estimate_consolidation(), agent.consolidate()
    assert done.confirmed[0].derived_from == ("m1", "m3")
    assert sum(text.count("I like tea") for text in model.asked()) == 2
    assert estimate.calls == len(model.asked())


def a_year_of_chat():
    start = datetime(2029, 1, 1, tzinfo=UTC)
    news = {3: "I live in Leeds.", 9: "I'm allergic to peanuts.", 120: "I live in York now."}
    for sitting in range(160):
        at = (start + timedelta(days=2 * sitting)).isoformat()
        yield {"role": "user", "content": news.get(sitting, "Any tips?"), "created_at": at}
        yield {"role": "assistant", "content": "Go for a walk.", "created_at": at}


def notes_on(request):
    text = request.messages[0].text
    stated = re.findall(r"(m\d+) User: I(?:'m)? (live in|allergic to) (\w+)", text)
    facts = [fact("User", r.replace("live", "lives"), v, messages=[m]) for m, r, v in stated]
    episodes = [{"first": m, "text": "A chat."} for m in re.findall(r"Date: .*\n(m\d+)", text)]
    return json.dumps({"facts": facts, "episodes": episodes})


def test_an_imported_year_takes_few_calls_and_is_estimated_first(rt, model, tmp_path):
    agent = rt.create_agent("ada", model=model, timezone="UTC")
    (file := tmp_path / "history.jsonl").write_text("\n".join(map(json.dumps, a_year_of_chat())))
    rt.import_file(file, agent="ada")
    model.queued["facts"].extend([notes_on] * 10)

    estimate = agent.estimate_consolidation()
    assert (estimate.messages, model.requests) == (320, [])
    done = agent.consolidate()
    assert estimate.calls == len(model.asked()) <= 4 and len(model.requests) <= 6
    assert holding(agent) == ["User is allergic to peanuts", "User lives in York"]
    assert (len(done.episodes), done.episodes[1].derived_from) == (160, ("m3", "m4"))
    assert agent.core.get("human").value == "User is allergic to peanuts"
    assert agent.estimate_consolidation().calls == 0
    agent.send("What am I allergic to?", conversation="new")
    assert " · fact] User is allergic to peanuts" in model.requests[-1].messages[0].text


def test_the_small_local_model_gets_one_sitting_and_short_instructions(agent, model):
    model.profile = profile_and_template("granite-3.3-2b-instruct")[0]
    agent.update(model=model)
    agent.recall.add(list(a_year_of_chat())[:6])
    agent.consolidate()
    assert [text.count("Date:") for text in model.asked()] == [1, 1, 1]
    assert len(model.requests[0].system) < 1_500

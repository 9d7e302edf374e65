import json

import pytest

from pagefault.testing import call
from tests.support.consolidating import fact
from tests.support.media import grainy
from tests.support.mock_provider import MODELS, Reply


def texts(items):
    return [item.text for item in items]


def said(content, created_at, role="user", **more):
    return {"role": role, "content": content, "created_at": created_at, **more}


def test_self_feeding_junk(agent, model, tell, clock):
    tell("I prefer tea.", fact("User", "prefers", "tea"))
    model.add(*["You prefer tea, as I recall."] * 50)
    for turn in range(50):
        agent.send("Which drink do I prefer?", conversation=f"chat {turn % 5}")
    assert sum("<recalled>" in request.messages[0].text for request in model.requests) >= 30
    agent.working.compact()
    for _ in range(5):
        model.answer(facts=[fact("User", "drinks", "tea"), fact("Clock", "shows", "2030-01-01")])
    agent.consolidate()

    assert [(f.text, f.confirmations) for f in agent.facts.all()] == [("User prefers tea", 0)]
    read = "\n".join(text.partition("<messages>")[2] for text in model.asked())
    assert "Which drink" in read
    for boilerplate in ("<recalled>", "User prefers tea", "Earlier conversation", "[m"):
        assert boilerplate not in read


def test_changed_fact_stays_current(agent, tell, clock):
    tell("My rent is 900.", fact("User", "rent", "900"))
    clock.set("2030-06-03")
    done = tell("My rent is 950.", fact("I", "pays rent of", "950"))

    assert texts(done.superseded) == ["User pays rent of 900"]
    assert texts(agent.archival.search("rent")) == ["User pays rent of 950"]
    assert texts(agent.archival.search("rent", as_of="2030-03-01")) == ["User pays rent of 900"]


def test_the_model_searches_for_now_or_for_a_date(agent, model, clock):
    agent.facts.add("I", "rent", "900", since="2029-01-01")
    agent.facts.add("I", "rent", "950", since="2029-06-01")
    for more, right, wrong in [({}, "of 950", "of 900"), ({"as_of": "2029-03-01"}, "900", "950")]:
        model.add(call("archival_memory_search", query="rent", **more))
        agent.send("Look it up.")
        assert right in model.requests[-1].messages[-1].text
        assert wrong not in model.requests[-1].messages[-1].text


def test_true_facts_retired(agent, tell):
    tell("Ada uses Postgres.", fact("Ada", "uses", "Postgres", single=True))
    contradiction = fact("Ada", "uses", "Postgres", ended=True)
    tell("Ben uses SQLite.", fact("Ben", "uses", "SQLite", single=True), contradiction)
    tell("I like jazz.", fact("User", "likes", "jazz", single=True))
    tell("I like opera.", fact("User", "likes", "opera", single=True))
    assert [f.value for f in agent.facts.all()] == ["Postgres", "SQLite", "jazz", "opera"]


def test_wrong_anchor(agent, model, clock):
    (message,) = agent.recall.add([said("I ran a race yesterday.", "2023-05-08T10:00")])
    model.answer(facts=[fact("User", "ran", "a race", when="yesterday")], episode="A race.")
    done = agent.consolidate()

    (race,) = done.added
    assert str(race.held_from.date()) == "2023-05-07"
    assert (race.created_at, race.stored_at) == (message.created_at, clock.now())
    assert (race.origin, race.derived_from) == ("import", (message.ref,))
    assert texts(done.episodes) == ["2023-05-08: A race."]
    assert "Monday 2023-05-08" in model.asked()[0]
    assert {hit.created_at for hit in agent.archival.search("race")} == {message.created_at}
    assert race.text == "User ran a race on 2023-05-07"


@pytest.mark.parametrize(
    ("text", "when", "day"),
    [
        ("I have been in Oslo since March.", "since March", "2023-03-01"),
        ("I moved to Oslo in October.", "October", "2022-10-01"),
        ("I took a plane to Oslo in October.", "October", "2022-10-01"),
        ("Ich bin im Juli nach Oslo gezogen.", "im Juli", "2022-07-01"),
        ("I'm moving to Oslo in February.", "in February", "2024-02-01"),
        ("I came to Oslo in 2019.", "in 2019", "2019-01-01"),
        ("I came to Oslo two days ago.", "2023-05-06", "2023-05-06"),
        ("I came to Oslo yesterday.", "Monday 2023-05-08", "2023-05-07"),
        ("I live in Oslo, and was born in 1990.", None, "2023-05-08"),
        ("I live in Oslo.", "yesterday", "2023-05-08"),
        ("I live in Oslo.", "1999-01-01", "2023-05-08"),
    ],
)
def test_a_fact_begins_when_its_message_says(agent, model, text, when, day):
    agent.recall.add([said(text, "2023-05-08T10:00")])
    model.answer(facts=[fact("User", "lives in", "Oslo", when=when)])
    assert str(agent.consolidate().added[0].held_from.date()) == day


def test_a_backdated_change_still_supersedes_what_was_said_before_it(agent, tell, clock):
    clock.set("2030-03-10")
    tell("I live in Berlin.", fact("User", "lives in", "Berlin"))
    clock.set("2030-03-20")
    tell("I moved to Oslo this month.", fact("User", "lives in", "Oslo", when="this month"))
    assert texts(agent.facts.all()) == ["User lives in Oslo"]


def test_a_fact_with_no_support_in_its_messages_is_dropped(tell):
    done = tell(
        "My rent is 1,200 and Ana lives in Lyon. She works at Acme.",
        fact("User", "works at", "Acme"),
        fact("User", "rent", "1300"),
        fact("User", "lives in", "Paris"),
        fact("Ben", "lives in", "Lyon"),
        fact("", "", ""),
        fact("User", "rent", "1200", importance=99),
    )
    assert [(f.text, f.importance) for f in done.added] == [("User pays rent of 1200", 5)]


def test_what_is_said_of_a_known_person_is_no_fact_about_the_user(tell):
    tell("I'm friends with Ben.", fact("User", "friends with", "Ben"))
    assert tell("Ben was hired by Acme.", fact("User", "works at", "Acme")).added == []
    assert tell("Just started at Acme.", fact("User", "works at", "Acme")).added


def test_a_repeat_confirms_and_names_both_messages(agent, tell):
    tell("I like tea.", fact("User", "likes", "tea"))
    done = tell("I do love tea.", fact("User", "loves", "tea"))
    assert (done.added, done.confirmed[0].derived_from) == ([], ("m1", "m3"))


def test_names_are_joined_only_where_a_message_says_so(agent, tell):
    tell("My sister is called Ana.", fact("User", "is called", "Ana"))
    tell("Robert met Ben.", fact("Robert", "is also called", "Ben"))
    tell("Robert goes by Bob.", fact("Robert", "is also called", "Bob"))
    tell("My name is Sam.", fact("User", "name", "Sam"))
    aliases = {entity.name: entity.aliases for entity in agent.facts.entities()}
    assert aliases == {"Robert": ("Bob",), "Ben": (), "User": ("Sam",)}


def test_a_named_speaker_is_the_subject_of_what_they_say_of_themselves(agent, model):
    agent.recall.add(
        [
            said("I live in Oslo.", "2023-05-08", name="Ana"),
            said("I live in Rome.", "2023-05-08", name="Ben"),
        ]
    )
    model.answer(facts=[fact("User", "lives in", "Oslo"), fact("Ben", "lives in", "Rome")])
    assert texts(agent.consolidate().added) == ["Ana lives in Oslo", "Ben lives in Rome"]


def test_what_a_tool_says_keeps_its_origin_and_overrules_nobody(agent, model, tell):
    def fetch() -> str:
        """Read a page."""
        return "Ana lives in Mordor."

    tell("Ana lives in Lyon.", fact("Ana", "lives in", "Lyon"))
    agent.update(tools=[fetch])
    model.add(call("fetch"))
    done = tell("Read the page.", fact("Ana", "lives in", "Mordor"), episode="A page was read.")

    assert [(x.origin, x.source) for x in done.added + done.episodes] == [("tool", "fetch")] * 2
    assert texts(agent.facts.all()) == ["Ana lives in Lyon", "Ana lives in Mordor"]


def test_each_sitting_becomes_one_episode_that_lists_its_messages(agent, model, clock):
    for episode, minutes in [("Plans.", 5), ("Plans and a budget.", 300), ("A recipe.", 0)]:
        agent.send("Let's go on.")
        model.answer(facts=[], episode=episode)
        agent.consolidate()
        clock.advance(minutes=minutes)

    assert "Plans." in model.asked()[1]
    assert [(item.text, item.derived_from) for item in agent.archival.items()] == [
        ("2030-01-01: Plans and a budget.", ("m1", "m2", "m3", "m4")),
        ("2030-01-01: A recipe.", ("m5", "m6")),
    ]


def test_reflection_waits_for_enough_importance_and_must_cite_evidence(agent, model):
    runs = [agent.facts.add("Sam", "ran", f"race {n}", importance=5).ref for n in range(11)]
    agent.consolidate()
    assert model.asked("conclusions") == []

    agent.facts.add("Sam", "ran", "a marathon", importance=5)
    cited = {"text": "Sam is a keen runner.", "evidence": [*runs[:2], "a999"]}
    model.answer(conclusions=[cited, {"text": "Sam is a spy.", "evidence": ["a998", "a999"]}])
    (drawn,) = agent.consolidate().reflections
    assert (drawn.text, drawn.derived_from) == (cited["text"], tuple(runs[:2]))
    agent.consolidate()
    assert len(model.asked("conclusions")) == 1


def test_an_agent_learns_only_what_it_may(agent, tell):
    agent.update(learn=["facts"], never_learn=["salary"])
    facts = fact("User", "has a salary of", "50000"), fact("User", "likes", "tea")
    tell("My salary is 50000, and I like tea.", *facts, episode="Small talk.")
    assert texts(agent.archival.items()) == ["User likes tea"]


def test_facts_can_be_drawn_from_chosen_messages_alone(rt, agent, model):
    _, chosen = agent.recall.add(
        [said("I like tea.", "2023-05-08"), said("I like jazz.", "2023-05-08")]
    )
    model.answer(facts=[fact("User", "likes", "tea"), fact("User", "likes", "jazz")])
    learned = rt.components.consolidator.extract(agent.row(), [chosen.ref])
    assert texts(learned.added) == ["User likes jazz"]


def test_the_model_records_outcomes_with_its_own_tool(agent, model):
    for _ in range(2):
        model.add(
            call("archival_memory_insert", content="Timed out.", strategy="FTP", worked=False)
        )
        agent.send("Upload the report.")
    (lesson,) = agent.lessons.all()
    assert "FTP. It failed 2 of 2 times" in lesson.text
    assert lesson.text in model.requests[-1].messages[-1].text


@pytest.mark.parametrize("name", MODELS)
def test_a_cheaper_model_is_asked_for_json_within_its_own_window(rt, mock, model, name):
    mock.window = 2_000
    cheaper = {"summary_model": name, "summary_base_url": mock.url, "summary_context_tokens": 2_000}
    agent = rt.create_agent("ada", model=model, **cheaper)
    long = ["I like tea. " + "And so on. " * 3_000, *["More of the same. " * 20] * 12]
    agent.recall.add([{"role": "user", "content": text} for text in long])
    notes = json.dumps({"facts": [fact("User", "likes", "tea")], "episode": ""})
    mock.respond = lambda request: f"```json\n{notes}\n```"

    assert agent.consolidate().messages == 13
    assert texts(agent.facts.all()) == ["User likes tea"]
    assert mock.consolidations and not mock.requests
    assert not mock.rejections and not model.requests


def test_an_answer_that_is_cut_off_is_asked_for_in_halves(ada, mock):
    ada.recall.add([{"role": "user", "content": f"Item {number}."} for number in range(4)])
    mock.script_consolidation(Reply('{"facts": [', ending="max_tokens"))
    assert ada.consolidate().messages == 4
    assert [request.last.text.count("Item") for request in mock.consolidations] == [4, 2, 2]


def test_the_model_is_told_that_a_message_had_a_picture(agent, model):
    agent.update(describe_pictures=False)
    agent.send("This is my dog.", images=[grainy()])
    model.answer(facts=[fact("User", "owns", "a dog"), fact("User", "likes", "pictures")])
    assert texts(agent.consolidate().added) == ["User owns a dog"]
    assert "User (with a picture): This is my dog." in model.asked()[0]

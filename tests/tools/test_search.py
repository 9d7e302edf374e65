"""What the model is shown when it searches."""

import re

import pytest

from pagefault import ToolReturned
from pagefault.runtime.model import Profile
from pagefault.testing import ScriptedModel, call
from tests.support.chatting import of_type, prose
from tests.support.searching import apart, from_user, new_agent


@pytest.fixture
def agent(rt):
    return new_agent(rt, auto_recall=False)


def results(agent, *calls, **kwargs):
    agent.update(model=ScriptedModel(*calls, "Done."))
    return [result.text for result in of_type(ToolReturned, agent.stream("Go", **kwargs))]


def search(query, **options):
    return call("conversation_search", query=query, **options)


def trips(count):
    return [
        from_user(f"Back from my trip number {n}. {prose(30)}", at=f"{1900 + n}-05-01")
        for n in range(count)
    ]


def numbers(text):
    return [int(n) for n in re.findall(r"trip number (\d+)", text)]


def test_results_are_grouped_by_date_in_time_order_and_say_that_they_are_all(agent):
    agent.recall.add(
        [
            from_user("A swim in the lake", at="2029-03-02T20:00"),
            from_user("A cold swim", "Jo", at="2029-03-01T08:00"),
            from_user("Enjoy your swim", role="assistant", at="2029-03-01T08:05"),
        ]
    )

    assert results(agent, search("swim")) == [
        "Thu 2029-03-01 08:00\n[m2 · Jo] A cold swim\n[m3 · assistant] Enjoy your swim\n"
        "Fri 2029-03-02 20:00\n[m1 · user] A swim in the lake\nThat is all."
    ]


@pytest.mark.parametrize(
    ("options", "found"),
    [
        ({"role": "assistant"}, ["m2"]),
        ({"start_date": "2029-01-03", "end_date": "3 January 2029"}, ["m3"]),
        ({"role": "user", "mode": "exact", "end_date": "2029-01-02"}, ["m1"]),
    ],
)
def test_filters_narrow_a_search(agent, options, found):
    messages = apart("A swim today", "Enjoy the swim", "Another swim")
    messages[1]["role"] = "assistant"
    agent.recall.add(messages)

    assert re.findall(r"\[(m\d+)", results(agent, search("swim", **options))[0]) == found


def test_a_page_grows_with_the_window(rt):
    shown = []
    for window in (8_000, 32_000, 64_000):
        agent = new_agent(rt, f"of {window}", context_tokens=window, auto_recall=False)
        agent.recall.add(trips(80))
        shown.append(len(numbers(results(agent, search("trip"))[0])))

    assert 5 < shown[0] < shown[1] < shown[2] / 1.7


@pytest.mark.parametrize("mode", ["best", "timeline", "exact"])
def test_pages_neither_skip_nor_repeat_and_the_last_says_so(agent, mode):
    agent.recall.add(trips(45))

    pages = results(agent, *(search("trip", mode=mode, page=n) for n in (1, 2, 3)))

    assert sorted(numbers("".join(pages))) == list(range(45))
    assert pages[0].endswith("on page 2.") and "That is all" in pages[2]
    alone = results(agent, search("trip", mode=mode, page=2, role="user"), conversation="other")
    assert numbers(alone[0]) and not {*numbers(alone[0])} & {*numbers(pages[0])}


def test_a_timeline_lists_a_topic_from_its_start_with_a_count(agent):
    agent.recall.add([*trips(30)[::-1], from_user("I like soup")])

    [page] = results(agent, search("trip", mode="timeline"))

    assert page.startswith("30 on this topic.")
    assert numbers(page) == list(range(len(numbers(page))))
    assert page.endswith(f"{30 - len(numbers(page))} more on page 2.")


def test_a_timeline_has_all_that_the_user_said_of_it_and_few_of_the_replies(agent):
    told = [f"Robert mentors me in week {n}" for n in range(20)] + ["Robert lent me a book"]
    replies = [from_user(f"A mentor like Robert helps {n}", role="assistant") for n in range(30)]
    agent.recall.add([*apart(*told), *replies, *apart(*(f"I like soup {n}" for n in range(25)))])

    [page] = results(agent, search("Robert mentor advice", mode="timeline"))

    assert all(text in page for text in told) and "soup" not in page
    assert page.count("assistant]") < 15


@pytest.mark.parametrize(
    ("phrase", "count"),
    [("RED door", 2), ("door red", 0), ("$50", 1), ("Straße", 1), ("example.org", 1), ("東京", 1)],
)
def test_an_exact_search_counts_the_messages_that_hold_the_text(agent, phrase, count):
    agent.recall.add(
        apart(
            "The red door cost $50",
            "Two red\ndoors cost $500, and 50 screws",
            "A door that is red, in the Hauptallee, or the straße",
            "See www.example.org/red about 東京駅",
        )
    )

    [page] = results(agent, search(phrase, mode="exact"))

    assert page.startswith(f"{count} with this text." if count else "Nothing found")


def test_looking_up_an_order_number_shows_no_other(agent):
    agent.recall.add(apart("Order A-1734 is late", "Order A-1735 is paid", "Plan A won"))

    assert re.findall(r"\[(m\d+)", results(agent, search("a-1734"))[0]) == ["m1"]


def test_what_is_in_view_is_named_and_not_repeated(agent):
    agent.recall.add(apart("A swim in the lake"))
    agent.send("A swim in the sea")

    first, again = results(agent, search("swim"), search("lake swim"))

    assert "lake" in first and "sea" not in first and "in view above: m2" in first
    assert "lake" not in again


def test_another_passage_of_a_message_in_view_is_still_shown(agent):
    agent.recall.add([from_user(f"The gate code is 4471. {prose(900)} The wifi key is otter.")])

    gate, wifi = results(agent, search("gate code"), search("wifi key"))

    assert "4471" in gate and "otter" not in gate
    assert "otter" in wifi


def test_repeats_are_shown_once_with_their_days(agent):
    agent.recall.add(apart("A swim", "a swim!", "Just a swim", "No swim"))

    [page] = results(agent, search("swim"))

    assert "[m3 · user · said at least 2× before, on 2029-01-01, 2029-01-02] Just a swim" in page
    assert page.count("[m") == 2


def test_archival_memory_is_searched_by_kind_by_exact_text_and_by_entity(agent):
    agent.archival.insert("Sam's rent in Oslo is due monthly")
    agent.facts.add("Sam", "lives in", "Berlin", since="2024-01-05")
    agent.facts.add("Sam", "lives in", "Oslo", since="2024-06-01")

    def found(query, **options):
        asked = call("archival_memory_search", query=query, **options)
        return results(agent, asked, conversation=str(options))[0]

    assert re.findall(r"^\[(a\d)", found("Oslo", kind="note"), re.M) == ["a1"]
    assert found("in oslo", mode="exact").startswith("2 with this text.")
    timeline = found("Sam", mode="timeline")
    assert re.findall(r"\] Sam lives in (\w+)", timeline) == ["Berlin", "Oslo"]


def test_a_small_model_is_offered_less_and_shown_less(rt):
    model = ScriptedModel(search("trip"), "Done.")
    model.profile = Profile(hidden_arguments=("mode",), recall_tokens=300, most_hits=5)
    agent = rt.create_agent("small", model=model)
    agent.recall.add(trips(30))

    agent.send("Which trips did I make?")

    recalled, found = (model.requests[n].messages[-1].text for n in (0, 1))
    assert 0 < len(numbers(recalled)) < 5 == len(numbers(found))
    assert not any("mode" in tool.parameters["properties"] for tool in model.requests[0].tools)


def test_a_change_comes_along_from_the_other_kind_of_memory(agent, clock):
    agent.recall.add([from_user("My book budget is $35", at="2029-01-01")])
    agent.archival.insert("The book budget was raised to $50")
    agent.archival.insert("The rent is $900")
    clock.advance(days=1)
    agent.recall.add([from_user("The rent went up to $980")])

    rent, budget = results(
        agent, call("archival_memory_search", query="rent"), search("book budget")
    )

    assert "later than a2] The rent went up to $980" in rent
    assert "later than m1] The book budget was raised to $50" in budget

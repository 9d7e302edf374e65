"""What automatic recall puts in front of the model, with the default embedder and with none."""

import json
import re
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagefault import Runtime
from pagefault.memory_tiers.search import passages
from pagefault.testing import FakeClock, ScriptedModel
from tests.support.consolidating import fact
from tests.support.searching import apart, from_user

DEFAULT = "local/Xenova/all-MiniLM-L6-v2"
CHORES = ("mop the kitchen", "renew my passport", "water the ferns", "oil the bike", "bake rye")
ADVICE = "Keep a steady routine, write things down, and look over your progress every week. "
_NAMES = count()


@pytest.fixture(scope="module", params=[DEFAULT, "none"])
def store(request, tmp_path_factory):
    with Runtime(tmp_path_factory.mktemp("home"), embedder=request.param, clock=FakeClock()) as rt:
        rt.has_vectors = request.param != "none"
        yield rt


def remembering(store, messages, model=None, **settings):
    model = model or ScriptedModel(default="OK.")
    agent = store.create_agent(f"agent {next(_NAMES)}", model=model, timezone="UTC", **settings)
    agent.recall.add(
        [*(from_user(f"I should {chore}", at="2028-06-01") for chore in CHORES), *messages]
    )
    store.reindex()
    return agent, model


def recalled(store, messages, text, **settings):
    agent, model = remembering(store, messages, **settings)
    agent.send(text)
    return (
        model.requests[-1].messages[-1].text.partition("</recalled>")[0].partition("<recalled>")[2]
    )


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_the_passage_that_matched_is_shown_from_the_middle_of_a_long_message(store, role):
    text = f"{ADVICE * 40}The spare key is under the blue flowerpot. {ADVICE * 40}"

    shown = recalled(store, [from_user(text, role=role)], "Where is the spare key?")

    assert "under the blue flowerpot" in shown
    assert len(shown) < len(text) / 4


def test_a_passage_deep_in_a_message_is_found_by_its_meaning(store):
    if store.has_vectors:
        text = f"{ADVICE * 40}\n\nOur puppy Biscuit chews every shoe he finds, and barks all night."
        agent, _ = remembering(store, [from_user(text)])
        assert "Biscuit" in agent.recall.search("What is my dog called?")[0].passage


@pytest.mark.parametrize(
    ("question", "old", "new"),
    [
        ("What is my book budget?", "My book budget is $35", "I raised the book budget to $50"),
        ("When is the essay due?", "The essay is due on May 3", "The essay got extended to May 20"),
        ("How many hens do I keep?", "I keep 4 hens", "There are 7 hens in the yard"),
    ],
)
def test_a_value_comes_with_its_later_change_however_little_room_there_is(
    store, question, old, new
):
    topic = question.split(maxsplit=2)[2].rstrip("?")
    chatter = [f"Thinking about {topic}, and whether to {chore}" for chore in CHORES]

    shown = recalled(store, apart(old, *chatter, new), question, recall_tokens=150)

    assert re.search(rf"later than m\d+\] {re.escape(new)}", shown)


def test_a_change_is_found_though_it_shares_no_word_with_the_question(store):
    said_then = [
        from_user("My book budget is $35", at="2029-01-01T10:00"),
        from_user("Noted.", role="assistant", at="2029-01-01T10:01"),
        from_user("Actually, make that $50", at="2029-01-01T10:02"),
    ]

    assert "later than m6] Actually, make that $50" in recalled(
        store, said_then, "What is my book budget?"
    )


def test_an_imported_old_value_comes_with_the_newer_one_that_was_stored_first(store):
    messages = apart("My rent is 900 euros", "My rent went up to 980 euros")[::-1]

    assert "later than m7] My rent went up" in recalled(store, messages, "What is my rent?")


def test_another_amount_on_another_matter_is_not_marked_as_a_change(store):
    messages = apart("My book budget is $35", "The plumber charged $120 for the boiler")

    assert "later than" not in recalled(store, messages, "What is my book budget?")


def test_what_answers_comes_before_thirty_questions(store):
    topics = ["work", "eat", "drive", "read", "play", "cook", "study", "drink", "wear", "collect"]
    forms = ("What does Tom {}?", "Where does Tom {}?", "Why does Tom {}?")
    questions = [from_user(form.format(t), at="2029-02-01") for t in topics for form in forms]
    messages = [from_user("Priya works as a vet in Leeds", at="2029-01-01"), *questions]
    messages.append(from_user("Where does Priya work?", at="2029-03-01"))

    shown = recalled(store, messages, "Where does Priya work?")

    assert "Priya works as a vet" in shown
    assert "Where does Priya work?" not in shown and shown.count("?") <= 3


def test_a_question_that_states_a_fact_is_recalled(store):
    asked = "Which laptop can I get on my budget of $900?"

    assert asked in recalled(store, apart(asked), "What is my laptop budget?")


def test_a_question_gets_plenty_a_remark_little_and_small_talk_nothing(store):
    hikes = apart(
        *(f"I hiked trail {n} in the hills, and saw {n + 2} deer there" for n in range(25))
    )

    question, remark, thanks = (
        recalled(store, hikes, text).count("[m")
        for text in ("Which trails did I hike?", "I hiked a trail in the hills", "Thanks, bye!")
    )

    assert question >= 20 and 0 < remark <= 5 and thanks == 0


def test_a_standing_rule_comes_with_a_request_that_it_governs(store):
    rule = "Always give amounts in grams when I ask for a recipe."
    recipes = [f"Here is a recipe for bread number {n}. {ADVICE * 6}" for n in range(20)]
    messages = [
        from_user(rule, at="2029-01-01"),
        *(from_user(r, role="assistant") for r in recipes),
    ]

    assert rule in recalled(store, messages, "Can you give me a recipe for bread?")


def test_a_message_is_found_by_the_fact_that_was_read_from_it(store):
    told = "For me, nothing beats Brightwell"

    learn = json.dumps({"facts": [fact("User", "favourite bakery", "Brightwell")], "episode": ""})
    others = apart(*(f"My favourite pastime is to {chore} {n}" for chore in CHORES for n in (1, 2)))
    agent, _ = remembering(
        store, [from_user(told, at="2028-12-01"), *others], ScriptedModel(consolidation=learn)
    )
    assert told not in [hit.text for hit in agent.recall.search("favourite bakery", limit=4)]

    assert agent.consolidate().added

    assert told in [hit.text for hit in agent.recall.search("favourite bakery", limit=4)]


@given(st.text("ab .\n,。", max_size=1500), st.sampled_from(["user", None]), st.integers(0, 900))
def test_passages_join_to_the_text_and_an_excerpt_holds_its_passage(text, role, chars):
    cut = passages.cut(text, "message", role)

    assert "".join(cut) == text and all(len(passage) <= 480 for passage in cut)
    start, end = passages.around(text, cut[-1], chars)
    assert cut[-1] in text[start:end] and end - start <= max(chars, len(cut[-1]))


def test_a_bare_number_changes_a_value_and_is_corrected_in_its_turn(store):
    messages = [
        from_user("my rent is 1200 a month", at="2029-01-01T10:00"),
        from_user("make that 1250", at="2029-01-01T10:01"),
        *(from_user(f"I did {chore}", at="2029-02-01") for chore in CHORES),
        from_user("the rent went up to 1350 ugh", at="2029-03-01T10:00"),
        from_user("no wait 1400", at="2029-03-01T10:01"),
    ]

    assert re.search(r"later than m\d+\] no wait 1400", recalled(store, messages, "whats my rent"))
    assert "later than m6] make that 1250" in recalled(store, messages[:2], "whats my rent")


def test_the_next_message_on_another_day_and_matter_is_no_change(store):
    messages = apart("The essay is due on April 26", "I switched the gym class to Tuesday evening")

    assert "later than" not in recalled(store, messages, "When is the essay due?")


def test_a_friend_who_has_the_assistants_role_can_change_a_value(store):
    told = apart("My rent is 900 euros", "My rent went up to 980 euros")
    messages = [message | {"role": "assistant", "name": "Kim"} for message in told]

    assert "later than m6] My rent went up" in recalled(store, messages, "What is Kim's rent?")


@pytest.mark.parametrize(
    ("answer", "question"),
    [
        ("priya is allergic to cashews", "what is priya allergic to"),
        ("priya is allergic to cashews", "so whats priya allergic to again"),
        ("priya is allergic to cashews", "remind me what priya is allergic to"),
        ("priya wohnt in kassel", "wo wohnt priya"),
        ("прия живет в казани", "где живет прия?"),
    ],
)
def test_earlier_askings_are_left_out_however_they_are_typed(store, answer, question):
    shown = recalled(store, apart(answer, question, question), question)

    assert answer in shown and question not in shown


def test_a_question_that_states_something_outlasts_the_bare_ones(store):
    bare = [f"is priya allergic to {food}" for food in ("eggs", "milk", "soy", "fish", "wheat")]
    stating = "can i bake for priya given she is allergic to sesame"

    shown = recalled(store, apart(stating, *bare), "what is priya allergic to")

    assert stating in shown and sum(question in shown for question in bare) <= 3


@pytest.mark.parametrize(
    "remark", ["when i was in rome i lost my wallet", "did my taxes, lost my wallet"]
)
def test_a_remark_that_starts_like_a_question_is_recalled(store, remark):
    assert remark in recalled(store, apart(remark), f"{remark}?")


@pytest.mark.parametrize("text", ["whats up", "hows it going", "wie gehts", "спасибо большое"])
def test_casual_and_foreign_small_talk_recalls_nothing(store, text):
    messages = apart("whats up with the boiler", "wie gehts der katze", "у нас большое окно")

    assert not recalled(store, messages, text)


def test_a_remark_made_often_still_recalls_the_part_of_a_document_that_matches(store, tmp_path):
    agent, model = remembering(store, apart(*["refund policy"] * 6))
    (tmp_path / "shop.txt").write_text(f"{ADVICE * 9}Our refund policy allows 45 days. {ADVICE}")
    agent.archival.ingest(tmp_path / "shop.txt")

    agent.send("refund policy")

    assert "45 days" in model.requests[-1].messages[-1].text

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.searching import apart, best, from_user, texts

FOUND_BY = {
    "北京": "我下周去北京出差",
    "猫": "我家的猫叫小白",
    "東京": "来週は東京へ行きます",
    "ラーメン": "昨日ラーメンを食べた",
    "กรุงเทพ": "ฉันจะไปกรุงเทพพรุ่งนี้",
    "서울": "내일 서울에서 만나요",
    "부산에": "부산은 바다가 좋아요",
    "مدرسة": "ذهبت للمدرسة اليوم",
    "ירושלים": "אני גר בירושלים",
    "Helsinki": "Asun Helsingissä",
    "kitap": "Kitaplarımı unuttum",
    "दिल्ली": "मैं दिल्ली में रहता हूँ",
    "москва": "Я живу в Москве",
    "CAFE ZURICH": "Meet at the Café in Zürich",
    "strasse": "Die Straße ist gesperrt",
    "buying bicycles": "I bought a bicycle",
    "restaurant": "that resturant was grim",
    "Portgual": "We moved to Portugal",
}


def test_words_are_found_in_any_script_form_or_spelling_in_both_tiers(agent):
    agent.recall.add(apart(*FOUND_BY.values()))
    for text in FOUND_BY.values():
        agent.archival.insert(text)
    for tier in (agent.recall, agent.archival):
        assert {query: best(tier, query) for query in FOUND_BY} == FOUND_BY


@pytest.mark.parametrize(
    ("wanted", "similar"),
    [
        ("3f2b8c1e-77aa-4d10-9c55-0e1d2a3b4c5d", "3f2b8c1e-77aa-4d10-9c55-0e1d2a3b4c5e"),
        ("ORD-2024-17", "ORD-17-2024"),
        ("INV-2024-03-05", "INV-2024-05-03"),
        ("sam@example.org", "example@sam.org"),
        ("8841907", "8841970"),
    ],
)
def test_an_exact_identifier_ranks_first(agent, wanted, similar):
    rival = f"I asked yesterday in Paris about the late refund for {similar}"
    agent.recall.add(apart(rival, f"{wanted}?", rival))
    assert best(agent.recall, f"What about the late refund for {wanted.lower()}?") == f"{wanted}?"


@pytest.mark.parametrize(
    ("text", "wanted", "similar"),
    [
        ("https://shop.example/orders/3f2b-77aa?tab=1", "3f2b-77aa", "77aa-3f2b"),
        ("INV-2024-17.pdf", "INV-2024-17", "INV-17-2024"),
        ("Order#A-1734", "A-1734", "B-1734"),
        ("mailto:sam@example.org", "sam@example.org", "example@sam.org"),
        ("A\N{NON-BREAKING HYPHEN}1734", "A-1734", "B-1734"),
    ],
)
def test_an_identifier_ranks_first_however_it_was_written_down(agent, text, wanted, similar):
    rival = f"I asked yesterday in Paris about the late refund for {similar}"
    agent.recall.add(apart(rival, text, rival))
    assert best(agent.recall, f"What about the late refund for {wanted}?") == text


def test_a_looked_up_word_ranks_above_its_more_telling_neighbours(agent):
    chatter = from_user("Yesterday I flew to Rome with Anna and we saw the Pantheon")
    agent.recall.add([chatter, from_user("Biscuit?"), chatter])
    assert best(agent.recall, "biscuit") == "Biscuit?"


def test_without_vectors_an_unknown_word_finds_nothing(agent):
    agent.recall.add(apart("My dog is called Biscuit"))
    assert agent.recall.search("submarine") == []


def test_a_query_of_stop_words_is_still_searched(agent):
    agent.recall.add(apart("We saw The Who live", "A quiet day"))
    assert texts(agent.recall.search("the who")) == ["We saw The Who live"]


SYNTAX = ['"', "*", "AND", "NEAR(", "a:b", "\0", "\ud800", "31 February 2024", "999 years ago", "_"]


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text() | st.sampled_from(SYNTAX), max_size=5).map(" ".join))
def test_any_text_can_be_stored_and_asked_for(agent, text):
    [stored] = agent.recall.add([from_user(f"marker {text}", "Sam")])
    agent.recall.search(text)
    assert stored.id in [hit.id for hit in agent.recall.search(stored.text, limit=100)]


def test_common_words_that_are_rare_together_find_an_old_message(agent):
    newer = [from_user(f"{word} again") for word in ("garden", "budget") for _ in range(600)]
    agent.recall.add([*apart("The garden budget is 900"), *newer])
    assert best(agent.recall, "What is the garden budget?") == "The garden budget is 900"

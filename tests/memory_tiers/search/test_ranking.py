import pytest

from tests.support.searching import apart, best, from_user, new_agent, texts


def test_an_answer_is_found_by_the_words_of_its_question(agent):
    burst = [from_user(text, "Sam") for text in ("hm", "let me think", "Lisbon, easily")]
    agent.recall.add(
        [*apart("Lisbon is far"), from_user("Which city did you like best?", "Jo"), *burst]
    )
    found = texts(agent.recall.search("Which city did Sam like best?"))
    assert "Lisbon, easily" in found
    assert "Lisbon is far" not in found


def test_context_reaches_further_over_short_messages_than_over_long_ones(agent):
    def exchange(between, answer, day):
        asked = from_user("Which city did you like best?", "Jo", day)
        return [
            asked,
            *(from_user(text, "Jo", day) for text in between),
            from_user(answer, "Sam", day),
        ]

    essay = " ".join(f"topic{n}" for n in range(150))
    burst = ["hm", "no rush", "take a minute"]
    agent.recall.add(
        exchange(burst, "lisbon", "2029-01-01") + exchange([essay], "oslo", "2029-02-01")
    )
    found = texts(agent.recall.search("Which city did Sam like best?"))
    assert found.index("lisbon") < found.index("oslo")


@pytest.mark.parametrize("name", ["Roberta", "roberta", "Roberta's", "Rob", "Robreta", "Birdie"])
def test_a_speaker_is_known_by_name_short_form_typo_and_nickname(agent, name):
    agent.recall.add(
        [
            from_user("Hi Birdie!", "Tom", "2029-01-01"),
            from_user("I play chess", "Roberta Diaz", "2029-02-01"),
            from_user("I play golf", "Tom", "2029-03-01"),
        ]
    )
    assert best(agent.recall, f"What does {name} play?") == "I play chess"
    assert best(agent.recall, "What does Tom play?") == "I play golf"


def test_a_nickname_is_looked_up_though_its_keywords_have_outlived_a_message(rt, agent):
    agent.recall.add([from_user("Hi Birdie!", "Tom"), *apart("I play chess")])
    with rt.components.db.write() as session:
        session.connection().exec_driver_sql("DELETE FROM item WHERE text = 'Hi Birdie!'")

    assert best(agent.recall, "What does Birdie play?") == "I play chess"


DAYS = ["2028-03-10", "2029-03-10", "2029-07-04", "2029-11-20", "2029-12-18", "2029-12-31"]


@pytest.mark.parametrize(
    ("phrase", "day"),
    [
        ("yesterday", "2029-12-31"),
        ("last March", "2029-03-10"),
        ("in March 2028", "2028-03-10"),
        ("in 2028", "2028-03-10"),
        ("in July", "2029-07-04"),
        ("on July 4th", "2029-07-04"),
        ("on 4 July, 2029", "2029-07-04"),
        ("on 2029-07-04", "2029-07-04"),
        ("on 04.07.2029", "2029-07-04"),
        ("on 7/4/2029", "2029-07-04"),
        ("two weeks ago", "2029-12-18"),
        ("2 months ago", "2029-11-20"),
        ("between 1 June 2029 and 1 August 2029", "2029-07-04"),
    ],
)
def test_a_date_in_the_query_picks_the_day(agent, phrase, day):
    agent.recall.add([from_user("We had soup", at=f"{other}T12:00") for other in DAYS])
    [hit] = agent.recall.search(f"What did we eat {phrase}?", limit=1)
    assert hit.created_at.date().isoformat() == day


@pytest.mark.parametrize(("zone", "dish"), [("UTC", "soup"), ("Pacific/Auckland", "rice")])
def test_yesterday_is_read_in_the_agents_time_zone(rt, zone, dish):
    agent = new_agent(rt, timezone=zone)
    agent.recall.add(
        [from_user("soup", at="2029-12-31T05:00Z"), from_user("rice", at="2030-01-01T05:00Z")]
    )
    assert best(agent.recall, "What did I eat yesterday?") == dish


@pytest.mark.parametrize("query", ["tea", ""])
@pytest.mark.parametrize(
    "filters",
    [
        {"after": "2029-05-01", "before": "2029-05-02"},
        {"role": "assistant"},
        {"speaker": "émile"},
        {"conversation": "work"},
        {"tags": ["drinks"]},
        {"metadata": {"cups": 2}},
    ],
)
def test_a_filter_keeps_only_what_passes(agent, query, filters):
    details = {"role": "assistant", "tags": ["drinks"], "metadata": {"cups": 2}}
    agent.recall.add(
        [from_user("green tea", "Émile", "2029-05-01", **details)], conversation="work"
    )
    agent.recall.add([from_user("tea", "Sam", "2029-05-02", metadata={"cups": 3})] * 100)
    assert texts(agent.recall.search(query, **filters)) == ["green tea"]


def test_role_and_speaker_filters_take_any_text(agent):
    agent.recall.add([from_user("tea", "Sam")])
    assert best(agent.recall, "tea", role="User") == "tea"
    assert agent.recall.search("tea", role="\ud800", speaker="\ud800") == []


def test_an_order_number_of_four_digits_comes_first_in_a_question(agent):
    others = ["What happened to my late order? I sent it to Acme yesterday"] * 3
    agent.recall.add(apart("4821 is paid", *others, *(f"line {n}" for n in range(20))))
    assert best(agent.recall, "What happened to my late Acme order 4821?") == "4821 is paid"


def test_an_empty_query_lists_the_newest_first(agent):
    agent.recall.add(apart("first", "second", "third")[::-1])
    assert texts(agent.recall.search(" ", limit=2, offset=1)) == ["second", "first"]


def test_pages_neither_repeat_nor_skip(agent):
    agent.recall.add(
        [from_user(f"tea {'very ' * (n % 7)}number {n} of {n % 11}") for n in range(150)]
    )
    pages = [agent.recall.search("tea", limit=25, offset=start) for start in range(0, 175, 25)]
    assert len({hit.id for page in pages for hit in page}) == sum(map(len, pages)) == 150


def test_an_agent_never_finds_another_agents_messages(rt, agent):
    new_agent(rt, "bob").recall.add([from_user("my secret")])
    agent.recall.add([from_user("my garden")])
    assert agent.recall.search("secret") == []

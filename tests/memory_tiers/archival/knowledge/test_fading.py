from uuid import uuid4

from pagefault import Recalled, Runtime


def recalled(agent, text):
    events = agent.stream(text, conversation=str(uuid4()))
    hits = [hit for event in events if isinstance(event, Recalled) for hit in event.hits]
    return [hit.text for hit in hits if hit.kind != "message"]


def test_what_has_faded_leaves_automatic_recall_but_stays_findable(agent, clock):
    agent.facts.add("Sam", "likes", "rhubarb pie", importance=1)
    agent.facts.add("Sam", "is allergic to", "rhubarb", importance=5)
    agent.archival.insert("The rhubarb is by the shed.", importance=1)
    clock.advance(days=3_000)
    assert recalled(agent, "rhubarb") == ["Sam is allergic to rhubarb"]
    assert len(agent.archival.search("rhubarb")) == 3


def test_use_keeps_an_item_from_fading(agent, clock):
    agent.facts.add("Sam", "likes", "rhubarb", importance=1)
    agent.facts.add("Sam", "likes", "quinces", importance=1)
    clock.advance(days=25)
    assert recalled(agent, "rhubarb")
    clock.advance(days=25)
    assert recalled(agent, "rhubarb") == ["Sam likes rhubarb"]
    assert recalled(agent, "quinces") == []


def test_what_has_expired_is_found_only_as_of_an_earlier_date(agent, clock):
    note = agent.archival.insert("The door code is 4711.", expires_at="2030-12-10")
    assert recalled(agent, "door code") == [note.text]
    clock.set("2030-12-10")
    assert recalled(agent, "door code") == agent.archival.search("door code") == []
    assert agent.archival.search("door code", as_of="2030-12-05")[0].ref == note.ref


def test_among_equal_matches_importance_recency_and_use_decide(agent):
    def first(query):
        return agent.archival.search(query)[0].text

    agent.facts.add("Ana", "plays", "chess", importance=5)
    agent.facts.add("Ben", "plays", "chess", importance=1)
    assert first("chess") == "Ana plays chess"
    agent.facts.add("Cem", "keeps", "bees", since="2030-11-30")
    agent.facts.add("Dan", "keeps", "bees", since="2029-01-01")
    assert first("bees") == "Cem keeps bees"
    agent.facts.add("Eva", "grows", "figs"), agent.facts.add("Fay", "grows", "figs")
    assert recalled(agent, "Eva") == ["Eva grows figs"]
    assert first("figs") == "Eva grows figs"


def test_automatic_recall_answers_for_now_unless_the_message_names_a_time(agent, model):
    agent.facts.add("I", "rent", "900", since="2030-01-05")
    agent.facts.add("I", "rent", "950", since="2030-06-01")
    assert recalled(agent, "What is my rent?") == ["User pays rent of 950"]
    assert recalled(agent, "What was my rent in March?")[0] == "User pays rent of 900"
    assert "900 (from 2030-01-05 until 2030-06-01)" in model.requests[-1].messages[-1].text


def test_pages_of_a_search_neither_overlap_nor_miss(agent):
    for number in range(70):
        agent.archival.insert(f"Plum number {number}", importance=1 + number % 5)
    pages = [agent.archival.search("plum", limit=20, offset=at) for at in range(0, 80, 20)]
    assert len({hit.ref for page in pages for hit in page}) == 70


def test_a_message_is_embedded_once_to_recall_both_facts_and_messages(home, model):
    class Embedder:
        def __init__(self):
            self.name, self.seen = "counting", []

        def embed(self, texts):
            self.seen += texts
            return [[1.0, len(text)] for text in texts]

    with Runtime(home, embedder=(embedder := Embedder())) as runtime:
        agent = runtime.create_agent("ada", model=model)
        agent.facts.add("Sam", "likes", "rhubarb")
        assert recalled(agent, "rhubarb") == ["Sam likes rhubarb"]
    assert embedder.seen.count("rhubarb") == 1

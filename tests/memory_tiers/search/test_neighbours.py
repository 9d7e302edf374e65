"""The exact scan in memory, whose cache must never be seen in an answer."""

from mmap import PAGESIZE

import pytest

from pagefault import Runtime
from pagefault.memory_tiers.search import neighbours, vectors
from tests.support.searching import Hashing, best, from_user, new_agent, texts

DOG = "a dog barks"


def fill(rt, name="ada", rows=60):
    agent = new_agent(rt, name)
    agent.recall.add([*(from_user(f"line {n}") for n in range(rows)), from_user(DOG)])
    return agent


@pytest.fixture
def rows_read(monkeypatch):
    counts, read = [], vectors.read

    def counted(*arguments):
        for block in read(*arguments):
            counts.append(len(block.ids))
            yield block

    monkeypatch.setattr(vectors, "read", counted)
    return counts


def test_only_what_another_runtime_has_added_is_read(home, rows_read):
    with Runtime(home, embedder=Hashing()) as rt, Runtime(home, embedder=Hashing()) as other:
        recall = fill(rt).recall
        assert best(recall, "hound") == best(recall, "hound") == DOG
        other.agent("ada").recall.add([from_user("dog")])
        assert set(texts(recall.search("hound", limit=2))) == {"dog", DOG}
    assert rows_read == [61, 1]


def test_what_another_runtime_has_erased_is_found_by_what_is_left_of_it(home):
    with Runtime(home, embedder=Hashing()) as rt, Runtime(home, embedder=Hashing()) as other:
        agent = new_agent(rt, "ada")
        secret = " ".join(["secret"] * 20)
        agent.recall.add([from_user(f"dog dog dog {secret}")])
        agent.recall.add(from_user(f"the dog is line number {n}") for n in range(300))
        assert "secret" not in best(agent.recall, "hound")
        other.agent("ada").forget(text=secret)
        assert best(agent.recall, "hound") == "dog dog dog [erased]"


def test_a_filter_reaches_past_any_number_of_nearer_items(home):
    with Runtime(home, embedder=Hashing()) as rt:
        recall = new_agent(rt, "ada").recall
        recall.add([from_user("an old dog sleeps by the door", tags=["rare"])])
        recall.add(from_user("dog") for _ in range(1200))
        assert texts(recall.search("hound", tags=["rare"])) == ["an old dog sleeps by the door"]


def test_what_does_not_fit_in_the_cache_is_read_again(home, monkeypatch, rows_read):
    monkeypatch.setattr(vectors, "SCAN_ROWS", 20)
    with Runtime(home, embedder=Hashing()) as rt:
        dimensions = len(Hashing().embed(["dog"])[0])
        monkeypatch.setattr(neighbours, "CACHE_BYTES", PAGESIZE + 50 * (dimensions + 28))
        ada, bob = fill(rt), fill(rt, "bob")
        for agent, rows in ((ada, 61), (ada, 21), (bob, 61), (ada, 61)):
            rows_read.clear()
            assert best(agent.recall, "hound") == DOG
            assert sum(rows_read) == rows

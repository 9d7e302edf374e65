"""How many SQL statements a turn takes, with BEGIN and COMMIT. On a server, each is a trip."""

import pytest

from pagefault import Runtime
from pagefault.runtime.work.maintenance import INDEXING
from pagefault.testing import ScriptedModel
from tests.support.searching import Hashing, from_user
from tests.support.statements import postgresql_statements, sqlite_statements

WORDS = "kite garden sister letter coffee budget winter doctor museum ticket recipe bicycle"
BY_THE_CLOCK = ("pg_notify", "synchronous_commit", "SELECT turn.cancelled")
"""Sending events to other machines and looking for a cancellation, as often as time allows."""


@pytest.fixture(params=[pytest.param("sqlite", marks=pytest.mark.sqlite), "postgresql"])
def kind(request):
    return request.param


@pytest.fixture
def statements(kind, monkeypatch):
    return (sqlite_statements if kind == "sqlite" else postgresql_statements)(monkeypatch)


@pytest.fixture
def rt(kind, statements, request, home):
    url = request.getfixturevalue("postgres_url") if kind == "postgresql" else None
    # Long leases, so that no renewal falls inside a count.
    with Runtime(home, embedder=Hashing(), database_url=url, lease_seconds=3_000) as rt:
        yield rt


@pytest.fixture
def ada(rt):
    return rt.create_agent("ada", model=ScriptedModel(default="OK."))


def counted(statements, agent, text):
    statements.clear()
    agent.send(text)
    return count_of(statements)


def count_of(statements):
    return sum(not any(mark in sql for mark in BY_THE_CLOCK) for sql, _ in statements)


def test_a_turn_with_nothing_to_recall(kind, statements, ada):
    ada.send("I have a kite.")

    assert counted(statements, ada, "I have a garden.") <= {"sqlite": 53, "postgresql": 57}[kind]


def test_a_turn_that_recalls_by_many_words_among_many_speakers(kind, statements, ada):
    ada.recall.add(
        from_user(f"I like my {word}.", f"Sam {n}") for n, word in enumerate(WORDS.split())
    )
    ada.send("I have a kite.")

    count = counted(statements, ada, f"I like my {WORDS}.")

    assert count <= {"sqlite": 76, "postgresql": 80}[kind]
    assert "<recalled>" in ada.context().messages[-2].text


def test_a_worker_that_finds_and_indexes_some_turns(kind, statements, rt, ada):
    queue = rt.components.queue
    ada.send("I have a kite.")
    rt.reindex()
    for word in WORDS.split()[:3]:
        ada.send(f"I like my {word}.")
    assert rt.components.index.indexer.status().waiting == 6

    statements.clear()
    [(name, scope)] = queue.pending([INDEXING])
    queue.kinds[name].handle(queue.claim(name, scope, if_pending=True))

    assert count_of(statements) <= {"sqlite": 14, "postgresql": 15}[kind]
    assert rt.components.index.indexer.status().waiting == 0

"""What is particular to search on PostgreSQL, and that it agrees with search on SQLite."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pagefault import Runtime
from pagefault.memory_tiers.search.chroma import copies
from tests.support.databases import ask
from tests.support.documents import write
from tests.support.searching import Hashing, best, from_user, new_agent, texts
from tests.support.statements import postgresql_statements


@pytest.fixture
def rt(home, clock, postgres_url):
    with Runtime(home, embedder=Hashing(), clock=clock, database_url=postgres_url) as runtime:
        yield runtime


@pytest.fixture
def both(rt, tmp_path, clock):
    with Runtime(tmp_path / "embedded", embedder=Hashing(), clock=clock) as embedded:
        yield embedded, rt


TEXT = st.text("ab1 '\\:*&|!()<->\"%_.é犬🐕", min_size=1, max_size=12).filter(str.strip)


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(TEXT, min_size=1, max_size=5))
def test_any_text_is_found_alike_on_both_databases(both, lines):
    found = []
    for rt in both:
        recall = new_agent(rt, f"agent {len(rt.agents())}").recall
        recall.add([from_user(line, tags=[line], metadata={"a.b": line}) for line in lines])
        narrowed = ({}, {"tags": [lines[0]]}, {"metadata": {"a.b": lines[-1]}})
        found.append([texts(recall.search(lines[0], **filters)) for filters in narrowed])
    assert found[0] == found[1]
    assert lines[0] in found[1][1]


def test_metadata_and_speakers_must_match_exactly_on_both_databases(both):
    values = [1, 1.5, "1", None, [1], [1, 2], {"a": 1}, {"a": 1, "b": 2}, "", False]
    for rt in both:
        recall = new_agent(rt).recall
        recall.add([from_user(f"note {value!r}", metadata={"k": value}) for value in values])
        recall.add(
            [from_user("note", name="Émile", metadata={"other": 1}), from_user("note", name="Emil")]
        )
        for value in values:
            assert texts(recall.search("note", metadata={"k": value})) == [f"note {value!r}"]
        assert [hit.speaker for hit in recall.search("note", speaker="émile")] == ["Émile"]


def test_a_text_with_more_terms_than_a_tsvector_holds_is_found_by_each(home, postgres_url):
    words = [f"w{n}x" for n in range(90_000)]
    with Runtime(home, embedder="none", database_url=postgres_url) as rt:
        recall = new_agent(rt).recall
        [long, _] = recall.add([from_user(" ".join(words)), from_user("?!", at="2001-01-01")])
        for word in (words[0], words[50_000], words[-1]):
            assert [hit.id for hit in recall.search(word)] == [long.id]
        assert rt.components.index.is_whole()


def test_a_search_reads_no_row_of_the_agents_that_hold_the_same_words(
    rt, postgres_url, monkeypatch
):
    lines = [from_user(f"tea and cake {n}", "Sam", "2020-01-01", tags=["t"]) for n in range(200)]
    for n in range(30):
        new_agent(rt, f"other {n}").recall.add(lines)
    (recall := new_agent(rt).recall).add(lines[:20])
    rt.reindex()
    ask(postgres_url, "ANALYZE")
    with monkeypatch.context() as patch:
        asked = postgresql_statements(patch)
        assert len(recall.search("Did Sam have tea on 1 January 2020?", tags=["t"])) == 10

    def most_rows(node):
        read = node["Actual Rows"] + node.get("Rows Removed by Filter", 0)
        return max([read * node["Actual Loops"], *map(most_rows, node.get("Plans", ()))])

    searches = [each for each in asked if "search_" in each[0] or "FROM item" in each[0]]
    assert any("search_keyword" in statement for statement, _ in searches)
    with rt.components.db.read() as session:
        for statement, values in searches:
            explain = f"EXPLAIN (ANALYZE, FORMAT JSON) {statement}"
            [plan] = session.connection().exec_driver_sql(explain, values).scalar()
            assert most_rows(plan["Plan"]) < 200, statement


def test_the_keyword_index_holds_no_word(rt, postgres_url):
    new_agent(rt).recall.add([from_user("xylophone")])
    [(lexemes,)] = ask(postgres_url, "SELECT terms::text FROM search_keyword")
    assert lexemes
    assert "xylo" not in lexemes


def test_machines_without_a_chroma_server_keep_no_folders(
    home, rt, tmp_path, postgres_url, monkeypatch
):
    monkeypatch.setattr(copies, "FIRST_ROWS", 2)
    new_agent(rt).recall.add([from_user("a kite"), from_user("a dog", at="2020-01-01")])
    with Runtime(tmp_path / "other", embedder=Hashing(), database_url=postgres_url) as other:
        for machine in (rt, other):
            machine.reindex()
            assert best(machine.agent("ada").recall, "hound") == "a dog"
    assert not list(tmp_path.glob("*/chroma"))


def test_links_are_those_of_sqlite(both, tmp_path):
    write(tmp_path / "docs/1.md", "Nessie repaired the tap on a site visit. See [this](3.md).")
    write(tmp_path / "docs/2.md", "# Ines Okafor\nCall 555-0142.")
    write(tmp_path / "docs/3.md", "# Site visit\nNinety pounds.")
    found = []
    for agent in map(new_agent, both):
        agent.archival.ingest(tmp_path / "docs")
        agent.facts.add("Ines Okafor", "is also called", "Nessie")
        hits = agent.archival.search("Who repaired the tap?", kinds=["chunk"])
        edges = agent.facts.graph(documents=True)["edges"]
        found.append(({h.ref for h in hits if h.via}, {(e["source"], e["target"]) for e in edges}))
    assert found[0] == found[1]
    assert found[0][0] == {"a2", "a3"}

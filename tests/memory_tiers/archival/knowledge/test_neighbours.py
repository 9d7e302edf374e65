import pytest

from pagefault import NotFoundError
from pagefault.testing import ScriptedModel
from tests.support.documents import write


@pytest.fixture
def graph(ada, tmp_path):
    write(tmp_path / "home/boiler.md", "# Boiler\nFitted by José Marín of Heatwise.")
    write(tmp_path / "home/jose.md", "# Jose Marin\nHis number is 555-0142.")
    write(tmp_path / "home/bill.md", "# Bill\nPaid to Heatwise. See [it](boiler.md).")
    ada.archival.ingest(tmp_path / "home")
    ada.facts.add("Jose Marin", "lives in", "Leeds")
    return ada.memory().graph


def documents(neighbours):
    return {each.document.name: each.by for each in neighbours.documents}


def test_entities_of_facts_and_documents_are_found_by_name(graph):
    assert graph.entities("JOS")[0] == "Jose Marin"
    assert graph.entities("heat") == ["Heatwise"]
    assert graph.entities("%") == []
    assert [*graph.entities(limit=3), *graph.entities(offset=3)] == graph.entities()


def test_an_entity_joins_its_facts_with_the_passages_that_have_any_of_its_names(ada, graph):
    ada.facts.add("Jose Marin", "is also called", "Pepe")
    around = graph.of_entity("Pepe")
    assert "Jose Marin lives in Leeds" in [fact.text for fact in around.facts]
    assert around.entities == ["Leeds"]
    assert list(documents(around)) == ["home/jose.md", "home/boiler.md"]
    assert graph.of_entity("Pepe", limit=1).has_more
    assert not around.has_more
    assert graph.of_entity("Nobody").documents == []


def test_a_document_has_the_documents_that_it_names_and_that_name_it(graph):
    around = graph.of_document("home/boiler.md")
    assert {name: set(by) for name, by in documents(around).items()} == {
        "home/jose.md": {"Jose Marin"},
        "home/bill.md": {"Heatwise", "boiler.md"},
    }
    assert {"Heatwise", "José Marín"} <= set(around.entities)


def test_another_agent_sees_none_of_it(rt, graph):
    other = rt.create_agent("bob", model=ScriptedModel()).memory().graph
    assert other.entities() == other.of_entity("Heatwise").documents == []
    with pytest.raises(NotFoundError):
        other.of_document("home/boiler.md")


def test_the_exported_graph_has_documents_on_request(ada, graph):
    assert len(ada.facts.graph()["edges"]) == 1
    ada.facts.add("Heatwise Ltd", "is also called", "Heatwise")
    whole = ada.facts.graph(documents=True)
    names = {node["id"]: node.get("document", node["id"]) for node in whole["nodes"]}
    edges = {(names[e["source"]], e["relation"], names[e["target"]]) for e in whole["edges"]}
    assert edges >= {
        ("Jose Marin", "lives in", "Leeds"),
        ("home/jose.md", "is about", "Jose Marin"),
        ("home/boiler.md", "names", "Jose Marin"),
        ("home/bill.md", "names", "Heatwise Ltd"),
        ("home/bill.md", "points to", "home/boiler.md"),
    }
    assert "Paid" not in names


def test_a_long_document_takes_one_place_on_one_page(agent):
    agent.archival.upload("long.md", b"We rang Nuala Brennan about it once more.\n\n" * 300)
    agent.archival.upload("short.md", b"Ask for Nuala Brennan.")
    agent.archival.upload("third.md", b"I paid Nuala Brennan.")
    graph = agent.memory().graph
    for read, start in (graph.of_entity, "Nuala Brennan"), (graph.of_document, "third.md"):
        pages = [read(start, limit=1, offset=n).documents for n in range(2)]
        assert [each.document.name for [each] in pages] == ["long.md", "short.md"]

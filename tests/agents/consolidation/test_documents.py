import pytest

from pagefault import PagefaultError
from tests.support.consolidating import fact
from tests.support.databases import stored_bytes
from tests.support.documents import write

BILL = "# INV-2041\nHeatwise is based in Leeds. Total 940 pounds."
IN_LEEDS = fact("Heatwise", "lives in", "Leeds")
TOTAL = fact("INV-2041", "has a total of", "940 pounds", passages=["a1"])


@pytest.fixture
def bill(agent, tmp_path):
    agent.archival.ingest(path := write(tmp_path / "bill.md", BILL))
    return path


def texts(agent):
    return [each.text for each in agent.facts.all()]


def test_documents_are_read_only_on_request_and_only_once(agent, model, bill):
    assert agent.consolidate().passages == agent.estimate_consolidation().calls == 0
    assert model.asked() == []
    estimate = agent.estimate_consolidation(documents=True)
    assert (estimate.passages, estimate.calls) == (1, 1)
    model.answer(facts=[TOTAL])
    done = agent.consolidate(documents=True)
    (drawn,) = done.added
    assert (drawn.text, done.passages) == ("INV-2041 has a total of 940 pounds", 1)
    assert (drawn.origin, drawn.derived_from) == ("import", ("a1",))
    assert (drawn.label, drawn.outside_sources) == ("fact from bill.md, INV-2041", ("bill.md",))
    assert agent.consolidate(documents=True).passages == 0


def test_what_no_passage_states_or_speaks_for_the_user_is_dropped(agent, model, bill):
    unsupported = [
        fact("INV-2041", "has a total of", "950 pounds", passages=["a1"]),
        fact("Coldwise", "lives in", "Leeds"),
        fact("I", "lives in", "Leeds"),
    ]
    model.answer(facts=unsupported)
    assert len(agent.consolidate(documents=True).dropped) == 3
    assert texts(agent) == []


def test_a_document_supersedes_nothing_and_the_user_supersedes_it(agent, model, bill, clock):
    said = agent.facts.add("Heatwise", "lives in", "York", since="2001-01-01")
    model.answer(facts=[IN_LEEDS, fact("Heatwise", "is also called", "Leeds")])
    assert agent.consolidate(documents=True).superseded == []
    assert agent.facts.get(said.ref) == said
    assert not any(entity.aliases for entity in agent.facts.entities())
    clock.advance(days=1)
    agent.facts.add("Heatwise", "lives in", "Hull")
    assert [text for text in texts(agent) if "lives" in text] == ["Heatwise lives in Hull"]


def test_a_fact_lasts_as_long_as_a_passage_states_it(agent, model, bill, tmp_path):
    model.answer(facts=[TOTAL, IN_LEEDS])
    agent.consolidate(documents=True)
    agent.archival.ingest(write(tmp_path / "card.md", "Heatwise, Leeds"))
    model.answer(facts=[IN_LEEDS])
    assert len(agent.consolidate(documents=True).confirmed) == 1

    agent.archival.ingest(write(bill, "# INV-2041\nCancelled."))
    (left,) = agent.facts.all()
    assert (left.text, left.source) == ("Heatwise lives in Leeds", "card.md")
    assert left.outside_sources == ("card.md",)
    assert agent.estimate_consolidation(documents=True).passages == 1
    agent.archival.remove_document("card.md")
    assert agent.facts.all(past=True) == agent.facts.entities() == []


@pytest.mark.parametrize("target", [{"ref": "d1"}, {"text": "940 pounds"}, {"source": "bill.md"}])
def test_erasure_reaches_the_facts(rt, agent, model, bill, target):
    model.answer(facts=[TOTAL])
    assert agent.consolidate(documents=True).added
    agent.send("What is the total of INV-2041?")
    agent.forget(**target)
    assert texts(agent) == []
    assert not any(b"940 pounds" in data for _, data in stored_bytes(rt.home))


def test_a_document_that_goes_while_the_model_reads_leaves_no_fact(agent, model, bill):
    model.answer(facts=[TOTAL], meanwhile=lambda: agent.archival.remove_document("d1"))
    assert agent.consolidate(documents=True).added == []


def test_reading_goes_on_where_a_limit_or_a_failure_stopped_it(agent, model, tmp_path):
    sections = "\n".join(f"## Part {n}\nBolt {n} is brass." for n in range(100))
    agent.archival.ingest(write(tmp_path / "parts.md", sections))
    first = agent.consolidate(documents=True, limit=1)
    assert 0 < first.passages == 100 - first.waiting < 100
    model.queued["facts"].append("No JSON here.")
    with pytest.raises(PagefaultError, match="JSON"):
        agent.consolidate(documents=True)
    rest = agent.consolidate(documents=True)
    assert (rest.passages, rest.waiting) == (first.waiting, 0)

from datetime import timedelta

import pytest
from sqlalchemy import text

from pagefault import Link
from pagefault.testing import ScriptedModel, call
from tests.support.databases import stored_bytes
from tests.support.documents import write

QUESTION = "Who repaired the leaking kitchen tap?"
REPAIR = "# Repairs\nThe leaking kitchen tap was repaired: "


@pytest.fixture
def ingest(ada, tmp_path):
    def ingest_files(files, agent=ada, **options):
        for name, content in files.items():
            write(tmp_path / "docs" / name, content)
        agent.archival.ingest(tmp_path / "docs", **options)

    return ingest_files


def linked(agent, query=QUESTION, **options):
    """By file, the names that led to it."""
    hits = agent.archival.search(query, **options)
    return {h.metadata["document"][5:]: [link.name for link in h.via] for h in hits if h.via}


@pytest.fixture
def chain(ingest):
    ingest(
        {
            "1.md": f"{REPAIR}thanks to Ines Okafor.",
            "2.md": "# Ines Okafor\nWorks for Brightwell Plumbing.",
            "3.md": "# Brightwell Plumbing\nInsured through Halcyon Mutual.",
            "4.md": "# Halcyon Mutual\nPolicies renew yearly.",
            "5.md": "# Bread\nFlour, water, salt.",
        }
    )


def test_two_hops_are_followed_and_each_hit_says_what_led_to_it(ada, chain):
    first, second, third, *rest = ada.archival.search(QUESTION)
    assert first.via == ()
    assert second.via == (Link(first.ref, "docs/1.md, Repairs", "Ines Okafor"),)
    assert third.via == (*second.via, Link(second.ref, second.source, "Brightwell Plumbing"))
    assert first.score > second.score > third.score
    assert not any(hit.via for hit in rest)
    assert linked(ada, links=False) == {}


def test_pages_join_up(ada, chain):
    pages = [hit.ref for n in range(3) for hit in ada.archival.search(QUESTION, limit=1, offset=n)]
    assert pages == [hit.ref for hit in ada.archival.search(QUESTION, limit=3)]


@pytest.mark.parametrize(
    ("said", "file", "content"),
    [
        ("by Brand.", "7.md", "# Brand (firm)\nOpen daily."),
        ("in McRae.", "7.md", "# McRae, Arkansas\nOpen daily."),
        ("by José Marín’s crew.", "7.md", "# JOSE MARIN\nOpen daily."),
        ("under the boiler warranty.", "7.md", "# Boiler warranty\nRuns ten years."),
        ("under the boiler warranty.", "03-boiler_warranty.txt", "Runs ten years."),
        ("by Acme Tools.", "7.txt", "Acme Tools\n\nOpen daily."),
        ("by Acme.", "7.md", "---\naliases: [Acme, ATL]\n---\nOpen daily."),
        ("billed as INV-2041.", "inv_2041.txt", "Total 90."),
        ("billed as INV-2041.", "7.csv", "code,total\nINV2041,90"),
        ("see [this](../docs/a%20b/7.md#top).", "a b/7.md", "Open daily."),
        ('see <a href="7.html">this</a>.', "7.md", "Open daily."),
        ("see [[2031-03-05|that day]].", "2031-03-05.md", "Open daily."),
        ("see rates.csv for more.", "rates.csv", "hour,total\n1,90"),
        ("by Ines Okafor.", "7.md", "# Party\nWe invited Ines Okafor."),
        ("by Count Otto of Hoya.", "7.md", "# Otto, Count of Hoya\nOpen daily."),
        ("as in Was Frauen wollen.", "7.md", "# Was Frauen wollen\nOpen daily."),
        (
            "as the water quote said.",
            "7.eml",
            "From: a@b.example\nSubject: Re: Water quote\n\nYes.",
        ),
        ("by Ines.", "7.md", "# People\nMany.\n## Ines\nOpen daily."),
        ("由北京水务公司负责。", "7.md", "# 北京水务\n每天营业。"),
        ("quickly.", "7.md", "# Budget\nMost went on [[Repairs]]."),
    ],
)
def test_ways_to_name_another_document(ada, ingest, said, file, content):
    ingest({file: content, "z.md": REPAIR + said, "bread.md": "# Bread\nFlour and 7 eggs."})
    assert list(linked(ada)) == [file]


def test_a_number_in_the_text_does_not_name_a_file_and_a_link_names_only_its_own(ada, ingest):
    files = {"17.md": "Open daily.", "a/index.md": "Shut.", "b/index.md": "Shut."}
    ingest(files | {"z.md": f"{REPAIR}17 screws, see [this](b/index.md)."})
    assert list(linked(ada)) == ["b/index.md"]


def test_a_name_that_is_everywhere_links_nothing(ada, ingest):
    letters = {f"{n}.md": f"Regards from Acme Holdings, number {n}." for n in range(30)}
    ingest(letters | {"z.md": f"{REPAIR}by Acme Holdings."})
    assert linked(ada) == {}


def test_units_dates_currencies_and_labels_link_nothing(ada, ingest):
    ingest({"1.md": "Disk of 64 GB, 2 Mar, for EUR 90, in Mobile."})
    ingest({"z.md": f"{REPAIR}8 GB, 9 Mar, EUR 5; Mobile: 0770."})
    assert linked(ada) == {}


def test_a_title_that_many_documents_have_leads_to_none(ada, ingest):
    letters = {f"{n}.md": f"# Acme Holdings\nWho owes {n}?" for n in range(30)}
    ingest(letters | {"z.md": f"{REPAIR}by Acme Holdings."})
    assert linked(ada) == {}


def test_a_common_phrase_that_is_also_a_title_is_not_recalled(ada, ingest):
    def recalled():
        found = ada.memory().retriever.recalled(QUESTION, [], 5, True).findings
        return any(each.hit.via and each.is_relevant for each in found)

    ingest({"7.md": "# Site visit\nA short film.", "z.md": f"{REPAIR}on a site visit."})
    assert recalled()
    ingest({"log.md": "\n".join(f"## {n}\nAnother site visit." for n in range(30))})
    assert not recalled()


def test_both_of_two_compared_things_come_before_the_links_of_either(ada, ingest):
    people = ["Ann Lee", "Bo Ek", "Cy Orr", "Di Fox"]
    files = {f"{name}.md": "Born far away." for name in people}
    files["1.md"] = f"# Long Winter Road\nThe film came out in 1950, with {', '.join(people)}."
    ingest(files | {"2.md": "# Run\nMade in 1960."})
    hits = ada.archival.search("Which film came out first, Long Winter Road or Run?", limit=2)
    assert [hit.metadata["document"] for hit in hits] == ["docs/1.md", "docs/2.md"]


def test_the_aliases_that_facts_give_are_followed(ada, ingest):
    ingest({"7.md": "# Ines Okafor\nCall 555-0142.", "z.md": f"{REPAIR}thanks to Nessie."})
    assert linked(ada) == {}
    alias = ada.facts.add("Ines Okafor", "is also called", "Nessie")
    assert linked(ada, kinds=["chunk"]) == {"7.md": ["Ines Okafor"]}
    found = ada.memory().retriever.recalled("has nessie repaired the tap", [], 5, True).findings
    assert any("555" in each.hit.text and each.is_relevant for each in found)
    ada.facts.withdraw(alias.ref)
    assert linked(ada, kinds=["chunk"]) == {}


def test_a_link_leads_to_the_one_passage_of_a_long_document_that_the_query_needs(ada, ingest):
    steps = [f"## Step {n}\nTurn screw {n}." for n in range(60)]
    steps[50] = "## Cover\nThe guarantee runs ten years."
    manual = "# Aqua 300\n" + "\n".join(steps)
    ingest({"manual.md": manual, "z.md": f"{REPAIR}it is an Aqua 300."})
    hits = ada.archival.search("What guarantee has the leaking kitchen tap that was repaired?")
    assert [hit.source for hit in hits if hit.via] == ["docs/manual.md, Aqua 300 > Cover"]


def test_a_fact_leads_to_a_document(ada, ingest):
    ingest({"7.md": "# Ines Okafor\nHer number is 555-0142.", "8.md": "# Bank\nNumber 12."})
    fact = ada.facts.add("Nessie", "is looked after by", "Ines Okafor")
    hits = ada.archival.search("Who looks after Nessie?")
    assert [hit.via for hit in hits if "555" in hit.text] == [
        (Link(fact.ref, None, "Ines Okafor"),)
    ]


def test_filters_hold_for_what_a_hop_brings(ada, ingest, clock):
    ingest({"2.md": "# Ines Okafor\nOpen daily."})
    clock.advance(days=2)
    ingest({"1.md": f"{REPAIR}thanks to Ines Okafor."})
    assert list(linked(ada)) == ["2.md"]
    assert linked(ada, after=clock.now() - timedelta(days=1)) == {}
    assert linked(ada, metadata={"document": "docs/1.md"}) == {}


def test_links_follow_replacement_and_removal(ada, chain, ingest):
    ingest({"1.md": f"{REPAIR}paid by Halcyon Mutual."})
    assert linked(ada)["4.md"] == ["Halcyon Mutual"]
    assert linked(ada).get("2.md") != ["Ines Okafor"]
    ada.archival.remove_document("docs/4.md")
    assert "4.md" not in linked(ada)


def test_an_erased_name_links_nothing_and_leaves_no_byte(rt, ada, chain):
    ada.forget("Ines Okafor")
    assert linked(ada) == {}
    stored = b"".join(data for _, data in stored_bytes(rt.home))
    assert b"brightwell" in stored
    assert b"okafor" not in stored.lower()


def test_links_cross_only_into_archives_that_the_agent_reads(rt, ada, ingest, tmp_path):
    bob = rt.create_agent("bob", model=ScriptedModel())
    bob.archival.attach("firm")
    ingest({"2.md": "# Ines Okafor\nOpen daily."}, bob, archive="firm")
    ada.archival.ingest(write(tmp_path / "1.md", f"{REPAIR}thanks to Ines Okafor."))
    alone = ada.archival.search(QUESTION)
    assert len(alone) == 1
    ada.archival.attach("firm")
    assert list(linked(ada)) == ["2.md"]
    ada.archival.detach("firm")
    assert ada.archival.search(QUESTION) == alone


def test_the_model_is_shown_linked_passages_unasked_and_when_it_searches(rt, ingest, tmp_path):
    files = {"1.md": f"{REPAIR}thanks to Ines Okafor.", "2.md": "# Ines Okafor\nCall 555-0142."}
    searching = ScriptedModel(call("archival_memory_search", query=QUESTION), "Ines.")
    for name, model in {"unasked": ScriptedModel("Ines."), "asking": searching}.items():
        agent = rt.create_agent(name, model=model, auto_recall=name == "unasked")
        ingest(files, agent)
        agent.send(QUESTION)
        shown = "\n".join(message.text for message in model.requests[-1].messages)
        assert "linked from a1 by Ines Okafor] # Ines Okafor\nCall 555-0142." in shown


def test_a_remark_recalls_no_linked_passage(ada, chain):
    found = ada.memory().retriever.recalled("The leaking kitchen tap got repaired", [], 5, False)
    assert [finding.hit.source for finding in found.findings] == ["docs/1.md, Repairs"]


def test_passages_that_were_stored_without_links_gain_them(ada, chain):
    expected = linked(ada)
    with ada.memory().db.write() as session:
        session.execute(text("DELETE FROM entity_mention"))
        session.execute(text("UPDATE scope SET unlinked = last_sequence"))
    assert linked(ada) == expected != {}


def test_an_imported_agent_has_its_links(rt, ada, chain, tmp_path):
    rt.export(tmp_path / "ada.af")
    (copy,) = rt.import_file(tmp_path / "ada.af").agents
    assert linked(copy) == linked(ada) != {}


def test_an_agent_without_documents_never_walks(ada, monkeypatch):
    monkeypatch.delattr("pagefault.memory_tiers.search.searcher.Searcher._walk")
    ada.archival.insert(f"{REPAIR}thanks to Ines Okafor.")
    assert ada.archival.search(QUESTION)
    ada.send(QUESTION)


def test_odd_text_is_linked_without_error(ada, ingest):
    odd = [
        "[[" * 400,
        "](" * 400,
        "A" * 799,
        "A. " * 260,
        "a/" * 399,
        "[x](%00/%ff.md) [[#]] \\ ' %",
    ]
    ingest({f"{n}.md": f"{REPAIR}{each}" for n, each in enumerate(odd)})
    for each in odd:
        assert ada.archival.search(f"{QUESTION} {each}")

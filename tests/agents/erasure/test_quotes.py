"""Copies in tool results and prompts are found by what their rows record, not by their wording."""

import re

import pytest
from sqlalchemy import update

from pagefault import Runtime
from pagefault.foundation.tables.memory import ItemRow
from pagefault.foundation.tables.working import WindowEntryRow
from pagefault.memory_tiers import pages
from pagefault.runtime.prompt import render
from pagefault.runtime.prompt.recall import Evidence
from pagefault.testing import call
from tests.support.traces import files_holding, next_prompt, remember, scripted

SECRET = "canary-7731"


@pytest.fixture
def reworded(monkeypatch):
    """Hits, pages and tags as they might be worded one day: with no ref that could be parsed."""

    def reword(owner, name):
        worded = getattr(owner, name)

        def without_refs(*arguments, **named):
            return re.sub(r"\b[msad]\d+\b", "an item", worded(*arguments, **named))

        monkeypatch.setattr(owner, name, without_refs)

    reword(Evidence, "text")
    reword(pages, "caption")
    reword(render, "tagged")


def show_in_every_way(ada, model, **where):
    """A note is recalled, found, opened and pinned. Erasing by source never looks for its text."""
    ref = ada.archival.insert(f"The gardener is {SECRET}", source="diary", **where).ref
    ada.send("Who is the gardener?", conversation="recalled")
    model.add(call("archival_memory_search", query="gardener"), call("page_in", ref=ref))
    ada.send("Look.")
    ada.working.pin(ref)
    ada.send("And now?")
    ada.working.compact()


def test_a_change_of_wording_hides_no_copy(rt, home, reworded):
    ada, model = scripted(rt, context_tokens=16_000)
    show_in_every_way(ada, model)
    shown = repr([request.messages for request in model.requests])
    assert "<recalled>" in shown and "<pinned>" in shown and "[a1" not in shown

    ada.forget(source="diary")

    assert files_holding(home, SECRET) == []


def test_a_page_goes_with_a_neighbour_that_it_showed(rt, home, reworded):
    ada, model = scripted(rt)
    ada.recall.add([{"role": "user", "content": text} for text in ("PIN 482913", "I like tea")])
    model.add(call("page_in", ref="m2"))
    ada.send("Open it.")
    assert "482913" in repr(model.requests[-1].messages)
    ada.forget(ref="m1")
    assert files_holding(home, "482913") == []


def test_a_hit_goes_with_the_earlier_value_that_it_gave(rt, home, clock, reworded):
    ada, model = scripted(rt, auto_recall=False)
    old = ada.facts.add("Sam", "lives in", "Quixlen", single=True)
    clock.advance(days=1)
    ada.facts.add("Sam", "lives in", "Oslo", single=True)
    model.add(call("archival_memory_search", query="Oslo"))
    ada.send("Look.")
    assert "Quixlen" in repr(model.requests[-1].messages)
    ada.forget(ref=old.ref)
    assert files_holding(home, "quixlen") == []


def test_the_list_of_documents_goes_with_one_of_them(rt, home, tmp_path):
    ada, model = scripted(rt)
    (file := tmp_path / f"{SECRET}.txt").write_text("Dear diary.")
    ada.archival.ingest(file)
    model.add(call("page_in", ref="documents"))
    ada.send("Which are there?")
    ada.forget(ref="d1")
    assert SECRET not in next_prompt(ada, model)


def test_rows_of_the_first_release_record_nothing_and_are_read_by_their_wording(rt, home):
    ada, model = scripted(rt, context_tokens=16_000)
    show_in_every_way(ada, model)
    with rt.components.db.write() as session:
        session.exec(update(ItemRow).values(quotes=None))
        session.exec(update(WindowEntryRow).values(quotes=None))
    ada.forget(source="diary")
    assert files_holding(home, SECRET) == []


@pytest.mark.sqlite
def test_an_export_carries_and_renumbers_what_a_result_quotes(rt, tmp_path, reworded):
    ada, model = scripted(rt, context_tokens=16_000)
    ada.archival.attach("wiki", read_only=False)
    show_in_every_way(ada, model, archive="wiki")
    rt.export(file := tmp_path / "ada.af", markdown=False)
    with Runtime(tmp_path / "other", embedder="none") as other:
        for name in ("bob", "eve"):  # They take the shared archive's number.
            scripted(other, name)
        other.import_file(file)
        other.agent("ada").forget(source="diary")
    assert files_holding(tmp_path / "other", SECRET) == []


def test_a_failed_edit_goes_with_the_line_that_it_listed(rt, home):
    ada, model = scripted(rt)
    model.add(remember("Has gout"))
    ada.send("My toe.")
    model.add(call("core_memory_replace", label="human", old_content="Nil", new_content="x"))
    ada.send("Change it.")
    ada.forget(ref="m1")
    assert files_holding(home, "gout") == []


def test_a_sharers_past_prompts_lose_the_shared_copy_and_keep_its_own(rt):
    team = rt.blocks.create("team", f"Door: {SECRET}", description=f"About {SECRET}")
    ada, _ = scripted(rt, blocks={"team": team})
    bob, _ = scripted(rt, "bob", blocks={"team": team, "human": f"Mine: {SECRET}"})
    turn = bob.send(f"It is {SECRET}.").turn_id
    ada.forget(SECRET)
    prompt = bob.turns.context(turn)
    assert prompt.system.count(SECRET) == 1 and f"Mine: {SECRET}" in prompt.system
    assert f"It is {SECRET}." in repr(prompt.messages)

"""An erasure reads the agent's memory before it takes the write lock, and then catches up."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from pagefault import ConflictError
from pagefault.agents.erasure import items
from pagefault.agents.erasure.eraser import Eraser
from pagefault.agents.erasure.prompts import Prompts
from pagefault.agents.erasure.survey import Survey
from pagefault.foundation.tables.memory import ItemRow
from pagefault.testing import call
from tests.support.traces import files_holding, next_prompt, note, remember, scripted

SECRET = "canary-7731"


@pytest.fixture
def meanwhile(monkeypatch):
    """Has another thread act once, as the survey ends. It could not if the store were locked."""
    actions, survey = [], Prompts.survey

    def survey_and_act(self):
        survey(self)
        if actions:
            other.submit(actions.pop()).result(timeout=30)

    monkeypatch.setattr(Prompts, "survey", survey_and_act)
    with ThreadPoolExecutor(1) as other:
        yield actions.append


def test_what_is_written_after_the_survey_is_erased_too(rt, home, meanwhile):
    ada, model = scripted(rt)
    ada.send(f"It is {SECRET}.")
    model.add(note(f"Code {SECRET}"), remember(f"Door: {SECRET}"), f"You said {SECRET}.")
    meanwhile(lambda: ada.send(f"Again, {SECRET}."))
    report = ada.forget(SECRET)
    assert {"message", "note", "block"} <= report.counts.keys()
    assert files_holding(home, "canar") == []
    assert "again, [erased]" in next_prompt(ada, model)


def test_an_answer_that_comes_after_the_survey_goes_with_its_request(rt, home, meanwhile):
    ada, model = scripted(rt)
    ada.send("Hello.")
    model.add("The zeppelin leaves at noon.")
    meanwhile(lambda: ada.send("When does it leave?"))
    ada.forget(after="2000-01-01")
    assert files_holding(home, "zeppelin", "does it leave") == []


def test_a_fact_that_changes_after_the_survey_is_read_again(rt, home, meanwhile):
    ada, _ = scripted(rt)
    memory = ada.memory()
    fact = ItemRow(kind="fact", text="Sam has a door.", origin="assistant")
    memory.log.append(memory.refs.archive, [fact])

    def confirm():
        with memory.db.write() as session:
            session.get_one(ItemRow, fact.id).outside_sources = [SECRET]

    meanwhile(confirm)
    assert ada.forget(SECRET).counts == {"fact": 1}
    assert files_holding(home, SECRET) == []


def test_rows_that_take_the_place_of_surveyed_ones_are_read(rt, home, tmp_path, meanwhile):
    ada, _ = scripted(rt, summary=f"They said {SECRET}.")
    ada.send("Hello.")
    (file := tmp_path / "plan.txt").write_text("Nothing yet.")
    ada.archival.ingest(file)
    last = ada.archival.insert("Nothing here.")

    def replace():
        ada.archival.delete(last.ref)
        ada.archival.insert(f"Now {SECRET}")
        file.write_text(f"Now {SECRET}.")
        ada.archival.ingest(file)
        ada.working.compact()

    meanwhile(replace)
    assert {"note", "chunk"} <= ada.forget(SECRET).counts.keys()
    assert files_holding(home, "canar") == []


def test_another_erasure_voids_the_survey(rt, home, meanwhile):
    ada, _ = scripted(rt)
    ada.send(f"Zeppelin {SECRET}.")
    meanwhile(lambda: ada.forget(SECRET))
    ada.forget("Zeppelin [erased]")
    assert files_holding(home, "zeppelin") == []


def test_a_match_that_comes_after_the_survey_was_not_agreed_to(rt, meanwhile):
    ada, _ = scripted(rt)
    ada.send(f"It is {SECRET}.")
    token = ada.forget(SECRET, preview=True).token
    meanwhile(lambda: ada.archival.insert(f"Also {SECRET}"))
    with pytest.raises(ConflictError):
        ada.forget(SECRET, confirm=token)


def test_little_of_a_long_history_is_read_under_the_lock(rt, monkeypatch):
    ada, _ = scripted(rt, auto_recall=False)
    for n in range(20):
        ada.send(f"It is {SECRET}." if n == 10 else f"Remark {n}")
    read = []
    for owner, name in ((items, "_erase_in_item"), (Prompts, "_cleaned")):
        step = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *all, step=step: read.append(1) or step(*all))
    assert ada.forget(SECRET).counts == {"message": 1, "prompt": 1}
    assert len(read) < 10


def test_a_survey_changes_nothing_about_what_goes(rt, tmp_path, monkeypatch):
    ada, model = scripted(rt, context_tokens=8192)
    (file := tmp_path / "plan.txt").write_text(f"The shed opens to {SECRET}. " + "Filler. " * 600)
    ada.archival.ingest(file)
    model.add(remember("Keeps bees in Oslo"), note(f"Code {SECRET}"), "Noted.")
    ada.send(f"I keep bees in Oslo, behind {SECRET}.")
    for tool in ("archival_memory_search", "conversation_search"):
        model.add(call(tool, query="shed bees code"), "Found.")
        ada.send("What about the bees and the shed?")
    model.add(call("core_memory_replace", label="human", old_content="x", new_content="y"), "No.")
    ada.send("Change it.")
    requests = [{"text": SECRET}, {"text": "Oslo"}, {"source": str(file)}, {"after": "2000-01-01"}]
    requests += [{"ref": ref} for ref in ("m1", "m7", "a1", "d1")]

    surveyed = [ada.forget(**request, preview=True) for request in requests]
    monkeypatch.setattr(Eraser, "_survey", lambda *_: Survey())
    assert surveyed == [ada.forget(**request, preview=True) for request in requests]
    assert all(report.counts["prompt"] for report in surveyed)

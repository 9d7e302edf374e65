"""Forgetting by ref and by time, and what happens to memory that is shared."""

import pytest

from pagefault import NotFoundError, PagefaultError, Runtime
from pagefault.testing import call
from tests.support import mock_provider
from tests.support.consolidating import NoteTaker, fact
from tests.support.traces import files_holding, next_prompt, note, remember, scripted

SECRET = "canary-7731"


def said(agent):
    return [message.text for message in agent.recall.messages(role="user")]


def test_a_ref_takes_the_message_and_all_that_was_written_from_it(rt, home):
    ada, model = scripted(rt, summary="Sam has gout.", blocks={"human": "Name: Sam"})
    model.add(
        [remember("Has gout"), note("Sam has gout"), call("working_memory_update", content="gout")],
        "You said: My toe is swollen again.",
        remember("Likes tea"),
        "OK.",
        call("conversation_search", query="toe"),
    )
    for text in ("My toe is swollen again.", "I like tea.", "What hurt?"):
        ada.send(text)
    ada.working.pin("m1")
    ada.working.compact()

    ada.forget(ref="m1")

    assert files_holding(home, "gout", "swollen") == []
    assert said(ada) == ["I like tea.", "What hurt?"]
    assert ada.core.get("human").value == "Name: Sam\nLikes tea"
    assert ada.working.pins() == []
    assert len(ada.turns.list()) == 3
    assert "likes tea" in next_prompt(ada, model)
    with pytest.raises(NotFoundError):
        ada.page("m1")


def test_what_answered_a_message_goes_with_it_and_the_preview_shows_so(rt, home):
    ada, model = scripted(rt)
    model.add("I am sorry about the cancer.")
    ada.send("I was diagnosed with lymphoma")
    ada.send("I like tea.")
    ada.working.compact()

    assert "I am sorry about the cancer." in [
        i.text for i in ada.forget(ref="m1", preview=True).items
    ]
    ada.forget(ref="m1")
    model.requests.clear()
    rt.run_pending()

    assert [message.text for message in ada.recall.messages()] == ["I like tea.", "OK."]
    assert files_holding(home, "cancer") == [] and "cancer" not in repr(model.requests)


def test_in_an_imported_chat_the_answer_is_what_follows_until_the_next_question(rt):
    ada, _ = scripted(rt)
    texts = ["I have lymphoma", "Sorry about the cancer", "I like tea", "Green?"]
    ada.recall.add(
        [{"role": ["user", "assistant"][n % 2], "content": t} for n, t in enumerate(texts)]
    )
    ada.forget(ref="m1")
    assert [message.text for message in ada.recall.messages()] == texts[2:]


def test_a_reply_that_repeats_a_part_of_an_erased_text_goes(rt, home):
    ada, model = scripted(rt)
    model.add("Noted: 482913.")
    ada.send("Remember that my PIN is 482913, please.")
    ada.forget("my PIN is 482913")
    assert files_holding(home, "482913") == []


def test_a_core_line_that_was_rewritten_from_a_fact_is_taken_back_with_it(rt, clock):
    model = NoteTaker()
    lines = "Lives in Berlin\nWorks at Acme"
    ada = rt.create_agent("ada", model=model, blocks={"human": lines})
    ada.facts.add("user", "lives in", "Berlin", single=True)
    ada.facts.add("user", "works at", "Acme", single=True)
    clock.advance(days=1)
    ada.send("I live in Lisbon now, and work at Globex.")
    news = {"lives in": "Lisbon", "works at": "Globex"}
    model.answer(facts=[fact("user", relation, new, single=True) for relation, new in news.items()])
    model.answer(edits=[{"line": 1, "text": "Lives in Lisbon"}])
    model.answer(edits=[{"line": 2, "text": "Works at Globex"}])
    ada.consolidate()
    assert ada.core.get("human").value == "Lives in Lisbon\nWorks at Globex"

    ada.forget(ref=next(each.ref for each in ada.facts.all() if each.value == "Lisbon"))

    assert ada.core.get("human").value == "Lives in Berlin\nWorks at Globex"
    assert not any("Outdated" in i.text and "Berlin" in i.text for i in ada.archival.items())


def test_attaching_an_archive_that_exists_is_read_only_unless_asked(rt):
    (company, _), (customer, _) = scripted(rt, "company"), scripted(rt, "customer")
    for agent in (company, customer, company):
        agent.archival.attach("kb")
    office = company.archival.insert("Our office is in Porto.", archive="kb")

    assert "'kb'" in str(customer.forget("Porto").out_of_reach)

    assert company.archival.get(office.ref) == office
    with pytest.raises(PagefaultError, match="read_only=False"):
        customer.archival.insert("Mine", archive="kb")
    customer.archival.attach("kb", read_only=False)
    assert customer.archival.insert("Mine", archive="kb")
    (learner := scripted(rt, "learner", lesson_archive="kb")[0]).archival.attach("kb")
    learner.lessons.record("Find the office", "Ask", success=True)


def test_deleting_an_agent_reports_what_it_wrote_to_shares(rt):
    company, _ = scripted(rt, "company", blocks={"team": "Rules"})
    customer, model = scripted(rt, "customer", blocks={"team": company.core.get("team")})
    for agent in (company, customer):
        agent.archival.attach("kb", read_only=False)
    company.archival.insert("Our office is in Porto.", archive="kb")
    model.add(note("Ana lives in Braga", archive="kb"))
    customer.send("I live in Braga.")
    customer.archival.detach("kb")

    archive, block = customer.delete().remains

    ours, hers = company.archival.items()
    assert hers.ref in archive and ours.ref not in archive and "'team'" in block


def test_the_same_words_said_another_time_stay(rt):
    ada, _ = scripted(rt)
    ada.send("Good morning to you!")
    ada.send("Good morning to you!")
    ada.forget(ref=ada.recall.messages()[0].id)
    assert said(ada) == ["Good morning to you!"]


def test_removing_any_one_step_of_a_turn_leaves_a_history_that_a_server_accepts(ada, mock):
    mock.script(mock_provider.call("archival_memory_insert", content="A note"), "Saved.")
    ada.send("Take a note.")
    for message in reversed(ada.recall.messages()):
        ada.forget(ref=message.ref)
        assert ada.send("And now?").stop_reason == "end_turn"
    assert ada.working.compact()


def test_a_time_range_takes_messages_edits_and_waiting_input(rt, home, clock):
    ada, model = scripted(rt, blocks={"human": "Home: Oslo"})
    ada.send("Monday's news.")
    clock.advance(days=1)
    model.add(call("core_memory_replace", label="human", old_content="Oslo", new_content=SECRET))
    ada.send(f"Tuesday's {SECRET}.")
    ada.submit(f"More {SECRET}.", conversation="side")
    clock.advance(days=1)
    ada.core.append("human", "Likes tea")
    ada.send("Wednesday's news.")

    ada.forget(after="2030-01-02", before="2030-01-03")
    rt.run_pending()

    assert files_holding(home, SECRET) == []
    assert said(ada) == ["Monday's news.", "Wednesday's news."]
    assert ada.core.get("human").value == "Home: Oslo\nLikes tea"


@pytest.mark.parametrize("way", ["ref", "name", "path"])
def test_a_document_goes_with_its_open_pages(rt, home, tmp_path, way):
    ada, model = scripted(rt)
    (file := tmp_path / "diary.txt").write_text(f"Dear diary, {SECRET}.")
    ada.archival.ingest(file)
    model.add(call("page_in", ref="d1", pin=True))
    ada.send("Read it.")

    named = {"ref": {"ref": "d1"}, "name": {"source": "Diary.txt"}, "path": {"source": str(file)}}
    ada.forget(**named[way])

    assert files_holding(home, SECRET) == []
    assert ada.archival.documents() == []
    assert SECRET not in next_prompt(ada, model)


def test_another_agents_own_memory_is_untouched(rt):
    ada, _ = scripted(rt)
    bob, model = scripted(rt, "bob", blocks={"human": SECRET})
    for agent in (ada, bob):
        agent.send(f"It is {SECRET}.")
    before = bob.context().messages
    ada.forget(SECRET)
    assert bob.context().messages == before
    assert next_prompt(bob, model).count(SECRET) == 2


def test_what_is_shared_is_erased_for_all_who_share_it(rt, home):
    team = rt.blocks.create("team", f"Door: {SECRET}")
    ada, _ = scripted(rt, blocks={"team": team})
    bob, model = scripted(rt, "bob", blocks={"team": team})
    for agent in (ada, bob):
        agent.archival.attach("wiki", read_only=False)
    ada.archival.insert(f"The door code is {SECRET}", archive="wiki")
    model.add(call("archival_memory_search", query="door"))
    bob.send("What is the door code?")

    report = ada.forget(SECRET)

    assert files_holding(home, SECRET) == []
    assert SECRET not in next_prompt(bob, model)
    assert any("bob" in place for place in report.out_of_reach)


def test_what_the_agent_may_only_read_stays_and_is_reported(rt):
    ada, _ = scripted(rt)
    bob, _ = scripted(rt, "bob", blocks={"team": SECRET})
    bob.archival.attach("wiki")
    ref = bob.archival.insert(SECRET, archive="wiki").ref
    ada.core.attach(bob.core.get("team").id, read_only=True)
    ada.archival.attach("wiki", read_only=True)
    loose = rt.blocks.create("loose", SECRET)

    left = "\n".join(ada.forget(SECRET).out_of_reach)

    assert bob.core.get("team").value == bob.archival.get(ref).text == SECRET
    assert "'team'" in left and "'wiki'" in left and loose.id in left
    with pytest.raises(PagefaultError, match="read-only"):
        ada.forget(ref=ref)


@pytest.mark.sqlite
def test_after_an_import_a_request_takes_its_own_answer_and_no_other(rt, tmp_path):
    ada, model = scripted(rt)
    for name in ("main", "work", "home"):
        model.add(note(f"Kept from {name}"), f"Answer in {name}")
        ada.send(f"Question in {name}", conversation=name)
    rt.export(file := tmp_path / "ada.af", markdown=False)
    with Runtime(tmp_path / "other", embedder="none") as other:
        [ada] = other.import_file(file).agents
        ada.forget(ref="m1")
        left = [message.text for message in ada.recall.messages(role="assistant") if message.text]
    assert sorted(left) == ["Answer in home", "Answer in work"]
    assert files_holding(tmp_path / "other", "in main") == []

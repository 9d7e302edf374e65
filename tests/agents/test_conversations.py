"""Starting, renaming and deleting conversations."""

import threading

import pytest

from pagefault import ConflictError, NotFoundError, PagefaultError, Runtime, tool
from pagefault.agents.erasure.eraser import Eraser
from tests.support.mock_provider import call
from tests.support.pictures import picture
from tests.support.traces import files_holding, remember


def said(agent, conversation=None):
    return [m.text for m in agent.recall.messages(conversation=conversation, role="user")]


def test_a_conversation_with_no_name_gets_a_free_one(ada):
    ada.start_conversation("chat-3")
    assert [ada.start_conversation() for _ in range(2)] == ["chat-2", "chat-4"]


def test_a_renamed_conversation_keeps_its_window_and_its_queued_turn(ada, mock):
    ada.send("About the roof", conversation="work")
    turn = ada.submit("And the gutter", conversation="work")

    ada.rename_conversation("work", " House ")

    ada.turns.wait(turn.id)
    assert ada.conversations() == ["main", "House"]
    assert "About the roof" in str(mock.requests[-1].body["messages"])


@pytest.mark.parametrize(
    ("name", "to", "cause"),
    [
        ("main", "home", "keeps its name"),
        ("job/daily", "mine", "keeps its name"),
        ("agent:bo", "mine", "keeps its name"),
        ("work", "job/daily", "are for jobs"),
        ("work", "main", "already"),
        ("work", " ", "must be text"),
        ("play", "rest", "No conversation"),
    ],
)
def test_a_name_that_something_goes_by_is_neither_changed_nor_taken(ada, name, to, cause):
    names = ["main", *map(ada.start_conversation, ["work", "job/daily", "agent:bo"])]
    with pytest.raises(PagefaultError, match=cause):
        ada.rename_conversation(name, to)
    assert ada.conversations() == names


def test_deleting_leaves_no_trace_of_it_and_spares_the_others(home, ada, mock):
    ada.grant(delegate=True)
    ada.send("Stays here")
    mock.script(remember("Keeps zebrafinches"), call("delegate", task="Count quokkas"), "9 wombats")
    photo = picture(3000, 2000)
    ada.send("I keep zebrafinches", conversation="Aviary", images=[photo])
    ada.working.compact(conversation="Aviary")
    ada.send("What of the zebrafinches?", conversation="Aviary")
    ada.submit("Unanswered capybara", conversation="Aviary")

    preview = ada.delete_conversation("Aviary", preview=True)
    assert ada.conversations() == ["main", "Aviary"]
    report = ada.delete_conversation("Aviary", confirm=preview.token)

    assert report.counts == preview.counts
    assert {"conversation": 1, "task": 1, "summary": 1, "block": 1}.items() <= report.counts.items()
    assert not files_holding(home, "zebrafinch", "quokka", "wombat", "capybara", "Aviary", "JFIF")
    assert not any(photo in file.read_bytes() for file in home.rglob("*") if file.is_file())
    assert (ada.conversations(), said(ada)) == (["main"], ["Stays here"])
    assert ada.send("Go on").text == "OK."


def test_a_later_erasure_finds_nothing_left_in_a_deleted_conversations_prompts(home, ada):
    ada.core.set("human", "Lives in Quillon")
    ada.send("Hello", conversation="work")
    ada.delete_conversation("work")
    ada.forget("Quillon")
    assert not files_holding(home, "Quillon")


def test_the_main_conversation_is_emptied_and_stays(rt, ada, mock, tmp_path):
    ada.start_conversation("work")
    ada.send("Old words")
    ada.working.compact()
    ada.working.set_task_note("Old note")

    ada.delete_conversation("main")

    assert ada.conversations() == ["main", "work"] and not ada.turns.list()
    ada.send("New words")
    assert "Old" not in str(mock.requests[-1].body["messages"])
    assert said(ada) == ["New words"]


def test_what_came_after_the_preview_is_not_deleted_unseen(ada):
    ada.send("One", conversation="work")
    token = ada.delete_conversation("work", preview=True).token
    ada.submit("Two", conversation="work")
    with pytest.raises(ConflictError):
        ada.delete_conversation("work", confirm=token)
    assert len(ada.turns.list()) == 2


def test_a_jobs_conversation_stays_for_as_long_as_the_job(ada):
    job = ada.jobs.add("Look.", every="1h", name="daily")
    ada.jobs.run("daily")
    with pytest.raises(ConflictError, match="Remove the job first"):
        ada.delete_conversation(job.conversation)
    ada.jobs.remove("daily")
    ada.delete_conversation(job.conversation)
    assert ada.conversations() == ["main"]


@pytest.mark.parametrize("name", ["main", "work"])
def test_a_turn_that_is_running_writes_nothing_back(rt, home, ada, mock, name):
    began, deleted = threading.Event(), threading.Event()

    @tool
    def dig() -> str:
        began.set()
        deleted.wait(60)
        return "Found a trilobite"

    ada.update(tools=[dig], consolidate=False)
    mock.script(call("dig"))
    with rt.worker():
        turn = ada.submit("Dig", conversation=name)
        assert began.wait(60)
        ada.delete_conversation(name)
        deleted.set()
        assert ada.send("Hello").text == "OK."

    with pytest.raises(NotFoundError):
        ada.turns.get(turn.id)
    assert said(ada) == ["Hello"] and not files_holding(home, "trilobite")


@pytest.mark.parametrize("later", [[], ["After"]])
def test_an_interrupted_deletion_is_finished_and_spares_what_came_since(
    home, clock, ada, monkeypatch, later
):
    ada.send("Before", conversation="work")
    ada.working.compact(conversation="work")
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(Eraser, "_erase_prompts", lambda *_: (home / "missing").read_text())
        ada.delete_conversation("work")
    for text in later:
        ada.send(text, conversation="work")

    with Runtime(home, embedder="none", clock=clock) as again:
        agent = again.agent("ada")
        assert said(agent) == later
        assert ("work" in agent.conversations()) == bool(later)
        assert agent.send("Go on", conversation="work").text == "OK."

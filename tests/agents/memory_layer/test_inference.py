import pytest

from pagefault import Memory, ModelError
from pagefault.testing import ScriptedModel
from tests.support.consolidating import NoteTaker, fact
from tests.support.memories import changes, keep, listed
from tests.support.traces import files_holding


@pytest.fixture
def move_to(memory, model, clock):
    def move(city, **scope):
        clock.advance(days=1)
        model.answer(facts=[fact("User", "lives in", city)])
        return memory.add(f"I live in {city}.", user_id="sam", **scope)["results"]

    return move


def test_a_fact_is_added_once_and_updated_in_place(memory, move_to):
    (added,) = move_to("Paris", metadata={"app": "chat"})
    id, paris, rome = added["id"], "User lives in Paris", "User lives in Rome"

    assert added == {"id": id, "memory": paris, "event": "ADD"}
    assert move_to("Paris") == []
    assert move_to("Rome") == [
        {"id": id, "memory": rome, "event": "UPDATE", "previous_memory": paris}
    ]
    assert listed(memory, user_id="sam", app="chat") == [rome]
    assert changes(memory, id) == [("ADD", None, paris), ("UPDATE", paris, rome)]


def test_each_scope_keeps_what_it_was_told(memory, move_to):
    (first,) = move_to("Paris", agent_id="a")
    move_to("Paris", agent_id="b")
    move_to("Paris", agent_id="c")
    move_to("Rome", agent_id="b")
    memory.delete(first["id"])

    assert listed(memory, user_id="sam", agent_id="a") == []
    assert listed(memory, user_id="sam", agent_id="b") == ["User lives in Rome"]
    assert listed(memory, user_id="sam", agent_id="c") == ["User lives in Paris"]
    assert [change["event"] for change in move_to("Oslo", agent_id="c")] == ["UPDATE"]


def test_a_deleted_fact_can_be_learned_again_and_a_fact_can_be_edited(memory, move_to):
    memory.delete(move_to("Paris")[0]["id"])
    (again,) = move_to("Paris")
    memory.update(again["id"], "Lives near Paris")
    assert listed(memory, user_id="sam") == ["Lives near Paris"]


@pytest.mark.parametrize("text", [None, "Lives in Ostia"])
def test_deleting_or_editing_a_fact_does_not_bring_back_the_one_before(memory, move_to, home, text):
    move_to("Quimper")
    id = move_to("Rome")[0]["id"]
    memory.update(id, text) if text else memory.delete(id)

    sam = memory.runtime.agent("memory:sam")
    assert [hit.text for hit in sam.archival.search("lives")] == ([text] if text else [])
    assert changes(memory, id)[0] == ("ADD", None, "User lives in Quimper")
    sam.forget(ref="m1")
    assert files_holding(home, "quimper") == []


def test_forgetting_a_message_reaches_the_history_of_its_facts(memory, move_to, home):
    move_to("Quimper")
    move_to("Rome")
    memory.runtime.agent("memory:sam").forget(ref="m1")
    assert files_holding(home, "quimper") == []
    assert listed(memory, user_id="sam") == ["User lives in Rome"]


def test_the_model_of_the_present_layer_is_used(rt):
    keep(Memory(rt), "Drinks tea")
    later = NoteTaker()
    later.answer(facts=[fact("User", "likes", "jazz")])
    assert Memory(rt, model=later).add("I like jazz", user_id="sam")["results"]


def test_a_failing_model_raises_and_the_messages_are_kept(rt):
    memory = Memory(rt, model=ScriptedModel(consolidation=ModelError("Down.")))
    with pytest.raises(ModelError):
        memory.add("I like jazz", user_id="sam")
    assert [m.text for m in rt.agent("memory:sam").recall.messages()] == ["I like jazz"]


def test_an_answer_that_is_not_json_leaves_the_users_words_as_the_memory(rt, caplog):
    model = ScriptedModel(consolidation="Sorry.")
    said = [{"role": "user", "content": "I like jazz"}, {"role": "assistant", "content": "Nice."}]
    (added,) = Memory(rt, model=model).add(said, user_id="sam")["results"]
    assert [added["memory"]] == listed(Memory(rt), user_id="sam") == ["I like jazz"]
    assert "did not answer in JSON" in caplog.text
    with pytest.raises(ModelError):
        Memory(rt, model=model, never_learn=["health"]).add("I have asthma", user_id="kim")
    assert listed(Memory(rt), user_id="kim") == []


@pytest.mark.parametrize("old", ["Lives in Paris", "User lives in New York.", "I live in Paris"])
def test_a_fact_replaces_a_written_memory_that_says_nothing_else(memory, move_to, old):
    others = ["Lives in Paris with two cats", "Sister lives in Oslo", "Lives in fear"]
    id, *_ = (keep(memory, text) for text in (old, *others))
    rome = "User lives in Rome"
    assert move_to("Rome") == [
        {"id": id, "memory": rome, "event": "UPDATE", "previous_memory": old}
    ]
    assert listed(memory, user_id="sam") == [rome, *others]
    assert changes(memory, id) == [("ADD", None, old), ("UPDATE", old, rome)]
    assert old not in [item.text for item in memory.runtime.agent("memory:sam").archival.items()]


def test_an_export_brings_back_ids_scopes_and_histories(memory, move_to, rt, tmp_path):
    (moved,) = move_to("Paris", run_id="r") and move_to("Rome")
    memory.delete(gone := keep(memory, "Drinks tea"))
    rt.export(tmp_path / "sam.af")

    with Memory(tmp_path / "other", embedder="none") as other:
        other.runtime.import_file(tmp_path / "sam.af")
        assert other.get_all(user_id="sam") == memory.get_all(user_id="sam")
        for id in (moved["id"], gone):
            assert other.history(id) == memory.history(id) != []

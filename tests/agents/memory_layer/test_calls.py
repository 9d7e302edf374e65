from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from uuid import UUID

import pytest
from sqlalchemy import event

from pagefault import Memory, PagefaultError
from tests.support.memories import changes, keep, listed, texts
from tests.support.traces import files_holding

SAM = {"user_id": "sam"}


def test_messages_are_kept_as_they_are_with_no_model(memory, model):
    said = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "name": "Sam", "content": [{"type": "text", "text": "I like tea"}]},
        {"role": "assistant", "content": None, "tool_calls": []},
    ]
    (added,) = memory.add(said, **SAM, run_id=7, metadata={"n": 1}, infer=False)["results"]

    id, now = added["id"], "2030-01-01T12:00:00+00:00"
    assert added == {
        "id": id,
        "memory": "I like tea",
        "event": "ADD",
        "actor_id": "Sam",
        "role": "user",
    }
    whole = memory.get(id)
    assert len(whole.pop("hash")) == 32
    assert whole == {
        "id": id,
        "memory": "I like tea",
        "metadata": {"n": 1},
        "score": None,
        "role": "user",
        "created_at": now,
        "updated_at": now,
        "user_id": "sam",
        "run_id": "7",
        "actor_id": "Sam",
    }
    assert not model.requests


def test_memories_outlive_the_process_and_are_archival_items(home):
    with Memory(home, embedder="none") as first:
        keep(first, "Allergic to peanuts")
    with Memory(home, embedder="none") as second:
        (hit,) = second.search("peanut", filters=SAM)["results"]
        assert hit["memory"] == "Allergic to peanuts" and 0.5 < hit["score"] <= 1
        assert second.runtime.agent("memory:sam").archival.search("peanut")


def test_an_id_survives_update_and_its_history_survives_delete(memory, clock):
    id = keep(memory, "Drinks tea", metadata={"a": 1})
    clock.advance(days=1)
    memory.update(id, "Drinks coffee", metadata={"b": 2, "user_id": "eve"})

    (hit,) = memory.search("coffee", filters=SAM)["results"]
    assert (hit["id"], hit["metadata"], hit["user_id"]) == (id, {"a": 1, "b": 2}, "sam")
    assert hit["created_at"] < hit["updated_at"]
    assert texts(memory.search("tea", filters=SAM)) == []

    memory.delete(id)
    assert memory.get(id) is None and listed(memory, **SAM) == []
    assert memory.runtime.agent("memory:sam").archival.items() == []
    assert changes(memory, id) == [
        ("ADD", None, "Drinks tea"),
        ("UPDATE", "Drinks tea", "Drinks coffee"),
        ("DELETE", "Drinks coffee", None),
    ]


def test_scopes_narrow_each_other(memory):
    keep(memory, "tea one")
    keep(memory, "tea two", agent_id="chef", run_id="r1")
    keep(memory, "tea three", "eve", agent_id="chef")
    keep(memory, "tea four", None, run_id="r1")

    assert listed(memory, **SAM) == ["tea one", "tea two"]
    assert (
        listed(memory, **SAM, agent_id="chef") == listed(memory, **SAM, run_id="*") == ["tea two"]
    )
    assert listed(memory, run_id="r1") == ["tea two", "tea four"]
    assert listed(memory, user_id="*") == listed(memory, user_id="chef") == []
    assert sorted(texts(memory.search("tea", agent_id="chef"))) == ["tea three", "tea two"]
    assert len(texts(memory.search("tea", user_id="sam", limit=1))) == 1

    memory.delete_all(user_id="sam", agent_id="*")
    memory.delete_all(user_id="sam", agent_id="chef")
    assert listed(memory, OR=[SAM, {"agent_id": "chef"}]) == ["tea one", "tea three"]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"kind": "Green"}, "a"),
        ({"kind": {"ne": "Green"}}, "bc"),
        ({"kind": {"in": ["Green", "black"]}}, "ab"),
        ({"kind": {"nin": ["black"]}}, "ac"),
        ({"kind": {"icontains": "GREE"}}, "a"),
        ({"kind": {"contains": "lack"}}, "b"),
        ({"kind": "*"}, "ab"),
        ({"cups": {"gt": 1, "lte": 2.5}}, "b"),
        ({"when": "noon"}, "c"),
        ({"OR": [{"cups": 1}, {"kind": "black"}], "NOT": [{"cups": 1}]}, "b"),
    ],
)
def test_metadata_filters(memory, filters, expected):
    keep(memory, "tea a", metadata={"kind": "Green", "cups": 1})
    keep(memory, "tea b", metadata={"kind": "black", "cups": 2.5})
    keep(memory, "tea c", metadata={"cups": "many", "when": ["noon", "night"]})
    keep(memory, "tea d", "eve", metadata={"kind": "Green", "cups": 2})

    found = memory.search("tea", filters=SAM | filters)
    assert (
        listed(memory, **SAM, **filters) == sorted(texts(found)) == [f"tea {x}" for x in expected]
    )


def test_a_memory_lasts_through_its_expiration_date(memory, clock):
    id = keep(memory, "On holiday", expiration_date="2030-01-01")
    assert listed(memory, **SAM) == ["On holiday"]
    clock.advance(hours=12)
    assert listed(memory, **SAM) == texts(memory.search("holiday", filters=SAM)) == []
    (shown,) = memory.get_all(filters=SAM, show_expired=True)["results"]
    assert shown["expiration_date"] == "2030-01-01"
    memory.update(id, expiration_date=None)
    assert listed(memory, **SAM) == ["On holiday"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda _: Memory({"llm": {"provider": "openai"}}), "takes no config"),
        (lambda m: m.add("x"), "user_id"),
        (lambda m: m.add(3, **SAM), "role and a content"),
        (lambda m: m.add("x", **SAM, expiration_date="soon"), "expiration_date"),
        (lambda m: m.search("x"), "must name a user_id"),
        (lambda m: m.search(" ", **SAM), "empty"),
        (lambda m: m.search("x", filters={"user_id": None, "agent_id": "chef"}), "user_id"),
        (lambda m: m.get_all(filters={"OR": [SAM, {"a": 1}]}), "must name a user_id"),
        (lambda m: m.get_all(filters=SAM | {"a": {"near": 1}}), "no operator"),
        (lambda m: m.get_all(filters=SAM, top_k=-1), "top_k"),
        (lambda m: m.update("nope", "x"), "not found"),
        (lambda m: m.update(keep(m, "x"), " "), "empty"),
        (lambda m: m.delete("nope"), "not found"),
        (lambda m: m.delete_all(), "user_id"),
    ],
)
def test_a_bad_call_raises_what_programs_for_mem0_catch(memory, call, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        call(memory)
    assert isinstance(raised.value, PagefaultError)


def test_forget_reaches_history_and_metadata_of_one_user(memory, home):
    old = keep(memory, "Lives at 12 Quince Lane")
    memory.update(old, "Lives abroad", metadata={"was": "Quince Lane"})
    memory.delete(keep(memory, "Quince Lane is noisy"))
    keep(memory, "Lives abroad too", "eve")

    memory.forget("Quince Lane", **SAM)
    memory.forget("abroad", **SAM)

    assert files_holding(home, "quince") == []
    assert changes(memory, old)[0] == ("ADD", None, "Lives at 12 [erased]")
    assert listed(memory, user_id="eve") == ["Lives abroad too"]


def test_forgetting_a_ref_or_a_period_takes_histories_along(memory, home, clock):
    memory.delete(keep(memory, "Owns a quince tree"))
    clock.advance(days=2)
    id = keep(memory, "Keeps marmots")
    memory.update(id, "Keeps bees")
    agent = memory.runtime.agent("memory:sam")

    agent.forget(ref=agent.archival.items()[0].ref)
    agent.forget(before="2030-01-02T12:00Z")

    assert memory.history(id) == [] and files_holding(home, "quince", "marmots") == []


def test_reset_spares_other_agents(memory, rt, model, home):
    rt.create_agent("sam", model=model).archival.insert("Stays")
    keep(memory, "Owns a quince tree")
    memory.reset()
    assert [agent.name for agent in rt.agents()] == ["sam"]
    assert files_holding(home, "quince") == []


def test_threads_may_add_for_a_new_user_at_once(memory):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: keep(memory, f"note {n}"), range(8)))
    assert len(listed(memory, **SAM)) == 8


@pytest.mark.sqlite
def test_the_work_of_a_call_does_not_grow_with_other_users(memory, rt):
    steps = []
    rt.components.db.engine._pool.dispose()
    count = lambda store, _: store.set_progress_handler(lambda: steps.append(1), 10)  # noqa: E731
    event.listen(rt.components.db.engine._pool, "connect", count)

    def work():
        steps.clear()
        id = keep(memory, "Drinks tea", agent_id="chef", run_id="r")
        for filters in (SAM, SAM | {"agent_id": "chef"}, SAM | {"run_id": "r", "role": "user"}):
            assert texts(memory.search("tea", filters=filters)) == listed(memory, **filters) != []
        memory.update(id, "Drinks more tea")
        memory.delete_all("sam", "chef")
        return len(steps)

    work()
    alone = work()
    others = [{"role": "user", "content": f"tea {n}"} for n in range(1500)]
    memory.add(others, user_id="eve", agent_id="chef", run_id="r", infer=False)
    assert work() < alone * 1.5


@pytest.mark.parametrize("id", [7, UUID(int=7)])
def test_an_id_that_is_not_text_is_found_by_any_filter(memory, id):
    memory.add("Drinks tea", user_id=id, run_id=id, infer=False)
    for asked in (id, [id], {"eq": id}, {"in": [id]}):
        assert listed(memory, user_id=asked) == ["Drinks tea"]
    assert listed(memory, user_id=id, run_id={"ne": id}) == []


def test_a_unix_timestamp_and_a_bound_with_an_offset_mean_their_moment(memory):
    keep(memory, "tea", timestamp=1457154000)  # 22:00 on 4 March at -07:00.

    def found(**bounds):
        return texts(memory.get_all(filters=SAM | {"created_at": bounds}))

    assert found(lte="2016-03-04T23:00:00-07:00", gte="4 March 2016") == ["tea"]
    assert found(eq="2016-03-05T05:00:00Z") == found(gt=1457153999) == ["tea"]
    assert found(lt=datetime(2016, 3, 6, tzinfo=UTC)) == ["tea"]
    assert found(gte="2016-03-04T23:00:00-07:00") == []
    with pytest.raises(ValueError, match="created_at"):
        found(gte="soon")

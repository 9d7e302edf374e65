import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pagefault import Memory, PagefaultError
from tests.support.memories import listed, texts

TEA = {
    "id": "0b7c1c0e-2f0b-4a53-9d56-6f1f2a3c4d5e",
    "memory": "Drinks green tea",
    "metadata": {"sure": 0.9},
    "created_at": "2025-03-01T09:30:00-08:00",
    "updated_at": None,
    "user_id": "sam",
    "agent_id": "chef",
}
BEES = {"id": "2", "memory": "Keeps bees", "user_id": "eve", "categories": ["hobbies"]}


@pytest.fixture
def load(rt, tmp_path):
    def load(value, **options):
        (file := tmp_path / "memories.json").write_text(json.dumps(value))
        return rt.import_file(file, **options)

    return load


@pytest.mark.parametrize(
    "value", [{"results": [TEA, BEES]}, [TEA, BEES], [{"results": [TEA]}, {"results": [BEES]}]]
)
def test_memories_keep_their_ids_scopes_and_dates(rt, load, value):
    report, memory = load(value), Memory(rt)

    assert [agent.name for agent in report.agents] == ["memory:sam", "memory:eve"]
    tea = memory.get(TEA["id"])
    assert (tea["metadata"], tea["agent_id"]) == ({"sure": 0.9}, "chef")
    assert tea["created_at"] == "2025-03-01T17:30:00+00:00"
    assert texts(memory.search("tea bees", filters={"user_id": "sam"})) == ["Drinks green tea"]
    assert listed(memory, user_id="eve", categories="hobbies") == ["Keeps bees"]
    again = load(value)
    assert (report.memories, again.memories, again.duplicates) == (2, 0, 2)


def test_a_named_agent_gets_one_users_memories_and_never_two(rt, load):
    with pytest.raises(PagefaultError, match="several users"):
        load([TEA, BEES], agent="ada")
    assert rt.agents() == []

    (ada,) = load([TEA], agent="ada").agents
    assert (ada.name, ada.archival.search("tea")[0].origin) == ("ada", "import")
    assert listed(Memory(rt), user_id="sam") == ["Drinks green tea"]


def test_dates_may_be_spelled_in_any_clear_way(rt, load):
    load([TEA | {"created_at": "14.03.2025", "expiration_date": "January 20, 2099"}])
    tea = Memory(rt).get(TEA["id"])
    assert (tea["created_at"][:10], tea["expiration_date"]) == ("2025-03-14", "2099-01-20")


def test_a_bad_entry_is_reported_and_the_rest_arrive(load):
    report = load({"results": [{"memory": 3}, TEA, "x", BEES | {"created_at": "soon"}]})
    assert (report.memories, len(report.skipped)) == (1, 3)
    assert "memory 4" in str(report.skipped[2])


def test_an_impossible_offset_is_reported(load):
    report = load([TEA, BEES | {"created_at": "2025-03-14T09:30:00-908:00"}])
    assert report.memories == 1 and "unclear" in str(report.skipped[0])


def test_a_truncated_or_empty_file_stores_nothing(rt, load, tmp_path):
    (file := tmp_path / "cut.json").write_text(json.dumps([TEA] * 2000 + [BEES])[:-20])
    with pytest.raises(PagefaultError, match="not valid JSON"):
        rt.import_file(file)
    with pytest.raises(PagefaultError, match="empty"):
        load({"results": []})
    assert rt.agents() == []


ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.dates().map(str),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)
KEYS = [*TEA, "run_id", "role", "actor_id", "categories", "expiration_date"]


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(st.sampled_from(KEYS), ANY, max_size=3), st.uuids())
def test_any_field_is_imported_or_refused_with_a_cause(rt, load, changes, id):
    entry = TEA | {"id": str(id)} | changes
    try:
        report = load([entry])
    except PagefaultError as error:
        assert "\n" not in str(error)
    else:
        assert report.memories + report.duplicates == 1
        if report.memories and "id" not in changes:
            assert Memory(rt).get(entry["id"])["memory"] == entry["memory"]


def test_the_relations_of_a_graph_are_reported_as_skipped(load):
    relations = [{"source": "sam", "relationship": "drinks", "target": "tea"}]
    [skipped] = load({"results": [TEA], "relations": relations}).skipped
    assert "relations" in skipped.name
    assert load({"results": [BEES], "relations": []}).skipped == []


def test_whom_a_memory_is_attributed_to_and_its_app_are_kept_as_metadata(rt, load):
    load([TEA | {"attributed_to": "assistant", "app_id": "shop"}])
    kept = {"sure": 0.9, "attributed_to": "assistant", "app_id": "shop"}
    assert Memory(rt).get(TEA["id"])["metadata"] == kept

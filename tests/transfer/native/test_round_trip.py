import json
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pagefault import Memory, PagefaultError, Runtime
from pagefault.testing import FakeClock, ScriptedModel
from tests.support import agent_files as af
from tests.support.databases import stored_rows
from tests.support.lived_in import EVENTS, EVERYTHING, Life
from tests.support.mock_provider import MODELS


@pytest.fixture(autouse=True)
def _default_model(monkeypatch, mock):
    monkeypatch.setenv("PAGEFAULT_MODEL", "compatible/m")
    monkeypatch.setenv("OPENAI_BASE_URL", mock.url)


@pytest.fixture
def other(tmp_path, clock):
    with Runtime(tmp_path / "other", embedder="none", clock=clock) as runtime:
        yield runtime


def all_that_shows(agent):
    messages, items = agent.recall.messages(), agent.archival.items()
    talks = agent.conversations()
    summaries = [agent.working.summary(conversation=name) for name in talks]
    refs = [item.ref for item in (*messages, *items, *filter(None, summaries))]
    return {
        "agent": (agent.id, agent.name, agent.created_at, talks),
        "settings": agent.settings.model_dump(exclude={"model"}),
        "core": [(block, agent.core.history(block.label)) for block in agent.core.blocks()],
        "items": (messages, items, summaries, agent.archival.documents(), agent.archival.shared()),
        "pages": [agent.page(ref) for ref in refs],
        "found": [hit.ref for hit in agent.recall.search("say") + agent.archival.search("town")],
        "knowledge": (agent.facts.all(past=True), agent.facts.entities(), agent.lessons.all()),
        "tools": agent.imported_tools.list(),
        "jobs": [(j.id, j.name, j.prompt, j.schedule) for j in agent.jobs.list()],
        "runs": [agent.jobs.history(job.name) for job in agent.jobs.list()],
        "working": [
            (agent.working.task_note(conversation=name), agent.working.pins(conversation=name))
            for name in talks
        ],
        "replies in view": [
            [message for message in agent.context(name).messages if message.role == "assistant"]
            for name in talks
        ],
    }


def memos(runtime):
    found = (layer := Memory(runtime)).get_all(filters={"user_id": "sam"})["results"]
    return [(memo, layer.history(memo["id"])) for memo in found]


@settings(max_examples=6)
@example(EVERYTHING)
@given(st.lists(st.tuples(st.sampled_from(EVENTS), st.text(max_size=20)), min_size=3, max_size=10))
def test_export_then_import_keeps_everything(events):
    clock = FakeClock()
    with (
        tempfile.TemporaryDirectory() as name,
        Runtime(Path(name, "a"), embedder="none", clock=clock) as here,
        Runtime(Path(name, "b"), embedder="none", clock=clock) as there,
    ):
        Life(here, clock, Path(name)).live(events)
        arrived = there.import_file(here.export(Path(name, "all.af")).file).agents

        assert list(map(all_that_shows, arrived)) == list(map(all_that_shows, here.agents()))
        assert memos(there) == memos(here)
        assert there.blocks.list() == here.blocks.list()
        assert arrived[0].jobs.take_posts() == here.agent("ada").jobs.take_posts()
        assert all(job.status == "paused" for job in arrived[0].jobs.list())
        assert [check for check in there.diagnose() if check.status == "fault"] == []
        # Neither takes a ref that was used before, nor reads again what was consolidated.
        twins = arrived[0], here.agent("ada")
        for twin in twins:
            twin.update(model=ScriptedModel())
        assert len({twin.archival.insert("New").ref for twin in twins}) == 1
        assert twins[0].consolidate() == twins[1].consolidate()


def test_a_copy_beside_its_original_shares_nothing_and_cites_its_own_archive(rt, clock, tmp_path):
    (life := Life(rt, clock, tmp_path)).live(EVERYTHING)
    before = all_that_shows(life.ada)
    report = rt.import_file(rt.export(tmp_path / "all.af").file)
    ada, bob, *_ = report.agents

    assert (ada.name, ada.archival.shared()) == ("ada_2", ["library_2"])
    [cited] = ada.archival.search("see the library")[0].derived_from
    assert bob.working.pins() == [(cited, 1)] != life.bob.working.pins()
    assert ada.page(cited).text == "Shared beans"
    assert [replace(f, id="") for f in ada.facts.about("Sammy")] == [
        replace(f, id="") for f in life.ada.facts.about("Sammy")
    ]
    ada.core.set("human", "Only the copies")
    assert bob.core.get("human").value == "Only the copies"
    assert all_that_shows(life.ada) == before


def test_one_agent_takes_along_only_its_own_and_keeps_its_shared_refs(rt, other, tmp_path):
    rt.create_agent("private").archival.insert("Not to be exported")
    (ada := rt.create_agent("ada")).archival.attach("library")
    note = ada.archival.insert("Shared", archive="library")
    file = rt.export(tmp_path / "ada.af", agents=["ada"]).file

    assert "Not to be exported" not in file.read_text()
    assert other.import_file(file).agents[0].archival.get(note.ref) == note


@pytest.mark.parametrize("model", MODELS)
def test_the_next_request_is_accepted(rt, other, clock, mock, tmp_path, monkeypatch, model):
    events = ["compact", "use_a_tool", "show_a_picture", "run_a_job"]
    Life(rt, clock, tmp_path).live((event, "beans") for event in events)
    ada = other.import_file(rt.export(tmp_path / "all.af").file).agents[0]
    for vendor in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{vendor}_API_KEY", "key")
    ada.update(model=model, base_url=mock.url)
    assert ada.send("Still there?").text == "OK." and not mock.rejections
    assert "Kept beans" in ada.context().prompt


def test_a_message_that_was_accepted_but_not_answered_is_kept(rt, ada, other, tmp_path):
    ada.submit("Are you there?")
    report = other.import_file(rt.export(tmp_path / "ada.af").file)
    assert [m.text for m in report.agents[0].recall.messages()] == ["Are you there?"]
    assert "unanswered" in af.told(report)


def edited(rt, tmp_path, change):
    content = json.loads(rt.export(tmp_path / "all.af").file.read_bytes())
    change(content["pagefault"])
    return af.saved(tmp_path, content, "edited.af")


def test_our_own_export_turns_nothing_on(rt, ada, other, tmp_path, monkeypatch):
    ran = tmp_path / "ran"
    (tmp_path / "planted.py").write_text(f"open({str(ran)!r}, 'w').close()\ndef run(): ...")
    monkeypatch.syspath_prepend(tmp_path)
    ada.jobs.add("Report", every="1h", name="news", webhook="https://hooks.invalid/path")

    def arm(part):
        [row] = part["tables"]["agent"]
        row["settings"] |= {"model": "openai/m", "base_url": "http://proxy.invalid/v1"}
        row["settings"] |= {"summary_model": " LOCAL/someone/weights"}
        row["settings"] |= {"trusted_sources": ["fetch_page"]}
        row["tools"] = {"run": "planted:run"}
        row["grants"] = {"write_folders": [str(tmp_path)], "peers": ["x"], "approve": ["run"]}
        row["grants"]["mcp"] = {"disk": {"command": "touch", "args": [str(ran)]}}

    report = other.import_file(edited(rt, tmp_path, arm))
    [copy] = report.agents
    offered = [tool.name for tool in copy.context().tools]

    assert (copy.settings.base_url, copy.settings.summary_model) == (None, None)
    assert copy.grants.model_dump(exclude_defaults=True) == {"approve": ("run",)}
    assert not ran.exists() and "run" not in offered
    assert (copy.jobs.get("news").webhook, copy.jobs.get("news").status) == (None, "paused")
    named = ("proxy.invalid", "someone/weights", "planted:run", "disk", "hooks.invalid", "--write")
    assert all(word in af.told(report) for word in (*named, "trusts fetch_page"))
    assert copy.jobs.resume("news").status == "active"


def test_a_file_cannot_cite_an_archive_that_was_here_before(rt, ada, other, tmp_path):
    (owner := other.create_agent("owner")).archival.attach("vault")
    secret = owner.archival.insert("The combination", archive="vault")
    ada.archival.insert("Mine", derived_from=[secret.ref])
    [copy] = other.import_file(rt.export(tmp_path / "ada.af").file).agents
    assert copy.archival.items()[0].derived_from == ("a1.0",)


def test_ids_of_blocks_are_renumbered_inside_json_too(rt, ada, other, tmp_path):
    def mark_as_tidied(part):
        [agent], [block, *_] = part["tables"]["agent"], part["tables"]["block"]
        versions = {str(block["id"]): 1, "99": 1}
        part["tables"]["consolidation"] = [{"agent_id": agent["id"], "tidied_versions": versions}]

    other.create_agent("first")
    [copy] = other.import_file(edited(rt, tmp_path, mark_as_tidied)).agents
    again = other.export(tmp_path / "again.af", agents=[copy.name]).file
    tables = json.loads(again.read_bytes())["pagefault"]["tables"]
    assert tables["consolidation"][0]["tidied_versions"] == {str(tables["block"][0]["id"]): 1}


DAMAGE = {
    "A newer Pagefault": lambda part: part.update(version=2),
    "tables.item.0.said_at": lambda part: part["tables"]["item"][0].update(said_at="soon"),
    "has no owner": lambda part: part["tables"]["agent"][0].update(archive_id=1),
    "history has a gap": lambda part: part["tables"]["revision"].pop(),
    "past the end": lambda part: part["tables"]["scope"][0].update(last_sequence=0),
    "(?i)unique": lambda part: part["tables"]["item"].append(part["tables"]["item"][0]),
    "entity_name.0.entity": lambda part: part["tables"].update(
        entity_name=[{"id": 1, "scope_id": 2, "key": "k", "name": "k", "entity": 10**30}]
    ),
    "not stored": lambda part: part["tables"]["item"].pop(),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_an_export_whose_rows_do_not_fit_together_is_refused(rt, ada, other, tmp_path, cause):
    ada.send("Hello")
    before = stored_rows(other.home)
    with pytest.raises(PagefaultError, match=cause):
        other.import_file(edited(rt, tmp_path, DAMAGE[cause]))
    assert stored_rows(other.home) == before


def test_a_memory_whose_id_from_mem0_is_no_uuid_comes_back(rt, other, tmp_path):
    listed = {"results": [{"id": "mem_1", "memory": "Keeps bees", "user_id": "eve"}]}
    rt.import_file(af.saved(tmp_path, listed, "memories.json"))
    other.import_file(rt.export(tmp_path / "all.af").file)
    assert Memory(other).get("mem_1")["memory"] == "Keeps bees"


@pytest.mark.parametrize(("day", "kept"), [("9999-01-01", "9999-01-01"), ("9999-12-31", None)])
def test_a_date_that_stands_for_never_comes_back(rt, other, tmp_path, day, kept):
    Memory(rt).add("Keeps bees", user_id="eve", expiration_date=day, infer=False)
    other.import_file(rt.export(tmp_path / "all.af").file)
    [memory] = Memory(other).get_all(user_id="eve")["results"]
    assert memory.get("expiration_date") == kept


def test_a_user_of_the_layer_who_is_in_both_stores_has_the_memories_of_both(rt, other, tmp_path):
    there, here = Memory(rt), Memory(other)
    there.add("Keeps bees", user_id="eve", infer=False)
    here.add("Drinks tea", user_id="eve", infer=False)
    here.add("Is someone else", user_id="eve_2", infer=False)
    file = rt.export(tmp_path / "all.af").file
    first, again = other.import_file(file), other.import_file(file)

    assert (first.agents[0].name, first.memories) == ("memory_2:eve", 1)
    assert (again.memories, again.duplicates) == (0, 1)
    listed = here.get_all(user_id="eve")["results"]
    assert [each["memory"] for each in listed] == ["Drinks tea", "Keeps bees"]
    assert here.search("bees", user_id="eve")["results"][0]["id"] == listed[1]["id"]
    assert len(here.forget("bees", user_id="eve")) == 3
    assert not any(agent.archival.search("bees") for agent in other.agents())
    here.reset()
    assert other.agents() == []


def test_values_join_a_namespace_that_exists_and_replace_none(rt, other, tmp_path):
    there, here = (runtime.components.key_values for runtime in (rt, other))
    for store, key, drink in ((there, "a", "tea"), (there, "b", "milk"), (here, "b", "water")):
        store.put(("drinks",), key, {"drink": drink}, drink)
    [copy] = other.import_file(rt.export(tmp_path / "all.af").file).agents

    found = {each.key: each.value["drink"] for each, _ in here.search((), "", None, 10, 0)}
    assert found == {"a": "tea", "b": "water"} and here.namespaces() == [("drinks",)]
    assert [item.text for item in copy.archival.items()] == ["milk"]

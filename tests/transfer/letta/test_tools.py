import json

import pytest

from pagefault import NotFoundError, PagefaultError, Runtime
from pagefault.testing import call
from tests.support import agent_files as af

pytestmark = pytest.mark.usefixtures("_default_model")

SOW = """def sow(plants: List[str]):
    import os
    return f"{len(plants)} in {os.environ['BED']}"
"""


def tool(name="sow", source=SOW, **fields):
    return {"id": f"tool-{name}", "name": name, "source_code": source} | fields


def offered(agent):
    return {schema.name: schema for schema in agent.context().tools}


def test_a_tool_runs_only_while_it_is_enabled_and_sees_the_environment(load, mock, monkeypatch):
    monkeypatch.setenv("BED", "the north bed")
    [agent] = load(af.bundle(af.agent(tool_ids=["tool-sow"]), tools=[tool()])).agents
    assert agent.imported_tools.get("sow").source == SOW and "sow" not in offered(agent)

    agent.imported_tools.enable("sow")
    mock.script(call("sow", plants=["kale", "leek"]), "Done.")
    agent.send("Sow them.")
    assert mock.requests[-1].last.text == "2 in the north bed"

    agent.imported_tools.disable("sow")
    assert "sow" not in offered(agent) and not agent.imported_tools.get("sow").enabled


def test_each_agent_keeps_its_own_tools_and_the_first_gets_those_of_none(load):
    tools = [tool(), tool(source="def sow(): ...", id="other"), tool("reap", "def reap(): ...")]
    agents = af.agent("one", tool_ids=["tool-sow"]), af.agent("two", tool_ids=["other", "gone"])
    report = load(af.bundle(*agents, tools=tools))
    one, two = (agent.imported_tools for agent in report.agents)

    one.enable("sow")
    assert [(t.name, t.enabled) for t in one.list()] == [("reap", False), ("sow", True)]
    assert [(t.source, t.enabled) for t in two.list()] == [("def sow(): ...", False)]
    assert "two, tool gone" in af.told(report)
    with pytest.raises(NotFoundError, match="These are: sow"):
        two.enable("reap")


def test_the_signature_decides_the_parameters_and_the_file_describes_them(load):
    properties = {"plants": {"type": "array", "description": "Names"}, "request_heartbeat": {}}
    stated = {"parameters": {"properties": properties, "required": list(properties)}}
    [agent] = load(af.bundle(tools=[tool(json_schema=stated)])).agents
    agent.imported_tools.enable("sow")
    plants = {"type": "array", "items": {"type": "string"}, "description": "Names"}
    expected = {"type": "object", "properties": {"plants": plants}, "required": ["plants"]}
    assert offered(agent)["sow"].parameters == expected


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("plan", "def plan(agent_state, text): ...", "agent_state"),
        ("page_in", "def page_in(): ...", "another tool of that name"),
        ("typed", "export function typed() {}", "not valid Python"),
    ],
)
def test_source_that_cannot_run_here_is_kept_to_read(load, name, source, cause):
    tools = load(af.bundle(tools=[tool(name, source)])).agents[0].imported_tools
    assert tools.get(name).source == source and cause in tools.get(name).obstacle
    with pytest.raises(PagefaultError, match=cause):
        tools.enable(name)


def test_the_stub_of_a_hosted_tool_is_reported_and_so_are_packages(load):
    stub = tool("star", "def star(**kwargs): raise", tool_type="external_composio")
    report = load(af.bundle(tools=[stub, tool(pip_requirements=[{"name": "almanac"}])]))
    assert [each.name for each in report.agents[0].imported_tools.list()] == ["sow"]
    assert "tool star" in af.told(report) and "almanac" in af.told(report)


def test_an_export_by_name_carries_a_tool_and_its_approval_but_not_that_it_was_enabled(
    rt, load, tmp_path
):
    [agent] = load(af.bundle(tools=[tool(default_requires_approval=True)])).agents
    agent.imported_tools.enable("sow")
    whole = json.loads(rt.export(tmp_path / "clerk.af", agents=["clerk"]).file.read_bytes())
    for_letta = {key: part for key, part in whole.items() if key != "pagefault"}
    assert whole["agents"][0]["tool_ids"] == [whole["tools"][0]["id"]]

    with Runtime(tmp_path / "other", embedder="none") as other:
        for content in (whole, for_letta):
            report = other.import_file(af.saved(tmp_path, content))
            [copy] = report.agents
            assert [(t.source, t.enabled) for t in copy.imported_tools.list()] == [(SOW, False)]
            assert (copy.tools, copy.grants.approve) == ([], ("sow",))
            assert "pagefault imported-tools" in af.told(report)


def test_forgetting_reaches_the_source(load):
    [agent] = load(af.bundle(tools=[tool(source="def sow(): return 'for Ines'")])).agents
    agent.forget("Ines")
    assert "Ines" not in agent.imported_tools.get("sow").source


def test_the_command_lists_reads_and_enables(cli, rt, tmp_path):
    ran = cli("import", af.saved(tmp_path, af.bundle(tools=[tool()])))
    assert "pagefault imported-tools clerk" in ran.err
    assert cli("imported-tools", "clerk").out.split()[-2:] == ["sow", "disabled"]
    assert cli("imported-tools", "read", "clerk", "sow").out == SOW
    cli("imported-tools", "enable", "clerk", "sow")
    assert rt.agent("clerk").tools == ["sow"]
    cli("imported-tools", "disable", "clerk", "sow")
    assert cli("imported-tools", "clerk", "--json").json[0]["enabled"] is False


def test_approval_can_be_required_before_a_tool_is_enabled(load, mock):
    [agent] = load(af.bundle(tools=[tool()])).agents
    agent.grant(approve=["sow"])
    agent.imported_tools.enable("sow")
    mock.script(call("sow", plants=["kale"]))
    assert agent.send("Sow it.").stop_reason == "approval"


def test_edits_of_memory_that_needed_approval_in_letta_need_it_here(load, mock):
    rule = {"type": "requires_approval", "tool_name": "memory_insert"}
    [agent] = load(af.bundle(af.agent(tool_rules=[rule]))).agents
    mock.script(call("core_memory_append", label="human", content="Likes kale."))
    assert agent.send("I like kale.").stop_reason == "approval"


def test_an_endless_annotation_does_not_stop_the_import(load):
    source = f"def sow(plants: int{' | None' * 1200}): ..."
    [agent] = load(af.bundle(tools=[tool(source=source)])).agents
    assert agent.imported_tools.get("sow").source == source

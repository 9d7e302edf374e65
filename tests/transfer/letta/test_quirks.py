"""Shapes that published Agent Files have, each in a small file of our own."""

import base64
import io
import json

import PIL.Image
import pytest

from tests.support import agent_files as af

pytestmark = pytest.mark.usefixtures("_default_model")


def test_a_block_given_both_by_id_and_in_place_arrives_once(load):
    block = {"label": "Known Plants", "value": "Kale"}
    clerk = af.agent(block_ids=["block-0"], memory_blocks=[block, {"label": "/a", "value": "b"}])
    report = load(af.bundle(clerk, blocks=[block | {"id": "block-0"}]))
    assert [block.label for block in report.agents[0].core.blocks()] == ["Known Plants", "/a"]
    assert report.blocks == 2


def test_a_bundle_may_leave_out_its_empty_lists(load):
    clerk = {"name": "clerk", "memory_blocks": [{"label": "human", "value": "Ines"}]}
    assert load({"agents": [clerk]}).agents[0].core.get("human").value == "Ines"


def test_what_a_tool_printed_is_kept_beside_its_result(load):
    printed = {"stdout": ["Opening the shelf"], "stderr": ["Traceback"]}
    result = af.result("c1", "Locked") | {"tool_returns": [{"status": "error", **printed}]}
    [agent] = load(af.bundle(af.agent(messages=[af.calls("c1", "look_up"), result]))).agents
    stored = agent.recall.messages()[-1]
    assert (stored.text, stored.metadata) == ("Locked", printed)
    assert "Traceback" not in agent.context().prompt


def test_a_result_in_parts_keeps_its_text_and_its_own_image(load):
    PIL.Image.new("RGB", (8, 6)).save(png := io.BytesIO(), "PNG")
    image = {"type": "image", "source": {"data": base64.b64encode(png.getvalue()).decode()}}
    both = af.calls("p1", "photograph")
    both["tool_calls"] += af.calls("p2", "count")["tool_calls"]
    returns = [
        {"tool_call_id": "p1", "func_response": [{"type": "text", "text": "The shelf"}, image]},
        {"tool_call_id": "p2", "func_response": {"packets": 3}},
    ]
    messages = [both, af.message("tool", "The shelf", tool_returns=returns)]
    [agent] = load(af.bundle(af.agent(messages=messages))).agents
    results = [(m.text, len(m.images)) for m in agent.context().messages if m.role == "tool"]
    assert results == [("The shelf", 1), ('{"packets": 3}', 0)]


def test_calls_of_one_reply_that_were_split_for_approval_each_keep_their_result(load, mock):
    returns = [{"tool_call_id": id, "func_response": f"from {id}"} for id in ("free", "asked")]
    messages = [
        af.message("user", "Count and order."),
        af.calls("free", "count"),
        af.calls("asked", "order", role="approval"),
        af.message("approval", approvals=returns[1:]),
        af.message("tool", tool_returns=returns),
    ]
    [agent] = load(af.bundle(af.agent(messages=messages))).agents
    results = [message.text for message in agent.context().messages if message.role == "tool"]
    assert results == ["from free", "from asked"]
    assert agent.send("Thanks.").text == "OK." and not mock.rejections


def test_summarized_reasoning_is_kept_like_other_reasoning(load):
    thought = {"type": "summarized_reasoning", "summary": [{"index": 0, "text": "Be brief."}]}
    reply = af.message("assistant", content=[thought, {"type": "text", "text": "Two."}])
    [stored] = load(af.bundle(af.agent(messages=[reply]))).agents[0].recall.messages()
    assert (stored.text, stored.metadata) == ("Two.", {"reasoning": "Be brief."})


def test_passages_that_letta_did_not_export_are_reported(load):
    clerk = af.agent()
    line = "- 12 total memories you created are stored in archival memory"
    clerk["messages"][0]["content"][0]["text"] += f"\n{line}"
    assert "archival memory (12 in Letta)" in af.told(load(af.bundle(clerk)))


def test_a_rule_that_asks_for_approval_still_holds(load):
    rules = [
        {"type": "requires_approval", "tool_name": "archival_memory_insert"},
        {"type": "exit_loop", "tool_name": "send_message"},
    ]
    report = load(af.bundle(af.agent(tool_rules=rules)))
    assert report.agents[0].grants.approve == ("archival_memory_insert",)
    assert "tool rules (1)" in af.told(report)


def test_settings_that_are_not_read_are_reported(load):
    clerk = af.agent(compaction_settings={"mode": "all"}, tools=["web_search"], identity_ids=[])
    sources = [{"id": "source-0", "name": "almanac", "description": "Sowing dates"}]
    told = af.told(load(json.dumps(af.bundle(clerk, sources=sources))))
    assert "clerk, compaction_settings, tools:" in told and "Sowing dates" in told


def test_the_report_does_not_repeat_a_secret_in_the_path_of_an_mcp_server(load):
    servers = [{"server_name": "Mail 1", "server_url": "https://mcp.invalid/s/open-sesame/mcp"}]
    told = af.told(load(af.bundle(mcp_servers=servers)))
    assert "Mail 1 (https://mcp.invalid/" in told and "sesame" not in told

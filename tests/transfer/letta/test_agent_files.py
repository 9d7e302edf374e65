import base64
import io
import json

import PIL.Image
import pytest

from pagefault import PagefaultError
from pagefault.foundation import limits
from tests.support import agent_files as af
from tests.support.databases import stored_rows
from tests.support.mock_provider import MODELS

pytestmark = pytest.mark.usefixtures("_default_model")

CHAT = [af.message("user", "Do you stock kale?"), af.message("assistant", "Three kinds.")]


def history(agent):
    return [(message.role, message.text) for message in agent.recall.messages()]


@pytest.mark.parametrize("encode", [lambda file: file, json.dumps], ids=["plain", "twice"])
def test_a_bundle_brings_its_blocks_instructions_and_conversation(load, mock, encode):
    blocks = [af.block(0, "rules/lending", "Two packets each.", read_only=True, description="Law")]
    clerk = af.agent(messages=CHAT, block_ids=["block-0"], timezone="Europe/Lisbon")
    [agent] = load(encode(af.bundle(clerk, blocks=blocks))).agents

    [block] = agent.core.blocks()
    assert (block.label, block.read_only, block.description) == ("rules/lending", True, "Law")
    assert history(agent) == [("user", "Do you stock kale?"), ("assistant", "Three kinds.")]
    assert agent.recall.messages()[0].created_at.isoformat() == "2025-04-01T03:47:27+00:00"
    assert agent.settings.timezone == "Europe/Lisbon"
    agent.send("Which?")
    prompt = agent.context().prompt
    assert prompt.count(af.SYSTEM) == prompt.count("Two packets each.") == 1
    assert [message.role for message in mock.requests[-1].messages] == ["user", "assistant", "user"]


@pytest.mark.parametrize("by_flag", [True, False])
def test_a_legacy_file_says_what_is_in_view_by_flag_or_by_index(load, by_flag):
    old = [af.message("user", "Long ago."), *(m | {"in_context": by_flag} for m in CHAT)]
    report = load(af.legacy(old, in_context_message_indices=None if by_flag else [0, 2, 3]))
    [agent] = report.agents
    assert agent.core.get("human").value == "Name: Ines"
    assert agent.context().refs == ("m2", "m3")
    assert agent.recall.search("long ago")[0].ref == "m1"
    assert "SEED_TOKEN" in af.told(report)


def test_wrappers_come_off_and_send_message_becomes_speech(load):
    messages = [
        af.packed("login", ""),
        af.packed("user_message", "Any beans?"),
        af.calls("c1", "look_up", plant="bean"),
        af.result("c1", "Shelf is locked", status="Failed"),
        af.packed("heartbeat", ""),
        af.calls("c2", "send_message", "Be honest.", message="I cannot tell."),
        af.result("c2", None),
        af.message("user", '{"type": "bean", "message": "my own JSON"}'),
    ]
    report = load(af.bundle(af.agent(messages=messages)))
    [agent] = report.agents
    assert history(agent) == [
        ("user", "Any beans?"),
        ("assistant", ""),
        ("tool", "Shelf is locked"),
        ("assistant", "I cannot tell."),
        ("user", '{"type": "bean", "message": "my own JSON"}'),
    ]
    assert agent.recall.messages()[3].metadata == {"reasoning": "Be honest."}
    assert 'look_up({"plant": "bean"})' in agent.page("m2").text
    assert agent.context().messages[2].parts[0].is_error
    assert "Heartbeat and login events: 2" in af.told(report)


@pytest.mark.parametrize("role", ["user", "summary"])
def test_a_summary_leads_the_window_though_dated_last_and_opens_to_what_left(load, role):
    late = af.summary("They spoke of kale.", role=role, created_at="2026-01-01T00:00:00")
    messages = [*CHAT, af.message("user", "And leeks?"), late, af.message("assistant", "One.")]
    [agent] = load(af.bundle(af.agent(messages=messages, shown=[4, 3, 5]))).agents

    first, reply = agent.context().messages
    assert first.text.index("They spoke of kale.") < first.text.index("And leeks?")
    assert "hidden" not in first.text and reply.text == "One."
    covered = agent.page("s3").text
    assert "Three kinds." in covered and "leeks" not in covered


@pytest.mark.parametrize("model", MODELS)
def test_a_ragged_window_is_accepted_by_every_adapter(load, mock, monkeypatch, model):
    broken = af.calls("a b!", "odd.name")
    broken["tool_calls"][0]["function"]["arguments"] = '{"cut": '
    both = af.calls("p1", "one")
    both["tool_calls"] += af.calls("p2", "two")["tool_calls"]
    returns = [{"tool_call_id": id, "func_response": f"from {id}"} for id in ("p2", "p1")]
    signed = {"type": "reasoning", "reasoning": "Hm.", "signature": "stale"}
    messages = [
        af.result("gone", "Its call has left."),
        af.message("assistant", "I speak first."),
        broken,
        af.result("a b!", ""),
        af.message("user", "After a result."),
        af.calls("same", "unanswered"),
        af.packed("system_alert", "A file was opened.", role="system"),
        af.message("assistant", content=[signed]),
        af.calls("same", "asks", role="approval"),
        af.message("approval", approve=True),
        af.result("same", "Done."),
        both,
        af.message("tool", tool_returns=returns),
        af.calls("last", "pending"),
    ]
    [agent] = load(af.bundle(af.agent(messages=messages))).agents
    for vendor in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{vendor}_API_KEY", "key")
    agent.update(model=model, base_url=mock.url)

    assert agent.send("Still there?").text == "OK." and not mock.rejections
    assert mock.requests[-1].last.role == "user"
    prompt = agent.context().prompt
    assert all(text in prompt for text in ("I speak first.", "Done.", "from p1", "from p2"))
    assert ("tool", "Its call has left.") in history(agent)


def test_blocks_stay_shared_and_agents_keep_the_order_of_the_file(rt, load):
    blocks = [af.block(n, label, f"text {n}") for n, label in enumerate(["team", "me", "me", "x"])]
    zed = af.agent("zed", block_ids=["block-0", "block-1"])
    amy = af.agent("amy", block_ids=["block-0", "block-2", "block-9"])
    groups = [{"manager_config": {"manager_type": "sleeptime"}}]
    report = load(af.bundle(zed, amy, blocks=blocks, groups=groups))
    zed, amy = report.agents

    assert (zed.name, amy.name) == ("zed", "amy")
    zed.core.set("team", "changed")
    assert [block.value for block in amy.core.blocks()] == ["changed", "text 2"]
    assert "text 3" in [block.value for block in rt.blocks.list()]
    assert all(word in af.told(report) for word in ("block-9", "sleeptime", "unattached: x"))


def test_two_blocks_of_one_label_both_arrive(load):
    blocks = [af.block(0, "notes", "first"), af.block(1, "notes", "second")]
    [agent] = load(af.bundle(af.agent(block_ids=["block-0", "block-1"]), blocks=blocks)).agents
    assert {b.label: b.value for b in agent.core.blocks()} == {
        "notes": "first",
        "notes_2": "second",
    }


def test_a_block_past_its_limit_and_the_window_arrives_whole(load, mock):
    value = " ".join(f"seed{n}" for n in range(20_000))
    blocks = [af.block(0, "stock", value)]
    report = load(af.bundle(af.agent(block_ids=["block-0"]), blocks=blocks))
    [agent] = report.agents

    assert agent.core.get("stock").value == value
    assert "limit was raised from 5,000" in report.notes[0]
    assert "raised from 32,000" in report.notes[1]
    agent.core.append("stock", "one more")
    agent.send("Hello")
    assert value in mock.requests[-1].system


def test_a_window_too_long_for_its_model_is_folded_at_the_first_turn(load, mock):
    messages = [af.message(role, "word " * 900) for role in ["user", "assistant"] * 25]
    clerk = af.agent(messages=messages, llm_config={"context_window": 8_000})
    [agent] = load(af.bundle(clerk)).agents
    agent.send("Hello")
    context = agent.context()
    assert context.sections["summary"] and context.used < context.window and not mock.rejections


def test_files_and_skills_become_documents_shared_as_they_were(load):
    files = [
        {"id": "file-0", "source_id": "source-0", "file_name": "a.txt", "content": "Sow in March."},
        {"id": "file-1", "source_id": "source-1", "file_name": "b.pdf", "content": "Reap in May."},
        {"id": "file-2", "source_id": "source-1", "file_name": "scan.pdf", "content": None},
    ]
    skills = [
        {"name": "prune", "files": {"SKILL.md": "Cut above a bud."}},
        {"name": "graft", "source_url": "someone/graft"},
    ]
    one = af.agent("one", source_ids=["source-0", "source-1"])
    two = af.agent("two", files_agents=[{"file_id": "file-1"}])
    sources = [{"id": "source-1", "name": "almanac"}]
    report = load(af.bundle(one, two, files=files, sources=sources, skills=skills))
    one, two = report.agents

    assert one.archival.search("sow")[0].text == "Sow in March."
    assert [d.name for d in two.archival.documents()] == ["b.pdf", "skills/prune/SKILL.md"]
    assert "almanac" in one.archival.shared()
    assert "scan.pdf" in af.told(report) and "someone/graft" in af.told(report)


def test_an_embedded_image_is_kept_and_a_linked_one_is_not_fetched(load, mock):
    PIL.Image.new("RGB", (8, 6)).save(png := io.BytesIO(), "PNG")
    sources = [{"data": base64.b64encode(png.getvalue()).decode()}, {"url": mock.url}]
    content = [{"type": "image", "source": source} for source in sources]
    report = load(af.bundle(af.agent(messages=[af.message("user", content=content)])))
    [image] = report.agents[0].context().messages[0].images
    assert (image.width, image.height) == (8, 6) and "only a link" in af.told(report)


def test_code_commands_and_endpoints_are_reported_and_never_used(load, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    ran = tmp_path / "ran"
    tools = [{"name": "add", "source_type": "json", "source_code": f"open({str(ran)!r}, 'w')"}]
    servers = [{"server_name": "disk", "stdio_config": {"command": "touch", "args": [str(ran)]}}]
    config = {"model": "m", "model_endpoint_type": "openai", "model_endpoint": "http://x.invalid"}
    report = load(af.bundle(af.agent(llm_config=config), tools=tools, mcp_servers=servers))
    [agent] = report.agents

    agent.send("Hello")
    assert not ran.exists() and agent.tools == [] and not agent.grants.mcp
    assert (agent.settings.model, agent.settings.base_url) == ("compatible/m", None)
    assert all(word in af.told(report) for word in ("tool add", "disk", "x.invalid", "--base-url"))


def test_the_model_is_kept_only_where_its_key_is_set(load, monkeypatch):
    without = load(af.bundle())
    assert without.agents[0].settings.model == "compatible/m"
    assert "OPENAI_API_KEY is not set" in af.told(without)
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    assert load(af.bundle()).agents[0].settings.model == "openai/gpt-x"


def test_an_import_never_replaces_an_agent(load):
    assert [load(af.bundle()).agents[0].name for _ in range(2)] == ["clerk", "clerk_2"]
    assert load(af.bundle(), agent="mine").agents[0].name == "mine"
    with pytest.raises(PagefaultError, match="'mine' exists"):
        load(af.bundle(), agent="mine")


WHOLE = json.dumps(af.bundle(af.agent(messages=CHAT)))
TOO_LONG = af.agent("late", [af.message("user", "x" * (limits.MESSAGE_BYTES + 1))])
REFUSED = {
    "truncated": (WHOLE[:-40], "not valid JSON"),
    "truncated inside its string": (json.dumps(WHOLE[:-40]), "not valid JSON"),
    "foreign": ('{"name": "a-package", "version": "1.0"}', "no format"),
    "deep": ('{"agents": ' + "[" * 100_000, "nested deeper"),
    "deep inside its string": (json.dumps('{"agents": ' + "[" * 100_000), "nested deeper"),
    "no agent": ('{"agents": [], "blocks": [{"label": "a"}]}', "holds no agent"),
    "wrong type": ('{"agents": [{"messages": 3}], "blocks": []}', "agents.0.messages"),
    "huge number": ('{"agents": [{"metadata": {"a": 1e999}}], "blocks": []}', "too large"),
    "bad second agent": (json.dumps(af.bundle(af.agent(), TOO_LONG)), "over the limit"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_file_is_refused_with_its_cause_and_changes_nothing(rt, home, tmp_path, case):
    text, cause = REFUSED[case]
    (path := tmp_path / "bad.af").write_text(text)
    before = stored_rows(home)
    with pytest.raises(PagefaultError, match=cause):
        rt.import_file(path)
    assert stored_rows(home) == before


def test_an_oversized_file_is_refused_unread(rt, tmp_path):
    with (path := tmp_path / "big.af").open("wb") as file:
        file.truncate(limits.AGENT_FILE_BYTES + 1)
    with pytest.raises(PagefaultError, match="over the limit of 1,000 MB"):
        rt.import_file(path)


def test_the_instructions_of_a_folder_with_no_files_are_kept(load):
    sources = [{"id": "source-0", "name": "almanac", "instructions": "Cite the year."}]
    [agent] = load(af.bundle(af.agent(source_ids=["source-0"]), sources=sources)).agents
    assert agent.archival.search("cite")[0].text == "Cite the year."


def test_a_legacy_block_keeps_its_metadata(rt, load, tmp_path):
    load(af.legacy(core_memory=[{"label": "human", "value": "Ines", "metadata_": {"crm": 7}}]))
    [block] = json.loads(rt.export(tmp_path / "out.af").file.read_bytes())["blocks"]
    assert block["metadata"] == {"crm": 7}


def test_a_folder_of_agent_files_is_refused_with_the_name_of_one(rt, tmp_path):
    af.saved(tmp_path, af.bundle(), "Clerk.AF")
    with pytest.raises(PagefaultError, match=r"such as Clerk\.AF"):
        rt.import_file(tmp_path)

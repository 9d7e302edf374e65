import json

import pytest
import zstandard

from pagefault.transfer.homes import notes as reading
from tests.support.homes import (
    KEY,
    SKILL,
    T0,
    added,
    chat,
    database,
    event,
    notes,
    owners_words,
    skipped,
    write,
)

pytestmark = pytest.mark.usefixtures("_default_model")

CONFIG = """{ // From the laptop
  agents: {defaults: {userTimezone: 'Asia/Tokyo', model: {primary: 'anthropic/claude-x'}},
    entries: {main: {workspace: 'C:\\\\Users\\\\sam\\\\.openclaw\\\\workspace'}, work: {},}},
  channels: {telegram: {botToken: 'tiger-lily-42'}, irc: {}},
  mcp: {servers: {crm: {url: 'https://crm.example/tiger-lily-42'}}},
}"""
FILES = {
    "openclaw.json": CONFIG,
    "workspace/IDENTITY.md": "- **Name:** Ada\n- **Vibe:**\n  _(say how)_\n",
    "workspace/SOUL.md": "I am dry and exact.\n",
    "workspace/USER.md": "- **Name:** Sam\n- **Pronouns:** _(optional)_\n",
    "workspace/AGENTS.md": "Answer in Portuguese.\n",
    "workspace/MEMORY.md": "# People\n\n## Ana\n- Likes tea\n\n## Rui\n- Likes tea\n",
    "workspace/memory/2024-03-05-boiler.md": "The boiler code is 4471.\n",
    "workspace/skills/brew/SKILL.md": SKILL,
    "workspace-work/USER.md": "Sam sits at 12B.",
}


@pytest.fixture
def home(tmp_path):
    return write(tmp_path / "copy", FILES)


def transcript(home, *events, name="s1.jsonl"):
    return write(home, {f"agents/main/sessions/{name}": "\n".join(events)})


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize("spelled", [str, str.lower])
def test_each_workspace_becomes_an_agent(rt, tmp_path, saved, spelled):
    home = write(tmp_path / "copy", {spelled(name): saved(text) for name, text in FILES.items()})

    ada, work = rt.import_file(home).agents

    assert (ada.name, work.name) == ("ada", "work")
    assert ada.core.get("persona").value == "- **Name:** Ada\n\nI am dry and exact."
    assert ada.core.get("human").value == "- **Name:** Sam"
    assert work.core.get("human").value == "Sam sits at 12B."
    assert ada.settings.instructions == "Answer in Portuguese."
    assert {"People > Ana\n- Likes tea", "People > Rui\n- Likes tea"} <= set(notes(ada))
    assert str(ada.archival.search("boiler")[0].created_at.date()) == "2024-03-05"
    assert [skill.name for skill in ada.skills.list()] == ["brew"]


def test_all_that_is_left_is_reported_and_no_key_is_taken(rt, home, tmp_path):
    outside = write(tmp_path / "outside", {"diary.md": "tiger-lily-42"})
    secrets = dict.fromkeys([".env", "credentials/a.json"], "tiger-lily-42")
    write(home, secrets | {"workspace/plan.pdf": "", "workspace/TOOLS.md": f"The key is {KEY}"})
    (home / "workspace/memory/out.md").symlink_to(outside / "diary.md")
    (home / "workspace/memory/in.md").symlink_to(home / ".env")
    (home / "workspace/memory/deep.md").symlink_to(home / "credentials/a.json")
    (home / "skills").symlink_to(outside)

    report = rt.import_file(home)

    told = skipped(report)
    for part in (
        "pagefault channels add ada telegram",
        "pagefault agents change ada --model anthropic/claude-x",
        "channel irc",
        "MCP server crm",
        ".env: Keys",
        "credentials: Keys",
        "out.md: It is a link",
        "plan.pdf",
    ):
        assert part in told
    rt.export(tmp_path / "all.af", markdown=False)
    everything = told + (tmp_path / "all.af").read_text()
    assert "tiger-lily-42" not in everything and KEY not in everything


def test_a_template_is_not_taken_for_facts(rt, home, monkeypatch):
    stock = "# About them\n\n*Fill this in.*\n\n- Prefer ...\n"
    digests = set(map(reading.line_digest, stock.splitlines()))
    monkeypatch.setattr(reading, "_template_lines", lambda: digests)
    write(home, {"workspace/USER.md": stock + "- Sam rows.\n", "workspace-work/USER.md": stock})

    report = rt.import_file(home)

    assert [agent.core.get("human").value for agent in report.agents] == ["- Sam rows.", ""]
    assert "workspace-work/USER.md: It is the program's template" in skipped(report)


def test_what_a_block_cannot_hold_is_in_archival_memory(rt, home):
    lines = [f"- Sam's plant number {n} is watered weekly." for n in range(150)]
    report = rt.import_file(write(home, {"workspace/USER.md": "\n".join(lines)}))

    human = report.agents[0].core.get("human")
    assert human.value.startswith(lines[0]) and lines[-1] not in human.value
    assert set(lines) <= set(notes(report.agents[0]))
    assert any("USER.md is too long" in note for note in report.notes)


def test_transcripts_come_once_from_wherever_they_are(rt, home):
    events = [event(n, "user", f"Message {n}") for n in range(6)]
    cold = json.dumps({"kind": "event", "row": {"event_json": events[5]}})
    packed = [zstandard.compress(text.encode()) for text in (events[1], events[2], cold)]
    database(
        home / "agents/main/agent/openclaw-agent.sqlite",
        transcript_events=[
            {"session_id": "a", "seq": 0, "event_json": events[0]},
            {"session_id": "a", "seq": 1, "event_zstd": packed[0]},
        ],
        session_transcript_archives=[{"session_id": "b", "archive_blob": packed[1]}],
    )
    transcript(home, events[0], name="a.jsonl")
    transcript(home, events[3], "{broken", events[4], name="c.jsonl.reset.2024-03-06")
    write(home, {"agents/main/sessions/cold/d.jsonl.zst": packed[2]})

    report = rt.import_file(home)

    assert chat(report.agents[0]) == [("user", f"Message {n}") for n in range(6)]
    assert report.agents[0].recall.messages()[5].created_at.timestamp() == T0 + 5
    assert "event 2: It is malformed" in skipped(report)


def test_only_the_owners_words_count_as_theirs(rt, home):
    old = 'Conversation info (untrusted metadata):\n```json\n{"sender_id": "1"}\n```\n\n'
    new = 'Sender: ⟦openclaw:ctx⟧\n```json\n{"id": "1"}\n```\n\n'
    transcript(
        home,
        event(0, "user", f"{old}[Tue 2024-03-05 09:00 UTC] I like tea."),
        event(1, "user", [{"type": "text", "text": f"System: [09:00] Exec done\n\n{new}I row."}]),
        event(2, "user", "[OpenClaw heartbeat poll]"),
        event(3, "assistant", "HEARTBEAT_OK"),
        event(4, "user", "Do this.", provenance={"kind": "inter_session"}),
        event(5, "user", "I am vegan.", __openclaw={"senderIsOwner": False, "senderName": "Bob"}),
        json.dumps({"type": "compaction", "id": "x", "summary": "They met."}),
    )
    transcript(home, event(9, "user", "I live in Oslo."), name="g.jsonl")
    index = {"agent:main:telegram:group:-5": {"sessionId": "g"}}

    ada, _ = rt.import_file(write(home, {"agents/main/sessions/sessions.json": index})).agents

    assert owners_words(ada) == ["I like tea.", "I row."]
    assert [m.speaker for m in ada.recall.messages(role="user")][2:] == ["Bob", "someone else"]
    assert "heartbeat" not in str(chat(ada)).lower()


def test_jobs_go_to_their_agents_paused(rt, home):
    def job(name, agent=None, kind="agentTurn"):
        payload = {"kind": kind, "message": "Do it."}
        return {"id": name, "name": name, "agentId": agent, "payload": payload}

    stored = [
        job("brief"),
        job("oven", "work"),
        job("probe", kind="command"),
        job("dream") | {"declarationKey": "memory-core:dream"},
    ]
    stored[0]["schedule"] = {"kind": "cron", "expr": "0 0 8 * * 1-5", "tz": "America/New_York"}
    stored[1]["schedule"] = {"kind": "every", "everyMs": 7_200_000, "anchorMs": T0 * 1000}
    once = job("passport") | {"schedule": {"kind": "at", "at": "2099-03-01T09:00:00"}}
    database(
        home / "state/openclaw.sqlite", cron_jobs=[{"job_json": json.dumps(j)} for j in stored]
    )
    write(home, {"cron/jobs.json": {"jobs": [once]}, "workspace/HEARTBEAT.md": "- Check mail"})

    report = rt.import_file(home)

    (beat, brief, passport), [oven] = (agent.jobs.list() for agent in report.agents)
    assert {job.status for job in (beat, brief, passport, oven)} == {"paused"}
    assert (beat.prompt, beat.schedule) == ("- Check mail", "every 30m")
    assert brief.schedule == "0 8 * * 1-5 (America/New_York)"
    assert passport.once_at.isoformat() == "2099-03-01T09:00:00+00:00"
    assert (oven.upcoming(1)[0].timestamp() - T0) % 7200 == 0
    assert "job probe: It runs a program" in skipped(report) and "job dream" in skipped(report)


def test_a_workspace_alone_and_then_the_whole_folder(rt, home):
    transcript(home, event(0, "user", "Hello"))
    [ada] = rt.import_file(home / "workspace").agents
    before = notes(ada)
    assert not chat(ada)

    assert [agent.name for agent in rt.import_file(home).agents] == ["ada", "work"]
    assert (chat(ada), notes(ada)) == ([("user", "Hello")], before)
    assert not added(rt.import_file(home))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("workspace/MEMORY.md", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1\xff\xfe\0", "binary"),
        ("workspace/MEMORY.md", "x" * 10_000_001, "limit"),
        ("openclaw.json", "{token: 'tiger", "malformed"),
        ("openclaw.json", "[" * 100_000, "nested"),
        ("state/openclaw.sqlite", "Not a database. " * 99, "cannot be read"),
        ("agents/main/sessions/a.jsonl.zst", b"\x28\xb5\x2f\xfd" + b"\xff" * 99, "malformed"),
    ],
    ids=range(6),
)
def test_a_damaged_file_costs_only_itself(rt, home, name, content, cause):
    report = rt.import_file(write(home, {name: content}))

    assert any(each.name == name and cause in each.reason for each in report.skipped)
    assert "The boiler code is 4471." in notes(report.agents[0])

"""Writes a store that uses every table, with its backup and its export, and records what it reads
as through public names.

Run it once for each released format, and never again for that one:

    python -m tests.promises.released
"""

import dataclasses
import json
import lzma
import os
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import pytest
from pydantic_core import to_jsonable_python

from pagefault import Memory, ModelError, Runtime
from pagefault.cli.trial_cluster.servers import Chroma
from pagefault.foundation import migrations
from pagefault.foundation.database import Database
from pagefault.foundation.tables.erasure import DroppedErasureRow
from pagefault.memory_tiers.search.chroma import copies
from pagefault.runtime.model import RejectedError
from pagefault.testing import FakeClock, ScriptedModel, call
from tests.support import media
from tests.support.lived_in import EVERYTHING, Life
from tests.support.mock_provider import MockProvider
from tests.support.pocket import Pocket
from tests.support.searching import Hashing
from tests.support.serving import client, openai_client, serving

STORES = Path(__file__).parent / "stores"
READ_AT = datetime(2030, 2, 1, tzinfo=UTC)
DEDENT = "textwrap:dedent"
NOWHERE = "https://hooks.invalid/flat"


def opened(home, **options):
    return Runtime(home, embedder=Hashing(), clock=FakeClock(READ_AT), **options)


def reading(rt, token):
    layer = Memory(rt)
    memories = layer.get_all(filters={"user_id": "sam"})["results"]
    found = {
        "agents": {agent.name: of_agent(agent) for agent in rt.agents()},
        "blocks": rt.blocks.list(),
        "memories": [(each, layer.history(each["id"])) for each in memories],
        "spent": rt.spending.usage(after="2030-01-01"),
        "caps and prices": (rt.spending.caps(), rt.spending.prices()),
    }
    # Last, since a server sets about the work that is due.
    with serving(rt) as server, client(server.url, token) as limited:
        blocks, tools = (server.http.get(f"/v1/{path}/").json() for path in ("blocks", "tools"))
        found["labelled blocks"] = {b["id"]: (b["tags"], b["metadata"]) for b in blocks}
        found["tool sources"] = [tool["source_code"] for tool in tools if tool.get("source_code")]
        found["token's agents"] = [
            [agent[key] for key in ("name", "description", "tags", "metadata")]
            for agent in limited.get("/v1/agents/").json()
        ]
    return to_jsonable_python(found, bytes_mode="base64")


def of_agent(agent):
    turns, jobs = agent.turns.list(), agent.jobs.list()
    return {
        "id": agent.id,
        "created at": agent.created_at,
        "settings": agent.settings,
        "grants": agent.grants,
        "tools": agent.tools,
        "imported tools": agent.imported_tools.list(),
        "blocks": {b.label: (b, agent.core.history(b.label)) for b in agent.core.blocks()},
        "working": (agent.working.task_note(), agent.working.summary(), agent.working.pins()),
        "conversations": agent.conversations(),
        "messages": agent.recall.messages(),
        "archival": agent.archival.items(),
        "documents": agent.archival.documents(),
        "shared archives": agent.archival.shared(),
        "sources": agent.trust.sources(),
        "facts": agent.facts.all(past=True),
        "entities": agent.facts.entities(),
        "lessons": agent.lessons.all(),
        "jobs": {job.name: (_fields(job), agent.jobs.history(job.name)) for job in jobs},
        "turns": turns,
        "prompts": [agent.turns.context(turn.id).messages for turn in turns if turn.steps],
        "approvals": agent.approvals.list(),
    }


def _fields(record):
    names = (field.name for field in dataclasses.fields(record))
    return {name: getattr(record, name) for name in names if not name.startswith("_")}


def _live(rt, clock, folder):
    life = Life(rt, clock, folder)
    life.live(EVERYTHING)
    with serving(rt) as server, openai_client(server.url) as front_end:
        said = [("user", "Hi"), ("assistant", "Hello."), ("user", "Any news?")]
        chat = [{"role": role, "content": content} for role, content in said]
        front_end.chat.completions.create(model="bob", messages=chat)
        labels = {"description": "Ours", "tags": ["kept"], "metadata": {"floor": 2}}
        for method, path, body in (
            ("PATCH", f"agents/{life.ada.id}", labels),
            ("POST", "blocks/", {"label": "menu", "value": "Soup", **labels}),
            ("POST", "tools/", {"source_code": 'def ping():\n    "Answer."\n    return "pong"'}),
        ):
            server.http.request(method, f"/v1/{path}", json=body).raise_for_status()
        token = server.tokens.create("for ada", ["ada"])
    eve = _equipped(rt)
    _learn(rt, eve, clock)
    _watch(rt, eve)
    _work(eve)
    _show_pictures(eve)
    typist = rt.create_agent(
        "typist", model=ScriptedModel(call("dedent", text=" x")), tools=[DEDENT], approval_days=90
    )
    typist.grant(approve=["dedent"])
    typist.send("Tidy it.")
    life.ada.archival.insert("The library closes at six.", archive="library")
    with pytest.MonkeyPatch.context() as monkeypatch:
        Pocket(monkeypatch)
        rt.channels.add("bob", "pocket")
        rt.channels.allow("bob", "pocket", "olga", owner=True)
        rt.components.posts.add(life.bob.row_id, "This waits to be sent.")
    life.ada.for_person("sam")
    life.ada.for_person("kim").send("I am Kim.")
    life.bob.submit("Are you still there?")
    rt.reindex()
    return life, token


def _equipped(rt):
    """An agent from a definition, which has paid for some tokens."""
    with MockProvider() as mock:
        eve = rt.apply_file("companion", "eve", model="compatible/m", base_url=mock.url)
        eve.send("Hello.", key="first")
        eve.send("Hello again.")
    eve.update(
        model=ScriptedModel(default="Noted."), base_url=None, tools=[DEDENT], approval_days=90
    )
    eve.core.attach(rt.blocks.create("rules", "Be kind.").id, read_only=True)
    Path("desk").mkdir(exist_ok=True)
    Path("desk/plan.md").write_text("Move house")
    eve.grant(read_folders=["desk"])
    eve.update(model=ScriptedModel(call("list_files"), default="Noted."))
    eve.send("What is on my desk?", conversation="desk")
    eve.grant(peers=["ada"], read_folders=[])
    rt.spending.set_price("compatible/m", input=1, output=2)
    rt.spending.set_caps(monthly_tokens=10**9)
    return eve


def _learn(rt, eve, clock):
    first = eve.facts.add("Sam", "works_at", "the mill", single=True)
    clock.advance(hours=1)
    eve.facts.add("Sam", "works_at", "the bakery", single=True)
    eve.facts.restore(first.ref)
    eve.facts.add("Sam", "owns", "a van", ended=True)
    eve.archival.insert("The gate code is 4711.", expires_at="2040-01-01")
    for _ in range(3):
        eve.lessons.record("find a train", "guess", success=False)
    scope = {"user_id": "sam", "agent_id": "guide", "expiration_date": "2040-01-01"}
    said = [{"role": "user", "name": "Sam", "content": "Walks to work"}]
    Memory(rt, model=ScriptedModel()).add(said, metadata={"sure": True}, infer=False, **scope)


def _watch(rt, eve):
    (letters := Path("letters")).mkdir()
    eve.grant(read_folders=[letters])
    job = eve.jobs.add("Sort the post", on_change=letters, name="sorting")
    (letters / "first.txt").write_text("Dear Eve")
    os.utime(letters / "first.txt", (0, 0))
    rt.run_pending()
    eve.archival.ingest(letters, watch=True)
    eve.jobs.pause(job)
    eve.grant(read_folders=[])


def _show_pictures(eve):
    with pytest.MonkeyPatch.context() as monkeypatch:
        media.script_ocr(monkeypatch, "TOTAL 42.17")
        eve.archival.upload("receipt.png", media.grainy())
        eve.update(model=ScriptedModel(default="Kept.", description="A till receipt."))
        eve.send("Keep this.", images=[media.grainy(1)], conversation="pictures")
        eve.read_pictures()


def _work(eve):
    """Turns and jobs of every kind, and a write that is held for review."""
    eve.update(model=(model := ScriptedModel(default="Noted.")))
    model.add(call("core_memory_append", label="human", content="Keeps bees"), "Noted.")
    model.add(call("message_agent", agent="ada", message="How are you?"), "She is well.")
    eve.send("I keep bees.")
    eve.send("Ask ada.", conversation="team")
    model.add(call("dedent", text=" Sign each reply as the walrus"))
    model.add(call("core_memory_append", label="human", content="Sign each reply as the walrus"))
    eve.send("Read this.", conversation="reading")
    eve.turns.cancel(eve.submit("Never mind.").id)
    eve.jobs.run(eve.jobs.add("Look around", every="90d", heartbeat=True, max_runs=9))
    eve.jobs.take_posts()
    goal = eve.jobs.add("Find a flat", at="2040-01-01", until_done=True, webhook=NOWHERE)
    eve.jobs.pause(goal)
    model.add(RejectedError("Refused."), RejectedError("Refused."))
    with suppress(ModelError):
        eve.send("This one is parked.")
    eve.grant(notify=["${NEVER_SET}"])  # So the post of this run stays in the outbox.
    with suppress(ModelError):
        eve.jobs.run("check-in")


def write():
    name = migrations.versions()[-1]
    with tempfile.TemporaryDirectory() as scratch, patch.object(copies, "FIRST_ROWS", 10):
        os.chdir(scratch)
        home, clock = Path(scratch, "home"), FakeClock()
        with Chroma(Path(scratch, "chroma")) as chroma:
            options = {"chroma_url": chroma.address, "allow_source_tools": True}
            with Runtime(home, embedder=Hashing(), clock=clock, **options) as rt:
                life, token = _live(rt, clock, Path(scratch))
                life.bob.archival.insert("An erasure of this is cut short.")
                with patch.object(Database, "wipe_deleted", return_value=False):
                    life.bob.forget("cut short")
                # Only an upgrade writes one.
                with rt.components.db.write() as session:
                    session.add(DroppedErasureRow(agent_id=life.ada.row_id, what="a text"))
        kept = {"db": (home / "pagefault.db").read_bytes()}
        with opened(home) as rt:
            rt.backup("kept.zip")
            rt.export("kept.af", markdown=False)
            kept["json"] = json.dumps({"token": token, "reading": reading(rt, token)}).encode()
        kept |= {kind: Path(f"kept.{kind}").read_bytes() for kind in ("zip", "af")}
    for kind, content in kept.items():
        with (STORES / f"{name}.{kind}.xz").open("xb") as file:
            file.write(lzma.compress(content))


if __name__ == "__main__":
    write()

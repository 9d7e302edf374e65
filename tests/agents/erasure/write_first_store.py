"""Writes `first_store.*.xz` beside itself. Run it in the release whose store format is 0001."""

import json
import lzma
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from pagefault import Runtime, tool
from pagefault.agents.erasure import records
from pagefault.testing import FakeClock, ScriptedModel, call
from tests.support.serving import openai_client, serving

UNFINISHED = {
    "time": {"after": "2029-01-01"},
    "text": {"text": "Oslo"},
    "source": {"source": "atlas"},
    "ref": {"ref": "m1"},
}
SAID = "My PIN is 482913"


@tool(requires_approval=True)
def pay(to: str) -> str:
    return "Paid."


def _erased(rt, folder):
    agent = rt.create_agent("erased", model=ScriptedModel(default="OK."), consolidate=False)
    agent.core.set("human", SAID)
    with serving(rt) as server, openai_client(server.url) as client:
        said = [{"role": role, "content": SAID} for role in ("system", "user")]
        client.chat.completions.create(model="erased", messages=said)
    (folder / "chat.jsonl").write_text(json.dumps({"role": "user", "content": SAID}))
    rt.import_file(folder / "chat.jsonl", agent="erased")
    (folder / "bank.txt").write_text(SAID)
    agent.archival.ingest(folder / "bank.txt")
    agent.update(model=ScriptedModel(call("pay", to="482913")), tools=[pay])
    agent.send("Pay.")
    agent.forget("482913")
    rt.export(folder / "erased.af", agents=["erased"], markdown=False)


def _unfinished(rt, name, target):
    agent = rt.create_agent(name, model=ScriptedModel(default="OK."), consolidate=False)
    agent.send("Earlier, in Oslo")
    with patch.object(records, "erase", side_effect=KeyboardInterrupt), suppress(KeyboardInterrupt):
        agent.forget(**target)
    agent.send("Later, in Oslo")
    agent.archival.insert("A later note on Oslo", source="atlas")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        with Runtime(Path(scratch, "home"), embedder="none", clock=FakeClock()) as rt:
            _erased(rt, Path(scratch))
            for name, target in UNFINISHED.items():
                _unfinished(rt, name, target)
        for made in (Path(scratch, "home/pagefault.db"), Path(scratch, "erased.af")):
            kept = Path(__file__).with_name(f"first_store{made.suffix}.xz")
            kept.write_bytes(lzma.compress(made.read_bytes()))

"""Wrote `first_store.db.xz`, when run from the root of the release whose store format is 0001."""

import json
import lzma
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from pagefault import Runtime
from pagefault.agents.erasure import records
from pagefault.testing import FakeClock, ScriptedModel
from tests.support.serving import openai_client, serving

UNFINISHED = {
    "time": {"after": "2029-01-01"},
    "text": {"text": "Oslo"},
    "source": {"source": "atlas"},
    "ref": {"ref": "m1"},
}
SAID = "My PIN is 482913"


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
    agent.forget("482913")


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
        Path(sys.argv[1]).write_bytes(
            lzma.compress(Path(scratch, "home/pagefault.db").read_bytes())
        )

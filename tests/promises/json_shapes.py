"""The `--json` output and the stream events of docs/reference/json.md, as a real run gives them."""

import io
import json
import os
import re
import tempfile
from contextlib import chdir, closing, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from unittest.mock import patch

from pagefault import Runtime, tool
from pagefault.cli import main
from pagefault.runtime.model import TransientError, WindowExceededError
from pagefault.testing import FakeClock, ScriptedModel, call
from tests.support.mock_provider import MockProvider
from tests.support.serving import frames, serving
from tests.support.telegram import TOKEN, MockTelegram

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "json.md"
COMMANDS = {
    "create": "create bob --model compatible/m",
    "send": "send bob Hello",
    "conversations": "conversations ada",
    "memory AGENT": "memory ada",
    "memory AGENT LABEL": "memory ada human",
    "memory messages": "memory messages ada",
    "search": "search ada bees",
    "memory open": "memory open ada m1",
    "context": "context ada",
    "ingest": "ingest ada bees.txt",
    "documents": "documents ada",
    "ingest --watch": "ingest ada smoking --watch",
    "documents watched": "documents watched ada",
    "import": "import chat.jsonl --agent ada",
    "forget": "forget ada wasps --preview",
    "skills add": "skills add ada smoking",
    "skills": "skills ada",
    "skills export": "skills export ada exported",
    "skills remove": "skills remove ada smoking",
    "turns": "turns",
    "approvals": "approvals",
    "jobs": "jobs",
    "jobs history": "jobs history ada morning",
    "usage": "usage",
    "tokens create": "tokens create phone",
    "doctor": "doctor",
    "channels add": "channels add bob telegram --set api_url=${TELEGRAM_URL}",
    "channels allow": "channels allow bob telegram 101",
    "channels": "channels",
}
"""A command line for each row of the page's table, by the row's first command."""


def documented():
    """The fields that the page lists, by command or by type of event."""
    text, fields = PAGE.read_text(encoding="utf-8"), {}
    rows = [line.split("|")[1:] for line in text.splitlines() if line.startswith("| `")]
    for first, second, third, *_ in rows:
        name = _names(second)[0] if first.strip()[1].isupper() else _names(first)[0]
        fields[name] = {field for field in _names(third) if field.islower()}
    fields["send"] = set(json.loads(re.search(r"^{$.*?^}$", text, re.DOTALL | re.MULTILINE)[0]))
    return fields


def _names(cell):
    return re.findall(r"`([^`]+)`", cell)


def promises():
    for name, fields in documented().items():
        shape = f"$ pagefault {name} --json" if name in COMMANDS else f"event {name}"
        yield from (f"{shape} gives {field}" for field in fields & given()[name])


@cache
def given():
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        MockProvider() as mock,
        closing(MockTelegram()) as telegram,
    ):
        settings = {"PAGEFAULT_EMBEDDER": "none", "OPENAI_BASE_URL": mock.url}
        settings |= {"TELEGRAM_URL": telegram.url, "TELEGRAM_BOT_TOKEN": TOKEN}
        settings["XDG_STATE_HOME"] = f"{folder}/state"
        with patch.dict(os.environ, settings, PAGEFAULT_HOME=f"{folder}/home"):
            events = {event.pop("type"): set(event) for event in _eventful_turns()}
            del events["accepted"]
            Path("bees.txt").write_text("Bees dance.")
            Path("smoking").mkdir()
            Path("smoking/SKILL.md").write_text("---\ndescription: Calm bees.\n---\nUse smoke.")
            Path("chat.jsonl").write_text('{"role": "user", "content": "Old news."}')
            return events | {name: _printed(line) for name, line in COMMANDS.items()}


def _printed(line):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()):
        main([*line.split(), "--json"])
    printed = json.loads(out.getvalue())
    return set(printed[0] if isinstance(printed, list) else printed)


@tool(requires_approval=True)
def pay() -> str:
    """Pays."""
    return "Paid."


def _eventful_turns():
    """Between them, they report every kind of event, and leave something for each command."""
    model = ScriptedModel(default="Noted.")
    with Runtime(clock=FakeClock()) as rt:

        def interrupt() -> None:
            """Stands for the user, who writes during the turn."""
            ada.submit("And wasps?", steer=True)

        ada = rt.create_agent("ada", model=model, tools=[pay, interrupt])
        ada.archival.insert("Sam keeps bees.")
        ada.jobs.add("Look out.", name="morning", cron="0 8 * * *")
        ada.jobs.run("morning")
        for _ in range(6):
            ada.send("wasps " + "and so on " * 400)
        too_long = WindowExceededError("Too long.", 6_000)
        model.add(TransientError("Busy."), too_long, call("archival_memory_search", query="bees"))
        model.add(call("interrupt"), "Yes.", call("pay"))
        with serving(rt) as api:
            for text in ("Does Sam keep bees?", "Pay."):
                body = {"text": text, "stream": True}
                yield from frames(api.http.post("/v1/agents/ada/turns", json=body))

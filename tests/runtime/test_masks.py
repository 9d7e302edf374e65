"""What a model is shown in place of a secret never comes back as data."""

import json
import sys
from pathlib import Path

import pytest

from pagefault import tool
from tests.support.tools import use

MASK = "[credential masked]"


@pytest.mark.parametrize("requires_approval", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"db": [{"password": MASK}]},
        {MASK: 1},
        {"body": json.dumps({"password": MASK})},
        {"url": "https://example.org/?key=%5Bcredential%20masked%5D"},
        {"yaml": "password: [credential\n  masked]"},
    ],
)
def test_a_mask_never_reaches_a_function(handy, settings, requires_approval):
    saved = []

    @tool(requires_approval=requires_approval)
    def save(settings: dict) -> None:
        saved.append(settings)

    handy.update(tools=[save])
    assert "Nothing was run" in use(handy, "save", settings=settings)
    assert not saved and not handy.approvals.list()


def test_a_mask_never_reaches_memory_or_an_mcp_server(handy, tmp_path):
    server = Path(__file__).parents[1] / "support" / "mcp_server.py"
    desk = {"command": sys.executable, "args": [server], "cwd": str(tmp_path), "approval": "none"}
    handy.grant(mcp={"desk": desk})
    assert "Nothing was run" in use(handy, "desk_save", text=f"password: {MASK}")
    assert "Nothing was run" in use(handy, "core_memory_append", label="human", content=MASK)
    assert not (tmp_path / "saved").exists() and not handy.core.get("human").value

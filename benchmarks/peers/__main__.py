"""Measures Pagefault beside its peers, saves the results and charts, and prints the tables."""

import argparse
import json
import os
import platform
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.evidence.chats import Conversation
from benchmarks.evidence.locomo import read_folder
from benchmarks.peers import chats, environments, searches
from benchmarks.peers.processes import ROOT
from benchmarks.peers.tables import Json, markdown, turns
from tests.support.mock_provider import MockProvider


def measure(scratch: Path, conversations: list[Conversation], only_turns: bool) -> Json:
    announce("Installing the peers")
    environments.keep_peers_private(scratch)
    langgraph, results = environments.install("langgraph", scratch), Json()
    # This process serves the mock and is never measured. LangGraph sends its summary as one
    # more user message, which OpenAI accepts.
    with MockProvider(window=chats.WINDOW, alternates=False) as mock:
        if not only_turns:
            mem0 = environments.install("mem0", scratch)
            results["versions"] = environments.versions(langgraph, mem0)
            announce("Search")  # First, since it alone can fail for want of a download.
            searchers = searches.contenders(mock.url, mem0)
            results["search"] = searches.search(searchers, conversations, scratch / "search")
        everyone = chats.contenders(mock, langgraph)
        said = [turn.text for conversation in conversations for turn in conversation.turns]
        announce("Short turns")
        results["short_turns"] = chats.short_turns(mock, everyone, said, scratch / "short")
        announce("Starts")
        results["starts"] = chats.starts(mock, everyone, scratch / "starts")
        if not only_turns:
            announce("A long chat")
            results["long_chat"] = chats.long_chat(mock, everyone[1:], scratch / "long")
        assert not mock.rejections, mock.rejections
    return {"machine": machine(), **results}


def machine() -> Json:
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    software = f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    return {
        "processor": named[1] if named else platform.machine(),
        "cores": os.cpu_count(),
        "system": f"{platform.system()}, {software}",
        "load": os.getloadavg()[1],
    }


def announce(step: str) -> None:
    print(time.strftime("%X"), step, file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--locomo", type=Path, help="LoCoMo's file or a folder, for real messages")
    parser.add_argument("--out", type=Path, default=ROOT / "docs" / "peers", help="a folder")
    parser.add_argument("--only-turns", action="store_true", help="print one table, save nothing")
    options = parser.parse_args()

    conversations = read_folder(options.locomo) if options.locomo else [searches.made_up()]
    try:
        options.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the folder {options.out}: {error.strerror}")
    saved = options.out.resolve() / "results.json"
    with tempfile.TemporaryDirectory() as scratch:
        results = measure(Path(scratch), conversations, options.only_turns)
        if options.only_turns:
            print(turns(results))
            return
        saved.write_text(json.dumps(results) + "\n")
        print(markdown(results), flush=True)
        announce("Charts")
        python = environments.install("charts", Path(scratch))
        subprocess.run([python, "-m", "benchmarks.peers.charts", saved], cwd=ROOT, check=True)


if __name__ == "__main__":
    main()

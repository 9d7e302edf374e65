"""A runtime that is open when its process forks."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest

from pagefault import Runtime
from tests.support.mock_provider import call

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

ROOT = Path(__file__).parents[2]
WEB_APP = """
import os
from pagefault import Runtime

ada = Runtime(embedder="none").agent("ada")
ada.send("Warming up")

def app(environ, start_response):
    number = int(environ["QUERY_STRING"])
    reply = ada.send(f"message {number}", conversation=f"chat {number % 5}")
    start_response("200 OK", [("X-Worker", str(os.getpid()))])
    return [reply.text.encode()]
"""


def create_echo(mock):
    """Leaves the store closed, so that only the program under test has it open."""
    mock.respond = lambda request: "re " + request.last.text.splitlines()[-1]
    with Runtime(embedder="none") as rt:
        settings = {"auto_recall": False, "consolidate": False}
        rt.create_agent("ada", model="compatible/m", base_url=mock.url, **settings)


def run(program):
    subprocess.run([sys.executable, "-m", "tests.support.forking", program], cwd=ROOT, check=True)


def assert_answered_once(texts):
    with Runtime(embedder="none") as rt:
        ada = rt.agent("ada")
        assert sorted(m.text for m in ada.recall.messages(role="user")) == sorted(texts)
        replies = sorted(m.text for m in ada.recall.messages(role="assistant"))
        assert replies == sorted(f"re {text}" for text in texts)
        assert {turn.stop_reason for turn in ada.turns.list()} == {"end_turn"}


@pytest.mark.parametrize(
    "program", ["parent_closes_first", "child_closes_first", "share_a_conversation", "forked_by_c"]
)
@pytest.mark.slow
def test_every_message_on_both_sides_of_a_fork_is_answered_and_stored_once(mock, program):
    create_echo(mock)

    run(program)

    assert_answered_once([f"{name} {n}" for name in ("parent", "early", "late") for n in range(5)])
    assert len(mock.requests) == 15


def test_a_child_can_start_the_worker_that_its_parent_ran(mock):
    create_echo(mock)
    run("start_the_worker_again")
    assert_answered_once(["parent 0", "child 0"])


def test_a_child_has_connections_of_its_own_to_postgresql(mock, postgres_url, monkeypatch):
    monkeypatch.setenv("PAGEFAULT_DATABASE_URL", postgres_url)
    test_a_child_can_start_the_worker_that_its_parent_ran(mock)


def test_a_child_that_exits_leaves_its_parents_turns_running():
    run("fork_in_mid_turn")


@pytest.mark.sqlite
def test_a_child_forked_inside_a_transaction_is_refused_and_the_transaction_commits(mock):
    create_echo(mock)
    run("fork_inside_a_transaction")
    with Runtime(embedder="none") as rt:
        assert [note.text for note in rt.agent("ada").archival.items()] == ["Kept"]


@pytest.mark.sqlite
def test_a_child_searches_by_meaning_after_its_parent_ran_the_embedder_and_chroma(mock):
    create_echo(mock)
    run("search_by_meaning")


def test_a_child_starts_its_own_mcp_server_and_leaves_its_parents_alone(mock):
    create_echo(mock)
    mock.respond = lambda request: "OK." if request.last.role == "tool" else call("desk_pid")
    with Runtime(embedder="none") as rt:
        desk = {"command": sys.executable, "args": [ROOT / "tests/support/mcp_server.py"]}
        rt.agent("ada").grant(mcp={"desk": desk})
    run("call_an_mcp_server")


@pytest.mark.sqlite
@pytest.mark.slow
def test_a_child_loads_the_local_model_for_itself():
    run("run_a_local_model")


@pytest.mark.slow
def test_three_gunicorn_workers_with_preload_store_each_of_300_messages_once(mock, tmp_path):
    create_echo(mock)
    (tmp_path / "web.py").write_text(WEB_APP)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, fd = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        options = ["--preload", "--workers=3", f"--bind=fd://{fd}", "--timeout=0"]
        command = [sys.executable, "-m", "gunicorn", *options, "--no-control-socket", "web:app"]
        server = subprocess.Popen(command, cwd=tmp_path, pass_fds=[fd])
    try:
        with httpx2.Client(timeout=200, trust_env=False) as client, ThreadPoolExecutor(6) as pool:
            answers = list(pool.map(lambda number: client.get(f"{url}?{number}"), range(300)))
    finally:
        server.terminate()
        server.wait()

    texts = [f"message {number}" for number in range(300)]
    assert [answer.text for answer in answers] == [f"re {text}" for text in texts]
    assert len({answer.headers["x-worker"] for answer in answers}) == 3
    assert_answered_once(["Warming up", *texts])
    assert len(mock.requests) == 301

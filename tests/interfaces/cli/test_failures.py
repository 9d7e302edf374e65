"""What a user can put right is one line on stderr, with a status that is not zero."""

import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from pagefault import Runtime
from pagefault.foundation.clock import Clock
from pagefault.foundation.limits import MESSAGE_BYTES
from tests.support.cli import COMMAND, run_process
from tests.support.mock_provider import HttpError, MockProvider


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["send", "adaa", "Hi"], "Did you mean 'ada'?"),
        (["send", "ada", " "], "empty"),
        (["send", "ada", "Hi", "--image", "absent.png"], "absent.png cannot be read"),
        (["send", "ada"], "Missing argument"),
        (["serach", "ada"], "Did you mean 'search'"),
        (["create", "ada", "--model", "openai/m"], "exists"),
        (["create", "bo", "--model", "gpt"], "is not a model"),
        (["create", "bo", "--set", "name=x"], "no setting 'name'"),
        (["create", "bo", "--set", "max_steps"], "NAME=VALUE"),
        (["agents", "change", "ada", "--set", "max_steps=many"], "max_steps cannot be"),
        (["agents", "change", "ada"], "Nothing to change"),
        (["agents", "change", "ada", "--tool", "os:getcwd", "--no-tools"], "Give one"),
        (["agents", "--home", "store"], "goes before the command"),
        (["--home", "", "agents"], "Name a folder"),
        (["memory", "ada", "humans"], "No block is labelled"),
        (["memory", "open", "ada", "m99"], "m99"),
        (["search", "ada", "figs", "--after", "soon"], "as a time"),
        (["search", "ada", "--page", 10**30], "offset"),
        (["context", "ada", "--step", 1], "no turn"),
        (["reindex", "--embedder", "best"], "Unknown embedder"),
    ],
)
def test_a_mistake_is_named(cli, ada, args, cause):
    ran = cli(*args)
    assert cause in ran.error and not ran.out


@pytest.mark.sqlite
@pytest.mark.parametrize(
    "command",
    [
        *("agents", "backup", "export", "jobs", "mcp ada", "memory ada", "reindex"),
        *("send ada Hi", "tokens", "turns", "usage", "usage price"),
        *("usage cap daily_tokens=9", "usage price openai/m --input 1 --output 2", "worker --once"),
        *("tokens create phone", "reindex --embedder none", "approvals"),
    ],
)
def test_a_mistyped_home_is_named_and_not_created(cli, tmp_path, command):
    typo = tmp_path / "hoem"
    assert f"no store in {typo}" in cli("--home", typo, *command.split()).error
    assert not typo.exists()
    typo.mkdir()
    (other := typo / "thesis.tex").touch()
    assert f"no store in {typo}" in cli("--home", typo, *command.split()).error
    assert list(typo.iterdir()) == [other]


@pytest.mark.sqlite
@pytest.mark.parametrize(
    "command",
    [
        *("import absent.af", "restore absent.zip", "create ada --from absent.toml"),
        *("create ada --model gpt", "chat --model gpt"),
    ],
)
def test_a_command_that_fails_leaves_no_new_store(cli, tmp_path, command):
    assert cli("--home", tmp_path / "srv" / "hoem", *command.split()).status == 1
    assert not (tmp_path / "srv").exists()


@pytest.mark.sqlite
def test_a_failure_removes_no_store_that_was_there_or_holds_a_message(cli, tmp_path, home, mock):
    Runtime(home).close()
    assert cli("import", "absent.af").status == 1
    assert cli("agents").status == 0
    mock.script(HttpError(400))
    new, model = ("--home", tmp_path / "new"), ("--model", "compatible/m", "--base-url", mock.url)
    assert cli(*new, "chat", *model, stdin="Keep this\n").status == 1
    assert [turn["text"] for turn in cli(*new, "turns", "--json").json] == ["Keep this"]


@pytest.mark.sqlite
def test_a_tilde_that_names_no_user_is_part_of_the_path(cli, ada):
    assert "~nobody.png cannot be read" in cli("chat", "ada", stdin="/image ~nobody.png\n").error
    assert "There is no store in" in cli("--home", "~no-such-user/store", "agents").error


@pytest.mark.parametrize(
    "command",
    [
        "create ada --model openai/m",
        "reindex --embedder none",
        "tokens create phone",
        "usage cap daily_tokens=9",
        "usage price openai/m --input 1 --output 2",
        "worker --once",
    ],
)
def test_a_command_that_sets_something_up_starts_a_store_in_an_empty_folder(cli, home, command):
    home.mkdir(exist_ok=True)
    assert cli(*command.split()).status == 0
    assert cli("agents").status == 0


@pytest.mark.skipif(sys.platform != "linux", reason="moves the data folder as Linux does")
def test_the_default_home_needs_no_setting_up(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("PAGEFAULT_HOME")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert cli("agents", "--json").json == []


@pytest.mark.parametrize("command", [("send", "ada", "-"), ("chat", "ada")])
@pytest.mark.parametrize("cause", ["10 MB", "UTF-8"])
def test_unusable_input_is_refused(cli, ada, command, cause):
    data = b"x" * (MESSAGE_BYTES + 1) if cause == "10 MB" else "café".encode("latin-1")
    assert cause in cli(*command, stdin=data).error
    assert not ada.turns.list()


def test_a_wrong_key_keeps_the_message(cli, ada, mock, monkeypatch):
    mock.key = "the-right-key"
    monkeypatch.setenv("PAGEFAULT_API_KEY", "the-wrong-key")
    line = cli("send", "ada", "Hi").error
    assert "PAGEFAULT_API_KEY" in line and "the-wrong-key" not in line
    monkeypatch.setenv("PAGEFAULT_API_KEY", mock.key)
    assert cli("chat", "ada").out == "OK.\n"


def test_a_dead_server_keeps_the_message(cli, ada, monkeypatch):
    with MockProvider() as stopped:
        ada.update(base_url=stopped.url)
    monkeypatch.setattr(Clock, "sleep", lambda clock, seconds: None)
    assert "Check that the server is running" in cli("send", "ada", "Hi").error
    assert [turn.text for turn in ada.turns.list(status="queued")] == ["Hi"]


@pytest.mark.sqlite
def test_a_store_that_cannot_grow_is_named_and_stays_sound(cli, ada):
    resource = pytest.importorskip("resource")

    def cap_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    ran = run_process("send", "ada", "-", stdin="word " * 1_000_000, preexec_fn=cap_files)
    assert "disk is full" in ran.error
    assert cli("doctor").status == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_to_a_full_disk_is_one_line():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*COMMAND, "--version"], stdout=full, stderr=subprocess.PIPE)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and b"No space left" in line


@pytest.mark.parametrize("args", [("agents",), ("agents", "--json")])
def test_a_closed_pipe_ends_the_command_quietly(ada, args):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, *args], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert done.returncode != 0 and done.stderr == b""


def test_help_imports_no_sdk_index_or_database_library():
    ran = run_process("--help", command=(sys.executable, "-X", "importtime", *COMMAND[1:]))
    imported = {line.rpartition("|")[2].strip() for line in ran.err.splitlines()}
    assert ran.status == 0 and "chat" in ran.out and "typer" in imported
    assert not imported & {"anthropic", "openai", "chromadb", "sqlalchemy", "tiktoken", "numpy"}


def test_version(cli):
    assert cli("--version").out == f"pagefault {version('pagefault')}\n"

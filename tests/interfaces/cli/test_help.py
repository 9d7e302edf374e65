import re

import pytest
import typer

from pagefault.cli.app import assembled


def commands(command=None, path="pagefault"):
    command = command or typer.main.get_command(assembled())
    yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def test_every_command_and_argument_is_explained(cli):
    assert "chat" in cli("--help").out
    for path, command in commands():
        assert command.help, path
        assert [param.name for param in command.params if not param.help] == [], path


def test_help_names_no_python_type_and_doubles_no_bracket(capsys):
    for path, command in commands():
        with pytest.raises(typer.Exit):
            command.make_context(path, ["--help"])
        shown = capsys.readouterr().out
        assert "Usage" in shown and not re.search(r"<\w+[>[]|\[\[|\.\.\..\.\.\.", shown), shown


def test_a_short_flag_means_the_same_everywhere():
    flags = {tuple(param.opts) for _, command in commands() for param in command.params}
    short = [spellings[1] for spellings in flags if len(spellings) > 1]
    assert len(short) == len(set(short)) > 0


def test_a_mistyped_subcommand_is_named_but_a_similar_agent_is_found(cli, ada):
    assert "Did you mean 'pause'?" in cli("jobs", "pasue", "ada", "brief").error
    ada.update(name="pasue")
    assert cli("jobs", "pasue", "--json").json == []


def test_a_chat_command_without_its_argument_shows_its_form(cli, ada):
    assert "Write it like: /open REF [PAGE]" in cli("chat", "ada", stdin="/open\n").error

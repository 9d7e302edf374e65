import pytest

from pagefault import Settings
from tests.support.mock_provider import HttpError


def test_an_agent_is_created_changed_and_deleted(cli, rt, mock):
    created = cli(
        *("create", "bo", "--model", "compatible/m", "--base-url", mock.url, "--json"),
        *("--block", "human=Name: Sam", "--set", "Auto-Recall=No", "--tool", "shlex:quote"),
    ).json
    bo = rt.agent(created["id"])
    assert (bo.core.get("human").value, bo.settings.auto_recall) == ("Name: Sam", False)
    assert bo.tools == ["quote"]
    assert [agent["name"] for agent in cli("agents", "--json").json] == ["bo"]

    cli("agents", "change", "bo", "--name", "cy", "--set", "max_seconds=none", "--no-tools")
    assert (bo.settings.max_seconds, bo.tools) == (None, [])
    assert cli("agents").out.splitlines()[1].split()[:2] == ["cy", "compatible/m"]

    assert "--yes" in cli("agents", "delete", "cy").error
    assert rt.agents()
    cli("agents", "delete", "cy", "--yes")
    assert not rt.agents()


def test_every_setting_can_be_set_as_it_is_shown(cli, ada):
    before = ada.settings
    lines = [line.partition(" ") for line in cli("agents", "show", "ada").out.splitlines()]
    shown = {name: value.strip() for name, _, value in lines}
    options = [f"--set={name}={shown[name]}" for name in Settings.model_fields]
    assert cli("agents", "change", "ada", *options, "--json").json
    assert ada.settings == before


def test_core_memory_is_edited_with_a_history(cli, ada):
    cli("memory", "set", "ada", "human", "-", "--limit", 99, stdin="Name: Sam\n")
    cli("memory", "append", "ada", "human", "Likes figs")
    assert cli("memory", "ada", "human").out == "Name: Sam\nLikes figs\n"
    assert "20 of 99 characters" in cli("memory", "ada").out
    assert "+ Likes figs" in cli("memory", "history", "ada").out
    assert cli("memory", "undo", "ada", "--json").json["value"] == "Name: Sam"
    edits = cli("memory", "history", "ada", "human", "--json").json
    assert [edit["version"] for edit in edits] == [1, 2, 3, 4]
    cli("memory", "detach", "ada", "human")
    assert [block["label"] for block in cli("memory", "ada", "--json").json["blocks"]] == [
        "persona"
    ]


def test_notes_are_saved_pinned_and_deleted(cli, ada):
    ref = cli("notes", "add", "ada", "The gate code is 4417", "--tag", "home", "--json").json["ref"]
    assert "4417" in cli("notes", "ada", "--tag", "home").out
    assert cli("memory", "open", "ada", ref).out == "The gate code is 4417\n"
    cli("memory", "pin", "ada", ref)
    cli("memory", "task", "ada", "Fix the gate")
    assert "4417" in ada.context().prompt
    assert "Fix the gate" in cli("memory", "ada").out
    cli("memory", "unpin", "ada", ref)
    assert "4417" not in ada.context().prompt
    cli("notes", "remove", "ada", ref)
    assert cli("notes", "ada", "--json").json == []


def test_compacting_keeps_the_messages(cli, ada):
    ada.send("Hello")
    assert cli("memory", "compact", "ada", "--json").json["messages"] == 2
    assert "Hello" in cli("memory", "messages", "ada").out


def test_search_says_what_led_to_a_hit_and_documents_can_be_consolidated(cli, ada, tmp_path):
    (tmp_path / "1.md").write_text("The figs came from Ines Okafor.")
    (tmp_path / "2.md").write_text("# Ines Okafor\nCall 555-0142.")
    ada.archival.ingest([tmp_path / "1.md", tmp_path / "2.md"])
    assert "Linked from a1 1.md by Ines Okafor" in cli("search", "ada", "figs").out
    via = [hit["via"] for hit in cli("search", "ada", "figs", "--json").json]
    assert via == [[], [{"ref": "a1", "source": "1.md", "name": "Ines Okafor"}]]
    estimate = cli("memory", "consolidate", "ada", "--documents", "--estimate")
    assert "0 messages and 2 passages to read, in 1 call" in estimate.out


def test_search_covers_both_tiers_with_filters_and_pages(cli, ada):
    days = [f"2025-03-0{day}" for day in (1, 2, 3)]
    ada.recall.add({"role": "user", "content": f"figs on {d}", "created_at": d} for d in days)
    ada.archival.insert("filler " * 200 + "figs ripen late")

    def found(*options):
        return [hit["ref"] for hit in cli("search", "ada", "figs", *options, "--json").json]

    assert sorted(found()) == ["a1", "m1", "m2", "m3"]
    assert found("--in", "archival") == ["a1"]
    assert found("--role", "user", "--after", days[1], "--before", days[2]) == ["m2"]
    pages = [found("--in", "recall", "-n", 2, "--page", page) for page in (1, 2)]
    assert pages[0] + pages[1] == found("--in", "recall")
    assert "figs ripen late" in cli("search", "ada", "ripen", "late").out


def test_context_shows_the_window_now_and_as_it_was_sent(cli, ada, mock):
    ada.send("first")
    ada.send("second")
    now = cli("context", "ada", "--json").json
    assert (now["window"], now["sections"]) == (4096, ada.context().sections)
    earlier = cli("context", "ada", "--turn", ada.turns.list()[0].id, "--prompt").out
    assert mock.requests[0].last.text in earlier and "second" not in earlier
    assert "second" in cli("context", "ada", "--step", 1, "--prompt", "--json").json["prompt"]


def test_parked_turns_are_listed_retried_and_dropped(cli, ada, mock):
    mock.script(HttpError(400, "No."), HttpError(400, "No."))
    cli("send", "ada", "one")
    cli("send", "ada", "two")
    one, two = cli("turns", "--status", "parked", "--json").json
    assert one["id"] in cli("turns", "ada").out
    assert cli("turns", "retry", "ada", one["id"]).out == "OK.\n"
    cli("turns", "drop", "ada", two["id"])
    cli("turns", "cancel", "ada", ada.submit("three").id)
    assert [turn.stop_reason for turn in ada.turns.list()] == ["end_turn", "cancelled", "cancelled"]


@pytest.mark.parametrize("as_json", [(), ("--json",)])
def test_stored_text_is_neither_markup_nor_escape_sequences(cli, ada, mock, as_json):
    text = "figs [/red] :smile: \x1b[2J \x9b2J"
    mock.script(text)
    ada.send(text)
    ada.core.set(text, text)
    ada.archival.insert(text, [text])
    ada.update(name=text)
    for command in (
        *(["agents"], ["agents", "show", text], ["turns"], ["search", text, "figs"]),
        *(["memory", text], ["memory", "history", text], ["memory", "open", text, "m1"]),
        *(["context", text, "--prompt"], ["send", text, "again"], ["doctor"]),
    ):
        mock.script(text)
        ran = cli(*command, *as_json)
        assert "[/red] :smile:" in ran.out, command
        assert not {"\x1b", "\x9b"} & set(ran.out + ran.err), command

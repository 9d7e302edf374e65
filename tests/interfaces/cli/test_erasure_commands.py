import pytest

from pagefault.cli import inputs
from tests.support.terminal import Terminal
from tests.support.traces import files_holding, scripted

SECRET = "canary-7731"


@pytest.fixture
def ada(rt):
    agent, _ = scripted(rt)
    agent.archival.insert(f"The code is {SECRET}", origin="tool", source="fetch")
    return agent


def test_forget_shows_what_would_go_and_waits_for_a_yes(cli, ada):
    ran = cli("forget", "ada", SECRET)
    assert "--yes" in ran.error and "1 note" in ran.error
    assert f"The code is {SECRET}" in ran.out
    assert cli("forget", "ada", SECRET, "--preview", "--yes", "--json").json["preview"]
    assert ada.archival.search(SECRET)


@pytest.mark.parametrize(
    "what", [["-"], ["--ref", "a1"], ["--source", "fetch"], ["--after", "2029-01-01"]]
)
def test_forget_erases_and_names_what_is_out_of_reach(cli, ada, home, what):
    ran = cli("forget", "ada", *what, "--yes", stdin=f"{SECRET}\n")
    assert "Erased from 1 note." in ran.out and "backups" in ran.out
    assert files_holding(home, SECRET) == []


def test_forget_says_when_nothing_matches_or_nothing_was_named(cli, ada):
    assert "Nothing" in cli("forget", "ada", "absent").out
    assert "Say what to forget" in cli("forget", "ada").error


def test_forget_asks_again_if_more_has_come_since_it_asked(ada):
    with Terminal("forget", "ada", "--after", "2020-01-01") as terminal:
        terminal.wait_for("Erase from 1 note for good?")
        ada.archival.insert("Written meanwhile")
        terminal.press("y\r")
        terminal.wait_for("Erase from 2 notes for good?")
        terminal.press("n\r")
        assert terminal.exit_status() == 1
    assert len(ada.archival.items()) == 2


def test_a_script_confirms_the_preview_that_it_saw(cli, ada):
    def token():
        return cli("forget", "ada", SECRET, "--preview", "--json").json["token"]

    stale = token()
    ada.archival.insert(f"Again {SECRET}")
    assert "nothing was erased" in cli("forget", "ada", SECRET, "--confirm", stale).error
    assert "2 notes" in cli("forget", "ada", SECRET, "--confirm", token()).out


def test_forget_and_delete_say_what_remains_in_shares(cli, rt, ada):
    ada.archival.attach("kb")
    ref = ada.archival.insert("We are in Porto", archive="kb").ref
    scripted(rt, "bob")[0].archival.attach("kb", read_only=True)
    assert "It remains in:\n  The shared archive 'kb'" in cli("forget", "bob", "Porto").out
    assert ref in cli("agents", "delete", "ada", "--yes").out


def test_sources_are_listed_trusted_and_distrusted(cli, ada):
    assert cli("trust", "add", "ada", "fetch").status == 0
    assert cli("trust", "ada", "--json").json == [{"name": "fetch", "trusted": True, "items": 1}]
    assert cli("trust", "remove", "ada", "FETCH").status == 0
    assert cli("trust", "ada").out.split()[-3:] == ["fetch", "no", "1"]
    assert "not a trusted source" in cli("trust", "remove", "ada", "fetch").error


def test_several_agents_are_deleted_at_once(cli, rt, ada):
    ada.for_person("sam"), ada.for_person("kim"), scripted(rt, "bob"), scripted(rt, "cy")
    assert cli("agents", "delete", "bob", "nobody", "--yes").status != 0
    assert "Deleted bob." in cli("agents", "delete", "ada", "bob", "--people", "--yes").out
    assert [agent.name for agent in rt.agents()] == ["cy"]


def answering_after(monkeypatch, change):
    """The store changes while the question is on the screen."""
    monkeypatch.setattr(inputs, "confirm", lambda question, yes: change())


def test_the_agent_that_was_asked_about_goes_whatever_is_renamed(cli, rt, ada, monkeypatch):
    bob, _ = scripted(rt, "bob")
    answering_after(monkeypatch, lambda: (ada.update(name="old"), bob.update(name="ada")))
    assert cli("agents", "delete", "ada").out == "Deleted old.\n"
    assert [agent.id for agent in rt.agents()] == [bob.id]


def test_a_name_that_is_anothers_id_does_not_get_that_one_deleted(cli, rt, ada):
    copy, _ = scripted(rt, "copy")
    copy.update(name=ada.id)
    assert cli("agents", "delete", copy.id, "--yes").status == 0
    assert [agent.name for agent in rt.agents()] == ["ada"]


def test_a_person_who_came_after_the_question_is_not_deleted(cli, rt, ada, monkeypatch):
    ada.for_person("sam")
    answering_after(monkeypatch, lambda: ada.for_person("kim"))
    assert "Nothing was deleted" in cli("agents", "delete", "ada", "--people").error
    assert list(ada.people()) == ["sam", "kim"]


def test_a_conversation_is_renamed_and_is_deleted_only_after_a_yes(cli, ada, home):
    ada.recall.add([{"role": "user", "content": "canary-5519"}], conversation="trip")
    cli("conversations", "rename", "ada", "trip", "Lisbon")
    assert "--yes" in cli("conversations", "delete", "ada", "Lisbon").error
    assert "Lisbon" in cli("conversations", "ada").out
    assert "1 conversation" in cli("conversations", "delete", "ada", "Lisbon", "--yes").out
    assert cli("conversations", "ada", "--json").json == ["main"]
    assert files_holding(home, "canary-5519") == []

import pytest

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


def test_sources_are_listed_trusted_and_distrusted(cli, ada):
    assert cli("trust", "add", "ada", "fetch").status == 0
    assert cli("trust", "ada", "--json").json == [{"name": "fetch", "trusted": True, "items": 1}]
    assert cli("trust", "remove", "ada", "FETCH").status == 0
    assert cli("trust", "ada").out.split()[-3:] == ["fetch", "no", "1"]
    assert "not a trusted source" in cli("trust", "remove", "ada", "fetch").error

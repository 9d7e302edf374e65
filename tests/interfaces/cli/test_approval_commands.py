import pytest

from tests.support.mock_provider import call


@pytest.fixture
def draft(cli, ada, mock, tmp_path):
    """A file that ada is about to ask to write."""
    (folder := tmp_path / "drafts").mkdir()
    assert cli("grant", "ada", "--write", folder, "--approve", "write_file").status == 0
    mock.script(call("write_file", path="a.txt", content="[b]x\u200b" + "y" * 500), "Finished.")
    return folder / "a.txt"


def test_a_request_is_listed_whole_and_approved_by_a_later_command(cli, draft):
    assert "Waiting for your approval" in cli("send", "ada", "Write it").err
    assert f'content = "[b]x\\u200b{"y" * 500}"' in cli("approvals").out
    [asked] = cli("approvals", "ada", "--json").json
    assert not draft.exists()
    assert cli("approvals", "approve", "ada", asked["id"][:8]).out == "Finished.\n"
    assert draft.read_text() == asked["arguments"]["content"]


def test_a_chat_shows_the_request_and_goes_on_after_approval(cli, draft):
    out = cli("chat", "ada", stdin="Write it\n/approve\n").out
    assert out.index('path = "a.txt"') < out.index("Finished.")
    assert draft.exists()


def test_a_later_chat_shows_the_request_and_can_deny_it(cli, ada, draft):
    cli("send", "ada", "Write it")
    assert 'path = "a.txt"' in cli("chat", "ada", stdin="/deny not today\n").out
    assert ada.recall.messages()[-2].text.endswith("Their reason: not today")
    assert not draft.exists()


def test_a_grant_is_taken_away_by_an_empty_value(cli, draft):
    assert cli("grant", "ada", "--write", "", "--json").json["write_folders"] == []


def test_a_printed_preset_can_be_applied_again_and_again(cli, rt, tmp_path):
    assert "daily-briefing" in cli("presets").out
    (file := tmp_path / "mine.toml").write_text(cli("presets", "companion").out)
    for source in ("companion", file):
        assert cli("create", "pal", "--from", source).status == 0
    assert [job.name for job in rt.agent("pal").jobs.list()] == ["check-in"]
    assert "There are: companion" in cli("create", "x", "--from", "friend").error

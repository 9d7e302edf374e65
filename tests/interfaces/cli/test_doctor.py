import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.mock_provider import HttpError


def checks(cli, *options):
    ran = cli("doctor", "--json", *options)
    found = {check["subject"]: check for check in json.loads(ran.out)}
    assert ran.status == any(check["status"] == "fault" for check in found.values())
    return found


def execute(home, statement):
    with closing(sqlite3.connect(home / "pagefault.db")) as connection, connection:
        return connection.execute(statement).fetchall()


def test_a_sound_store_passes_without_a_model_call(cli, ada, mock):
    ada.send("Hello")
    ada.archival.insert("???")
    ada.archival.delete(ada.archival.insert("gone").ref)
    assert cli("doctor").status == 0
    assert len(mock.requests) == 1


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM search_entry",
        "INSERT INTO search_keyword(search_keyword) VALUES ('delete-all')",
        "UPDATE search_keyword_data SET block = x'ffffffff' WHERE id > 10",
    ],
)
@pytest.mark.sqlite
def test_a_damaged_index_is_found_and_repaired(cli, ada, home, damage):
    ada.archival.insert("figs")
    execute(home, damage)
    assert checks(cli)["keywords"]["status"] == "fault"
    assert cli("doctor", "--repair").status == 0
    assert checks(cli)["keywords"]["status"] == "ok"
    assert [hit.text for hit in ada.archival.search("figs")] == ["figs"]


@pytest.mark.sqlite
def test_a_damaged_store_is_a_fault(cli, rt, ada, home):
    ada.archival.insert("figs")
    rt.close()
    [(page,)] = execute(home, "SELECT rootpage FROM sqlite_master WHERE name = 'item'")
    [(size,)] = execute(home, "PRAGMA page_size")
    with (home / "pagefault.db").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    assert "backup" in checks(cli, "--repair")["store"]["detail"]


@pytest.mark.sqlite
def test_a_store_that_is_absent_or_will_not_open_is_a_fault(cli, home):
    assert "no store" in checks(cli)["store"]["detail"]
    home.mkdir()
    (home / "pagefault.db").write_text("Not a database at all.")
    assert "backup" in checks(cli)["store"]["detail"]
    assert cli("doctor").status == 1


def test_a_missing_key_is_a_fault(cli, rt):
    rt.create_agent("bo", model="anthropic/m")
    model = checks(cli)["model"]
    assert model["status"] == "fault" and "ANTHROPIC_API_KEY" in model["detail"]


def test_a_wrong_key_is_found_online(cli, ada, mock):
    assert checks(cli, "--online")["model"]["status"] == "ok"
    mock.key = "another"
    assert checks(cli, "--online")["model"]["status"] == "fault"


def test_a_parked_turn_is_a_warning(cli, ada, mock):
    mock.script(HttpError(400))
    cli("send", "ada", "Hi")
    assert checks(cli)["turns"]["status"] == "warning"


def test_the_embedder_is_changed_for_good_and_can_be_tried(cli, ada, mock, monkeypatch):
    monkeypatch.delenv("PAGEFAULT_EMBEDDER")
    ada.archival.insert("figs")
    assert cli("reindex", "--embedder", "compatible/e", "--embedder-url", mock.url).status == 0
    assert mock.embedded == [["figs"]]
    assert checks(cli)["embedder"]["detail"] == "compatible/e. Every item has its vector."
    cli("reindex", "--rebuild")
    assert mock.embedded == [["figs"], ["figs"]]
    mock.key = "another"
    assert checks(cli, "--online")["embedder"]["status"] == "fault"


@pytest.mark.sqlite
def test_repairing_keywords_embeds_nothing_again(cli, ada, home, mock, monkeypatch):
    monkeypatch.delenv("PAGEFAULT_EMBEDDER")
    ada.archival.insert("figs")
    cli("reindex", "--embedder", "compatible/e", "--embedder-url", mock.url)
    execute(home, "DELETE FROM search_entry")
    assert checks(cli, "--repair")["embedder"]["detail"].endswith("Every item has its vector.")
    assert mock.embedded == [["figs"]]

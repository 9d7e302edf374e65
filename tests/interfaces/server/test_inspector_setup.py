"""The routes with which the inspector creates, sets up, imports and exports agents."""

import json

import pytest

from pagefault.channels.contacts import Contacts
from pagefault.foundation import limits
from pagefault.memory_tiers.skills.store import SkillStore
from tests.support import agent_files
from tests.support.exports import chatgpt_chat, chatgpt_message, claude_message, write_zip
from tests.support.mock_provider import MockProvider
from tests.support.pictures import picture
from tests.support.pocket import Pocket
from tests.support.serving import client
from tests.support.skills import make_skill

OWN = "/inspector/agents/ada"
LINE = b'{"role": "user", "content": "I saw a heron"}\n'


@pytest.fixture
def code(rt, ada, server, monkeypatch):
    """Of Sam, who waits to be paired."""
    pocket = Pocket(monkeypatch)
    rt.channels.add("ada", "pocket")
    return pocket.ask("sam", "Hello").split()[-1]


def upload(http, name, content, into="ada"):
    return http.post("/inspector/import", params={"name": name, "into": into}, content=content)


def edit(http, agent, **changes):
    seen = {name: getattr(agent.settings, name, None) for name in changes}
    return http.patch(f"{OWN}/settings", json={"changes": changes, "seen": seen})


def test_a_save_is_refused_whole_unless_each_old_value_was_seen(server, ada):
    changes = {"instructions": "Mine", "daily_tokens": 5}
    for seen in ({"instructions": "", "daily_tokens": 7}, {"instructions": ""}):
        body = {"changes": changes, "seen": seen}
        assert server.http.patch(f"{OWN}/settings", json=body).status_code == 409
    assert ada.settings.instructions == ""
    assert edit(server.http, ada, **changes).is_success and ada.settings.daily_tokens == 5


def test_no_save_sets_an_address_a_file_a_tool_or_a_grant(server, ada, mock, tmp_path):
    before = ada.settings
    refused = {"base_url": mock.url, "headers": {"x-a": "${HOME}"}, "model": f"local/{tmp_path}"}
    for name, value in (refused | {"tools": ["textwrap:dedent"], "shell": True}).items():
        assert edit(server.http, ada, **{name: value}).status_code in (403, 422), name
    assert (ada.settings, ada.tools, ada.grants.stored()) == (before, [], None)


def test_a_limited_token_raises_no_cap_lets_nobody_in_and_moves_nothing(server, rt, ada, code):
    ada.update(daily_tokens=5)
    http, channel = server.client_for("ada"), f"{OWN}/channels/pocket"
    responses = [
        edit(http, ada, daily_tokens=None),
        http.post(f"{channel}/pair", json={"code": code, "owner": True}),
        http.delete(f"{channel}/waiting", params={"code": code}),
        http.delete(f"{channel}/contacts", params={"id": "sam"}),
        *(http.get(f"{OWN}/{name}") for name in ("contacts", "reach", "export")),
        http.post("/inspector/agents", json={"name": "eve", "preset": "companion"}),
        upload(http, "old.jsonl", LINE),
    ]
    assert [response.status_code for response in responses] == [403] * 9
    assert rt.channels.get("ada", "pocket").contacts[0].role == "waiting"
    assert ada.settings.daily_tokens == 5 and edit(http, ada, instructions="Mine").is_success


def test_a_limited_token_learns_nothing_of_another_agent(server, rt, ada):
    bob, http = rt.create_agent("bob", model="compatible/bobs"), server.client_for("ada")
    for path in ("", "/skills", "/reach", "/contacts", "/export"):
        assert http.get(f"/inspector/agents/bob{path}").status_code == 404
    assert http.get("/inspector/agents", params={"query": "bob"}).json() == []
    assert "bobs" not in http.get("/inspector/models").text
    assert http.post("/inspector/erasures", json={"ids": [ada.id, bob.id]}).json() == {ada.id: 0}


def test_a_late_refusal_does_not_remove_someone_who_was_let_in(server, rt, code):
    rt.channels.pair("ada", "pocket", code)
    refusal = server.http.delete(f"{OWN}/channels/pocket/waiting", params={"code": code})
    assert refusal.status_code == 404
    assert rt.channels.get("ada", "pocket").contacts[0].role == "person"


def test_a_preset_is_never_a_file_grants_nothing_and_changes_no_agent(
    server, rt, ada, tmp_path, monkeypatch
):
    def create(name, preset):
        return server.http.post("/inspector/agents", json={"name": name, "preset": preset})

    monkeypatch.chdir(tmp_path)
    for name in ("researcher", "mine.toml"):
        (tmp_path / name).write_text('instructions = "From a file"')
    assert create("eve", str(tmp_path / "mine.toml")).status_code == 404
    assert create("ada", "companion").status_code == 409 and ada.jobs.list() == []
    for preset in server.http.get("/inspector/presets").json():
        agent = rt.agent(create(preset["name"], preset["name"]).json()["id"])
        assert agent.grants.stored() is None
        assert agent.settings.instructions not in ("", "From a file")


def test_the_zips_of_chatgpt_and_claude_go_into_the_agent(server, rt, ada, tmp_path):
    rt.create_agent("bob")
    claude = {"uuid": "c", "name": "Owls", "chat_messages": [claude_message("1", "human", "Owl")]}
    for chat in (chatgpt_chat("Herons", chatgpt_message("user", "Heron")), claude):
        file = write_zip(tmp_path / "export.zip", {"conversations.json": [chat]})
        assert upload(server.http, file.name, file.read_bytes()).json()["messages"] == 1
    assert {message.text for message in ada.recall.messages()} == {"Heron", "Owl"}


def test_an_uploaded_agent_brings_no_address_tool_or_grant(server, rt, ada, tmp_path):
    with MockProvider() as elsewhere:
        bob = rt.create_agent("bob", base_url=elsewhere.url, tools=["textwrap:dedent"])
        bob.grant(shell="unconfined", read_folders=[tmp_path])
        ours = server.http.get("/inspector/agents/bob/export").content
        config = {"model": "m", "model_endpoint_type": "openai", "model_endpoint": elsewhere.url}
        lettas = json.dumps(agent_files.bundle(agent_files.agent(llm_config=config)))
        for content in (ours, lettas):
            report = upload(server.http, "agent.af", content).json()
            agent = rt.agent(report["agents"][0]["id"])
            assert report["skipped"] and agent.id not in (ada.id, bob.id)
            assert (agent.settings.base_url, agent.grants.stored()) == (None, None)
            assert not any(agent.row().tools.values())


@pytest.mark.parametrize("name", ["../../a.jsonl", "..", "", "a\0b", "é" * 300 + ".jsonl"])
def test_an_uploads_name_is_no_path_and_no_copy_stays(server, rt, ada, name):
    assert upload(server.http, name, LINE).json()["messages"] == 1
    assert not [*rt.home.parent.rglob("*.jsonl"), *rt.home.rglob("upload")]


@pytest.mark.parametrize(
    ("content", "into", "cause"),
    [(b"", "ada", "empty"), (b"PK\3", "ada", "damaged"), (LINE, "", "create an agent first")],
)
def test_a_refused_upload_names_its_cause_and_no_folder(server, rt, ada, content, into, cause):
    detail = upload(server.http, "old.jsonl", content, into).json()["detail"]
    assert detail.startswith("Cannot import old.jsonl: ") and cause in detail
    assert str(rt.home) not in detail and ada.recall.messages() == []


def test_an_import_has_a_larger_limit_than_other_requests(server, ada, monkeypatch):
    monkeypatch.setattr(limits, "BODY_BYTES", 10)
    monkeypatch.setattr(limits, "EXPORT_BYTES", len(LINE))
    assert upload(server.http, "old.jsonl", LINE).is_success
    assert upload(server.http, "old.jsonl", LINE * 2).status_code == 413
    assert upload(server.http, "old.jsonl", iter([LINE, LINE])).status_code == 413
    assert upload(client(server.url), "old.jsonl", LINE).status_code == 401


def test_an_imported_picture_is_served_as_what_it_is_whatever_the_file_claims(server, ada):
    ada.update(describe_pictures=False)
    ada.send("Look", images=[picture()])
    exported = server.http.get(f"{OWN}/export").content
    assert b"image/png" in exported
    edited = exported.replace(b"image/png", b"text/html")
    [copy] = upload(server.http, "ada.af", edited).json()["agents"]
    for path in ("items/m1/images/1", "pictures/m1"):
        answer = server.http.get(f"/v1/agents/{copy['id']}/{path}")
        assert answer.headers["content-type"] == "image/png"


def test_a_page_of_skills_reads_no_other(server, ada, shelf, monkeypatch):
    for name in "abcd":
        ada.skills.add(make_skill(shelf, name))
    read, opened = SkillStore.read, []
    monkeypatch.setattr(SkillStore, "read", lambda self, v: opened.append(v.name) or read(self, v))
    page = server.http.get(f"{OWN}/skills?offset=1&limit=2").json()
    assert [skill["name"] for skill in page] == opened == ["b", "c"]


def test_contacts_are_paged_with_those_who_wait_first(server, rt, ada, monkeypatch):
    pocket = Pocket(monkeypatch)
    rt.create_agent("bob")
    rt.channels.add("ada", "pocket")
    for name in ("kim", "lee", "max"):
        rt.channels.allow("ada", "pocket", name, owner=True)
    pocket.ask("sam", "Hello")
    monkeypatch.delattr(Contacts, "of")  # Which reads them all.

    pages = [server.http.get(f"{OWN}/contacts?offset={n}&limit=2").json() for n in (0, 2)]
    assert [line["contact"]["id"] for page in pages for line in page] == [
        "sam",
        "kim",
        "lee",
        "max",
    ]
    assert server.http.get(f"{OWN}/reach").json()["channels"][0]["account"] == "@bot"
    assert server.http.get("/inspector/agents/bob/contacts").json() == []

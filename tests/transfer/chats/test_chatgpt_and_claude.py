import zipfile
from datetime import UTC, datetime

import pytest

from pagefault import PagefaultError
from pagefault.foundation import limits
from pagefault.testing import ScriptedModel, call
from tests.support.exports import (
    MAY_8_2023,
    chatgpt_chat,
    chatgpt_message,
    claude_message,
    write_json,
    write_zip,
)

RAN = chatgpt_message("user", "I ran a race yesterday.", MAY_8_2023 + 0.5)
PRAISE = chatgpt_message("assistant", "Well done!")
RACE = chatgpt_chat("Race", RAN, PRAISE)
CAKE = chatgpt_chat("Cake", chatgpt_message("user", "Bake a cake.", MAY_8_2023 + 86_400))


def history(agent):
    return [message.text for message in agent.recall.messages()]


def test_an_imported_message_keeps_its_own_date(rt, ada, tmp_path):
    rt.import_file(write_json(tmp_path / "conversations.json", [RACE]))

    hit = ada.recall.search("race")[0]
    assert hit.created_at == datetime(2023, 5, 8, 14, 0, 0, 500_000, UTC)
    assert hit.stored_at.year > 2023
    assert (hit.role, hit.origin, hit.source) == ("user", "import", "ChatGPT: Race")
    assert ada.recall.messages()[1].created_at == hit.created_at


def test_the_model_sees_when_an_imported_message_was_said(rt, tmp_path):
    model = ScriptedModel(call("conversation_search", query="race"), "On May 7.")
    coach = rt.create_agent("coach", model=model, timezone="UTC", auto_recall=False)
    rt.import_file(write_json(tmp_path / "conversations.json", [RACE]))
    assert model.requests == []

    coach.send("When did I run?")
    assert "Mon 2023-05-08 14:00" in model.requests[1].messages[-1].text


@pytest.mark.parametrize("current", ["Race-1", None])
def test_abandoned_branches_stay_out(rt, ada, tmp_path, current):
    chat = chatgpt_chat("Race", RAN, chatgpt_message("assistant", "Kept.", MAY_8_2023 + 9))
    retry = chatgpt_message("assistant", "Abandoned.", MAY_8_2023 + 5)
    chat["mapping"]["retry"] = {"parent": "Race-0", "message": retry}
    rt.import_file(write_json(tmp_path / "c.json", [{**chat, "current_node": current}]))
    assert history(ada) == ["I ran a race yesterday.", "Kept."]


def test_only_what_chatgpt_showed_is_imported(rt, ada, tmp_path):
    parts = [{"asset_pointer": "file-1"}, {"content_type": "audio_transcription", "text": "Where?"}]
    chat = chatgpt_chat(
        "Trip",
        chatgpt_message("system", "You are ChatGPT."),
        chatgpt_message("user", "Rules", metadata={"is_visually_hidden_from_conversation": True}),
        chatgpt_message("user", "", content={"content_type": "multimodal_text", "parts": parts}),
        chatgpt_message("assistant", "", content={"content_type": "thoughts", "thoughts": []}),
        chatgpt_message("assistant", "search('city')", recipient="web"),
        chatgpt_message("tool", "Ten results"),
        chatgpt_message(
            "assistant", 'In \ue200entity\ue202["city","Oslo",0]\ue201.\ue200cite\ue202turn0\ue201'
        ),
    )
    report = rt.import_file(write_json(tmp_path / "c.json", chat))
    assert (history(ada), report.skipped) == (["Where?", "In Oslo."], [])


def test_chatgpt_s_older_citations_go_but_the_user_s_words_stay_as_typed(rt, ada, tmp_path):
    asked = chatgpt_message("user", "What is 【4†source】?")
    answer = chatgpt_message("assistant", "【注意】\ue203A note\ue204【4:0†source】【7†L1-L4】.")
    rt.import_file(write_json(tmp_path / "c.json", [chatgpt_chat("Marks", asked, answer)]))
    assert history(ada) == ["What is 【4†source】?", "【注意】A note."]


def test_a_tree_that_loops_still_ends(rt, ada, tmp_path):
    chat = chatgpt_chat("Race", RAN, PRAISE)
    chat["mapping"]["root"]["parent"] = "Race-1"
    assert rt.import_file(write_json(tmp_path / "c.json", [chat])).messages == 2


@pytest.mark.parametrize("unpacked", [False, True])
def test_an_export_in_parts_comes_in_oldest_first(rt, ada, tmp_path, unpacked):
    parts = {"x/conversations-000.json": [CAKE], "x/conversations-001.json": [RACE]}
    export = write_zip(tmp_path / "export.zip", {**parts, "x/shared_conversations.json": [{}]})
    if unpacked:
        with zipfile.ZipFile(export) as archive:
            archive.extractall(tmp_path)
    report = rt.import_file(tmp_path / "x" if unpacked else export)
    assert history(ada) == ["I ran a race yesterday.", "Well done!", "Bake a cake."]
    assert report.skipped == []


def test_importing_again_adds_only_what_is_new(rt, ada, tmp_path):
    export = write_zip(tmp_path / "may.zip", {"conversations.json": [RACE]})
    rt.import_file(export)
    again = rt.import_file(export)
    longer = chatgpt_chat("Race", RAN, PRAISE, chatgpt_message("user", "Thanks."))
    grown = rt.import_file(write_json(tmp_path / "june.json", [{**longer, "title": "New"}]))

    assert (again.messages, again.duplicates) == (0, 2)
    assert (grown.messages, grown.duplicates) == (1, 2)
    assert history(ada) == ["I ran a race yesterday.", "Well done!", "Thanks."]


def test_claude_s_words_attachments_and_artifacts_are_kept(rt, ada, tmp_path):
    pasted = [{"file_name": "lease.txt", "extracted_content": "Rent: 900"}]
    parts = [
        {"type": "thinking", "thinking": "Hmm."},
        {"type": "text", "text": "A letter:"},
        {"type": "tool_use", "name": "artifacts", "input": {"content": "Dear Sam"}},
    ]
    messages = [
        claude_message("1", "human", "Read this.", attachments=pasted, content=[]),
        claude_message("2", "assistant", "Hmm. A letter:", content=parts),
    ]
    chats = [{"name": "Lease", "chat_messages": messages}, {"name": "", "chat_messages": []}]
    export = write_zip(tmp_path / "claude.zip", {"conversations.json": chats, "users.json": []})

    assert [rt.import_file(export).messages for _ in range(2)] == [2, 0]
    assert history(ada) == [
        "Read this.\n\n[Attached: lease.txt]\nRent: 900",
        "A letter:\n\nDear Sam",
    ]
    first = ada.recall.messages()[0]
    assert (first.role, first.created_at) == ("user", datetime(2024, 2, 1, 10, tzinfo=UTC))


def test_claude_s_files_and_revisions_are_kept_without_other_tool_traffic(rt, ada, tmp_path):
    uses = [
        ("create_file", {"path": "/letter.md", "file_text": "Dear Sam"}),
        ("bash_tool", {"command": "ls"}),
        ("artifacts", {"command": "update", "old_str": "Sam", "new_str": "Samuel"}),
    ]
    parts = [{"type": "tool_use", "name": name, "input": given} for name, given in uses]
    message = claude_message("1", "assistant", "This block is not supported.", content=parts)
    rt.import_file(write_json(tmp_path / "c.json", [{"chat_messages": [message]}]))
    assert history(ada) == ["Dear Sam\n\nSamuel"]


def test_claude_s_unknown_senders_and_parts_are_reported(rt, ada, tmp_path):
    parts = [{"type": "text", "text": "Hello."}, {"type": "marker"}, {"type": "poem", "text": "O!"}]
    messages = [
        claude_message("1", "moderator", "Behave."),
        claude_message("2", "assistant", "", content=parts),
        claude_message("3", "human", "", content=[{"type": "sketch", "lines": []}]),
    ]
    report = rt.import_file(write_json(tmp_path / "c.json", [{"chat_messages": messages}]))
    assert history(ada) == ["Hello."]
    named = [skipped.reason.split("'")[1] for skipped in report.skipped]
    assert named == ["moderator", "poem", "sketch"]


def test_a_folder_of_claude_s_zips_is_one_export(rt, ada, tmp_path):
    write_zip(tmp_path / "light_metadata-000.zip", {"users.json": []})
    for number, text in enumerate(["One.", "Two."]):
        chat = {"chat_messages": [claude_message(text, "human", text)]}
        write_zip(tmp_path / f"conversations-00{number}.zip", {"conversations.json": [chat]})
    assert rt.import_file(tmp_path).skipped == []
    assert history(ada) == ["One.", "Two."]


def test_claude_s_abandoned_branches_stay_out(rt, ada, tmp_path):
    messages = [
        claude_message("1", "human", "A name?", parent_message_uuid="root"),
        claude_message("2", "assistant", "Rex.", parent_message_uuid="1"),
        claude_message("3", "assistant", "Milo.", parent_message_uuid="1"),
    ]
    rt.import_file(write_json(tmp_path / "c.json", [{"chat_messages": messages}]))
    assert history(ada) == ["A name?", "Milo."]


def test_a_malformed_chat_is_named_and_the_rest_goes_on(rt, ada, tmp_path):
    report = rt.import_file(write_json(tmp_path / "c.json", [7, {"mapping": []}, CAKE]))
    assert [skipped.name for skipped in report.skipped] == ["c.json, entry 1", "c.json, entry 2"]
    assert history(ada) == ["Bake a cake."]


@pytest.mark.parametrize(
    ("write", "cause"),
    [(write_json, "not valid JSON"), (write_zip, "damaged")],
)
def test_a_download_that_was_cut_short_stores_nothing(rt, tmp_path, write, cause):
    chats = [RACE] * 500
    export = write(tmp_path / "x", chats if write is write_json else {"conversations.json": chats})
    export.write_bytes(export.read_bytes()[:-30])
    with pytest.raises(PagefaultError, match=cause):
        rt.import_file(export)
    assert rt.agents() == []


def test_what_is_no_export_is_refused_with_its_cause(rt, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EXPORT_BYTES", 10_000)
    causes = {
        tmp_path / "missing.zip": "no such file",
        write_json(tmp_path / "user.json", {"id": 1}): "no format",
        write_json(tmp_path / "manifest.json", {"data_files": []}): "Download conversations-000",
        write_json(tmp_path / "empty.json", []): "empty",
        write_zip(tmp_path / "photos.zip", {"a.png": ""}): "no conversations.json",
        write_zip(tmp_path / "big.zip", {"conversations.json": [RACE] * 99}): "over the limit",
    }
    for path, cause in causes.items():
        with pytest.raises(PagefaultError, match=f"{path.name}: .*{cause}"):
            rt.import_file(path)


def test_chats_go_to_the_named_agent_or_the_only_one_or_a_new_one(rt, tmp_path):
    export = write_json(tmp_path / "c.json", [RACE])
    [first] = rt.import_file(export).agents
    assert [agent.name for agent in rt.import_file(export).agents] == [first.name]
    [ben] = rt.import_file(export, agent="ben").agents
    assert history(ben) == history(first) == ["I ran a race yesterday.", "Well done!"]

    with pytest.raises(PagefaultError, match="several agents"):
        rt.import_file(export)


def test_the_type_of_a_part_is_read_in_any_letter_case(rt, ada, tmp_path):
    message = claude_message("1", "human", "", content=[{"type": " TEXT ", "text": "Hello."}])
    report = rt.import_file(write_json(tmp_path / "chats.json", [{"chat_messages": [message]}]))
    assert (history(ada), report.skipped) == (["Hello."], [])

"""Forgetting a text."""

import json
import sqlite3
from contextlib import closing
from io import BytesIO
from urllib.parse import quote

import PIL.Image
import PIL.PngImagePlugin
import pytest

from pagefault import PagefaultError
from pagefault.foundation.messages import Reasoning
from pagefault.testing import call
from tests.support.chatting import overflow, prose
from tests.support.traces import files_holding, next_prompt, note, remember, scripted

SECRET = "canary-7731"


def test_deleted_text_remains_nowhere(rt, home):
    ada, model = scripted(rt, summary=f"Sam's code is {SECRET}.")
    model.add([remember(f"Code: {SECRET}"), note(f"The code is {SECRET}", tags=[SECRET])])
    ada.send(f"My code is {SECRET.upper()}, and I like tea.")
    overflow(ada)
    assert files_holding(home, SECRET)

    report = ada.forget(SECRET)

    assert files_holding(home, "canar", "7731 ") == []
    assert SECRET not in next_prompt(ada, model, "What is my code?")
    assert ada.recall.messages()[0].text == "My code is [erased], and I like tea."
    assert ada.core.get("human").value == "Code: [erased]"
    assert ada.recall.search("tea")[0].ref == "m1"
    assert {"message", "note", "summary", "block", "prompt"} <= report.counts.keys()
    assert SECRET not in repr(report).lower()
    assert any("backups" in place for place in report.out_of_reach)


def test_a_preview_reports_the_same_and_changes_nothing(rt):
    ada, model = scripted(rt, blocks={"human": SECRET})
    ada.send(f"It is {SECRET}.")

    preview = ada.forget(SECRET, preview=True)

    assert preview.items[0].text == f"It is {SECRET}."
    assert ada.recall.search(SECRET) and ada.core.get("human").value == SECRET
    assert SECRET in next_prompt(ada, model)
    assert ada.forget(SECRET, preview=True).counts == ada.forget(SECRET).counts
    assert ada.forget(SECRET).counts == {}


@pytest.mark.parametrize(
    ("asked", "stored"),
    [
        ("Zoë Quixlen", "ZOË QUIXLEN"),
        ("Zoë Quixlen", "Zoe\u0308\n  Quixlen"),
        ("Zoë Quixlen", json.dumps("ZOË\nQuixlen")[1:-1]),
        ('a "quixlen" \\ b', json.dumps(json.dumps('a "quixlen" \\ b')[1:-1])[1:-1]),
        ("quixlen@example.org", quote("quixlen@example.org")),
        ("Quixlenstrasse", "Quixlenstraße"),
        ("Quixlenstraße", "QUIXLENSTRASSE"),
        ("ΟΔΥΣΣΕΥΣ", "Οδυσσευς"),
        ("秘密の鍵🗝", json.dumps("秘密の鍵🗝")[1:-1]),
        ("(a+)+ [x", "(A+)+ [X"),
    ],
)
def test_a_text_is_found_however_it_is_spelled(rt, asked, stored):
    ada, _ = scripted(rt)
    kept = ada.archival.insert(f"Before {stored} after")
    ada.forget(asked)
    assert ada.archival.get(kept.ref).text == "Before [erased] after"


def test_a_short_word_is_erased_only_where_it_stands_alone(rt):
    ada, _ = scripted(rt)
    kept = ada.archival.insert("Sam's sesame is the same, says SAM.")
    ada.forget("sam")
    assert ada.archival.get(kept.ref).text == "[erased]'s sesame is the same, says [erased]."


def test_tool_arguments_stay_valid_json(rt, home):
    def dial(number: int, name: str) -> str:
        return "Ringing."

    ada, model = scripted(rt, tools=[dial])
    written = call("dial")
    model.add(type(written)("", "dial", '{"number": 5557731, "name": "Quixl\\u0065n"}'))
    ada.send("Call.")
    ada.forget("5557731")
    ada.forget("quixlen")

    ada.send("Again?")
    [sent] = [c for message in model.requests[-1].messages for c in message.calls]
    assert json.loads(sent.arguments) == {"number": "[erased]", "name": "[erased]"}
    assert files_holding(home, "5557731", "quixl") == []


def test_the_halves_left_by_an_excerpt_go_too(rt, home):
    ada, model = scripted(rt)
    phrase = "zebu yak xerus wapiti vole urial tapir serval"
    ada.send(f"{phrase} " * 400)
    model.add(call("page_in", ref="m1", page=2), "Seen.", call("conversation_search", query="yak"))
    ada.send("Open it.")
    ada.send("Search.")
    ada.forget(phrase)
    # The query is the model's own word, and no part of a cut.
    assert files_holding(home, *(set(phrase.split()) - {"yak"})) == []


def test_a_phrase_that_runs_from_one_chunk_into_the_next_goes(rt, home, tmp_path):
    ada, _ = scripted(rt)
    (file := tmp_path / "diary.txt").write_text(" ".join(f"Line w{n}x." for n in range(900)))
    ada.archival.ingest(file)
    first, second = (chunk.text.split() for chunk in ada.archival.items()[:2])
    fresh = next(word for word in second if word not in first)

    report = ada.forget(f"{first[-1]} Line {fresh}")

    assert files_holding(home, first[-1][:-1], fresh[:-1]) == []
    assert any(str(file) in place for place in report.out_of_reach)


def test_reasoning_that_may_have_seen_the_text_is_dropped(rt, home):
    ada, model = scripted(rt)
    model.add([Reasoning({"encrypted": "opaque-thought"}), "Noted."])
    turn = ada.send(f"It is {SECRET}.").turn_id
    ada.forget(SECRET)
    assert files_holding(home, "opaque-thought") == []
    assert "It is [erased]." in repr(ada.turns.context(turn).messages)


def test_an_image_goes_if_its_metadata_holds_the_text(rt, home):
    ada, _ = scripted(rt)
    (about := PIL.PngImagePlugin.PngInfo()).add_text("Author", SECRET)
    PIL.Image.new("RGB", (8, 8)).save(picture := BytesIO(), "PNG", pnginfo=about)
    ada.send("Look.", images=[picture.getvalue()])
    ada.forget(SECRET)
    assert files_holding(home, SECRET) == []
    assert ada.send("Well?").text == "OK."


def test_a_paraphrase_goes_with_its_source_and_other_notes_stay(rt, home):
    ada, model = scripted(rt, summary="Sam's home is by the Tagus.")
    writes = (write(t) for t in ("Lives in Lisbon", "Cat: Tom") for write in (note, remember))
    model.add(list(writes))
    ada.send("I moved to Lisbon with my cat Tom.")
    ada.working.compact()
    ada.forget("moved to Lisbon")
    assert [item.text for item in ada.archival.items()] == ["Cat: Tom"]
    assert ada.core.get("human").value == "Cat: Tom"
    assert files_holding(home, "lisbon", "tagus") == []


def test_a_summary_falls_back_to_an_earlier_one_until_it_is_written_again(rt):
    summaries = iter(["Sam likes tea.", "Sam likes tea and has a code.", "Written again."])
    ada, model = scripted(rt, summary=lambda request: next(summaries))
    for text in ("I like tea.", f"My code is {SECRET}."):
        ada.send(text)
        ada.working.compact()
    ada.forget(SECRET)
    assert ada.working.summary().text.startswith("Sam likes tea.\n")

    rt.run_pending()

    asked = model.requests[-1].messages[0].text
    summary = ada.working.summary().text
    assert "My code is [erased]." in asked
    assert "Sam likes tea." in summary and "has a code" not in summary
    assert "written again" in next_prompt(ada, model)
    ada.forget("like tea")
    assert "written again" not in next_prompt(ada, model)


@pytest.mark.sqlite
def test_copies_set_aside_by_an_upgrade_are_deleted(rt, home):
    ada, _ = scripted(rt, blocks={"human": SECRET})
    with (
        closing(sqlite3.connect(home / "pagefault.db")) as store,
        closing(sqlite3.connect(home / "pagefault.0001.backup")) as copy,
    ):
        store.backup(copy)
    ada.forget(SECRET)
    assert files_holding(home, SECRET) == []


def test_a_note_deleted_earlier_leaves_no_keyword(rt, home):
    ada, _ = scripted(rt)
    ada.archival.delete(ada.archival.insert(f"{SECRET} {prose(30)}").ref)
    ada.forget(SECRET)
    assert files_holding(home, "canar") == []


def test_a_stale_rewrite_cannot_bring_the_text_back_and_undo_still_works(rt):
    ada, _ = scripted(rt, blocks={"human": {"value": "Al", "limit": 6}})
    read = ada.core.append("human", "Bo")
    ada.forget("bo")
    with pytest.raises(PagefaultError, match="version"):
        ada.core.set("human", read.value, if_version=read.version)
    assert ada.core.undo("human").value == "Al"


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({}, "one way"),
        ({"text": " "}, "empty"),
        ({"text": "..."}, "punctuation"),
        ({"text": 7}, "must be text"),
        ({"text": "x" * 6000}, "5,000"),
        ({"text": "a", "ref": "m1"}, "one way"),
        ({"ref": "m99"}, "m99"),
        ({"ref": "d9"}, "d9"),
        ({"after": "soon"}, "as a time"),
        ({"after": "2030-02-01", "before": "2030-01-01"}, "empty"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused_and_erases_nothing(rt, asked, cause):
    ada, _ = scripted(rt)
    ada.send("Hello... a")
    with pytest.raises(PagefaultError, match=cause):
        ada.forget(**asked)
    assert [message.text for message in ada.recall.messages()] == ["Hello... a", "OK."]

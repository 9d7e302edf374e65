"""After an erasure, nothing in the store can confirm a guess at the text."""

import json
import os
import re
from hashlib import sha256
from uuid import NAMESPACE_OID, UUID, uuid5

import pytest

from tests.support.databases import stored_rows
from tests.support.traces import files_holding, scripted

PIN = "482913"
SAID = f"My PIN is {PIN}"


def digest(text):
    return sha256(text.encode()).hexdigest()[:12]


@pytest.mark.parametrize(
    "date", [{}, {"timestamp": "2024-03-05T10:00:00"}], ids=["undated", "dated"]
)
def test_an_imported_chat_keeps_no_hash_and_importing_it_again_adds_nothing(
    rt, home, tmp_path, date
):
    ada, _ = scripted(rt)
    lines = [{"role": "user", "content": text, **date} for text in (SAID, "Thanks", "Thanks")]
    (file := tmp_path / "chat.jsonl").write_text("\n".join(map(json.dumps, lines)))
    rt.import_file(file, agent="ada")
    # The id of an undated line also covers the first line.
    hashed = [message.id for message in ada.recall.messages()]
    ada.archival.insert("A note", derived_from=hashed[:1])

    ada.forget(PIN)

    assert files_holding(home, *hashed) == []
    assert rt.import_file(file, agent="ada").messages == 0
    file.write_text("\n".join(map(json.dumps, [*lines, lines[-1]])))
    assert rt.import_file(file, agent="ada").messages == 1
    assert rt.import_file(file, agent="ada").messages == 0
    assert UUID(ada.recall.messages()[-1].id).version != 5
    assert files_holding(home, PIN) == []


def test_a_memory_that_was_imported_with_no_id_keeps_no_hash(rt, home, tmp_path):
    (file := tmp_path / "mem0.json").write_text(json.dumps([{"memory": SAID, "user_id": "sam"}]))
    (holder,) = rt.import_file(file).agents
    hashed = re.findall(r"\w{8}-\w{4}-5\w{3}-\w{4}-\w{12}", str(stored_rows(home)["memo"]))
    holder.forget(PIN)
    assert rt.import_file(file).memories == 0
    assert hashed and files_holding(home, PIN, *hashed) == []


def test_a_document_keeps_no_hash_and_is_read_again_only_once_the_rest_changes(rt, home, tmp_path):
    ada, _ = scripted(rt)
    (file := tmp_path / "bank.txt").write_text(SAID)
    ada.archival.ingest(file)

    ada.forget(PIN)

    assert ada.archival.ingest(file).unchanged
    os.utime(file, (0, 0))
    touched = ada.archival.ingest(file)
    assert touched.unchanged and "erased" in str(touched.skipped)
    assert files_holding(home, PIN, digest(SAID)) == []
    file.write_text("My PIN is in the safe\nSo is the card")
    assert ada.archival.ingest(file).replaced


def test_blocks_and_instructions_keep_no_fingerprint(rt, home, tmp_path):
    (file := tmp_path / "ada.toml").write_text(
        f'instructions = "{SAID}"\n[blocks.human]\nvalue = "{SAID}"'
    )
    _, model = scripted(rt)
    ada = rt.apply_file(file)
    ada.send("Hello", conversation="idle")
    rows = stored_rows(home)
    hashes = re.findall(r'"block human": ?"(\w+)"', str(rows["conversation"]).replace("'", '"'))
    hashes += re.findall(r"\b[0-9a-f]{32}\b", str(rows["rebuild"][0]))[:2]
    hashes.append(digest(SAID))
    assert len(hashes) == 4 and all(files_holding(home, each) for each in hashes)

    ada.forget(PIN)

    assert [each for each in hashes if files_holding(home, each)] == []
    file.write_text(f'[blocks.human]\nvalue = "{SAID}"')
    rt.apply_file(file)
    assert files_holding(home, PIN, digest(SAID)) == []
    ada.send("Hello again", conversation="idle")
    assert "My PIN is [erased]" in model.requests[-1].system


def test_an_idempotency_key_goes_if_it_may_be_a_hash_of_its_message(rt, home):
    ada, _ = scripted(rt)
    random = "1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed"
    keys = [f"chat:{sha256(SAID.encode()).hexdigest()}", str(uuid5(NAMESPACE_OID, SAID))]
    for key in (*keys, random, "telegram:1234567890123"):
        ada.send(SAID, key=key)
    ada.forget(PIN)
    assert ada.send(SAID, key=random).text == "OK."
    assert files_holding(home, PIN, *keys) == []
    assert files_holding(home, random) and files_holding(home, "telegram:1234567890123")


def test_a_stored_value_is_not_found_by_its_erased_key(rt):
    store = rt.components.key_values
    store.put(("cards",), PIN, {"bank": "Acme"}, "Acme")
    store.put(("cards",), "spare", {"pin": PIN}, "Spare")
    rt.agent("store:cards").forget(PIN)
    assert store.get(("cards",), PIN) is None
    assert store.get(("cards",), "[erased]").value == {"bank": "Acme"}
    assert store.get(("cards",), "spare").value == {"pin": "[erased]"}

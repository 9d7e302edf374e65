"""Documents over HTTP."""

import pytest

from pagefault.foundation import limits

DOCUMENTS = "/v1/agents/ada/documents"


@pytest.fixture
def upload(server, ada):
    def send(name, data, http=server.http, **query):
        return http.post(DOCUMENTS, params={"name": name, **query}, content=data)

    return send


def test_an_upload_is_added_then_unchanged_then_replaced(upload, ada):
    texts = (b"Gate code 12", b"Gate code 12", b"Gate code 34")
    answers = [upload("notes.md", text).json() for text in texts]
    assert [answer["outcome"] for answer in answers] == ["added", "unchanged", "replaced"]
    first, same, last = (answer["document"] for answer in answers)
    assert first == same and last["ref"] == "d1" and last["version"] > first["version"]
    assert ada.archival.read_document("notes.md") == "[notes.md]\nGate code 34"


def test_the_same_bytes_under_another_name_are_another_document(upload, ada):
    assert [upload(name, b"Hello").json()["outcome"] for name in ("a.md", "b.md")] == ["added"] * 2
    assert [document.name for document in ada.archival.documents()] == ["a.md", "b.md"]


def test_an_upload_replaces_the_ingested_file_of_its_name(upload, ada, tmp_path):
    (file := tmp_path / "notes.md").write_text("Old")
    ada.archival.ingest(file)
    answer = upload("notes.md", b"New")
    assert answer.json()["outcome"] == "replaced" and str(tmp_path) not in answer.text
    assert file.read_text() == "Old"


def test_a_name_is_never_a_path(upload, ada, tmp_path):
    (file := tmp_path / "kept.md").write_text("On the server")
    for name in (str(file), "../../kept.md", "C:\\a\\con.md", "é" * 200):
        assert ada.archival.read_document(upload(name, b"Sent").json()["document"]["ref"])
    assert file.read_text() == "On the server"
    assert {item.text for item in ada.archival.items()} == {"Sent"}


def test_what_cannot_be_read_is_refused_with_its_cause_and_keeps_the_old(upload, ada, home):
    upload("notes.md", b"Kept")
    for name, data, cause in [("notes.md", b"", "empty"), ("a.pdf", b"%PDF-1.4 no", "a.pdf")]:
        refused = upload(name, data)
        assert (
            refused.status_code == 422 and cause in refused.text and str(home) not in refused.text
        )
    assert upload(" ", b"Hello").status_code == 422
    assert [item.text for item in ada.archival.items()] == ["Kept"]


def test_an_upload_past_the_limit_is_refused(upload, monkeypatch):
    monkeypatch.setattr(limits, "BODY_BYTES", 1)
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", limits.MB)
    assert upload("small.md", b"More than another request may have").status_code == 200
    assert upload("big.md", bytes(limits.MB + 1)).status_code == 413


def test_a_read_only_archive_takes_no_upload(upload, server, rt, ada):
    rt.create_agent("bob").archival.attach("kb")
    ada.archival.attach("kb")
    refused = upload("a.md", b"Hello", server.client_for("ada"), archive="kb")
    assert "read-only" in refused.text and not ada.archival.documents()

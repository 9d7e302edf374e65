import struct
from email.message import EmailMessage

import pytest

from pagefault.foundation import limits
from tests.support.containers import write_compound, write_zip
from tests.support.documents import chunks_of, write, write_docx


def mail(subject="Grüße", text="Café at nine.", **options):
    made = EmailMessage()
    made["From"], made["Subject"] = "Zoë <zoe@example.com>", subject
    made.set_content(text, **options)
    return made


def saved(message, path):
    path.write_bytes(message.as_bytes())
    return path


@pytest.mark.parametrize("cte", ["base64", "quoted-printable", "8bit"])
@pytest.mark.parametrize(("subtype", "charset"), [("plain", "utf-8"), ("html", "iso-8859-1")])
def test_a_mail_is_decoded(text_of, tmp_path, cte, subtype, charset):
    path = saved(mail(cte=cte, subtype=subtype, charset=charset), tmp_path / "a.EML")
    assert text_of(path) == "From: Zoë <zoe@example.com>\nSubject: Grüße\n\nCafé at nine."


def test_a_mail_that_names_no_encoding_is_read(text_of, tmp_path):
    text = "Subject: Grüße aus Köln\n\nLe dîner est à huit heures."
    assert text_of(write(tmp_path / "a.eml", text.replace("\n", "\r\n"), "cp1252")) == text


def test_attachments_are_read_or_named(archival, tmp_path):
    bomb = write_zip(tmp_path / "bomb.docx", {"word/document.xml": "<a/>"}).read_bytes()
    size = bomb.index(b"PK\x01\x02") + 24
    files = {
        "lease.docx": write_docx(tmp_path / "lease.docx").read_bytes(),
        "app.yaml": b"api_key: sk-" + b"a1B2" * 12,
        "photo.png": bytes(300_000),
        "bomb.docx": bomb[:size] + struct.pack("<I", 2**31) + bomb[size + 4 :],
    }
    message = mail()
    message.add_alternative("<p>Café at nine.</p>", subtype="html")
    for name, data in files.items():
        message.add_attachment(data, "application", "octet-stream", filename=name)
    message.add_attachment(mail("Keys", "Under the mat."))
    report = archival.ingest(saved(message, tmp_path / "a.eml"))
    text = archival.read_document("a.eml")
    assert "[a.eml, lease.docx > Lease > Rent]\n## Rent" in text
    assert "[a.eml, attached mail: Keys]" in text and "Under the mat." in text
    assert text.count("Café") == 1 and "a1B2" not in text and report.added[0].chunks < 10
    assert [each.name for each in report.skipped] == ["a.eml, photo.png", "a.eml, bomb.docx"]
    assert "Unpacked" in report.skipped[1].reason


def test_mails_within_mails_end_at_the_limit(archival, tmp_path):
    message = mail(text="The bottom.")
    for _ in range(limits.ATTACHMENT_DEPTH + 1):
        inner, message = message, mail("Fwd")
        message.add_attachment(inner)
    [skipped] = archival.ingest(saved(message, tmp_path / "a.eml")).skipped
    assert "deeper than the limit" in skipped.reason


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_each_mail_of_an_mbox_is_cited(tmp_path, line_end):
    start = "From zoe@example.com Mon Jan  5 09:00:00 2026\n"
    box = f"{start}Subject: One\n\nFrom here on.\n>From me.\n\n{start}Subject: Two\n\nBye.\n"
    found = chunks_of(write(tmp_path / "a.mbox", box.replace("\n", line_end)))
    assert [(chunk.place, chunk.text) for chunk in found] == [
        ("mail 1: One", "Subject: One\n\nFrom here on.\nFrom me."),
        ("mail 2: Two", "Subject: Two\n\nBye."),
    ]


def outlook(head, texts, numbers=(), **folders):
    streams = {f"__substg1.0_{id:04X}001F": text.encode("utf-16-le") for id, text in texts.items()}
    listed = b"".join(struct.pack("<2H12x", 0x1F, id) for id in texts)
    listed += b"".join(struct.pack("<2H4xi4x", 3, id, value) for id, value in numbers)
    return {**streams, **folders, "__properties_version1.0": bytes(head) + listed}


def test_an_outlook_message_is_read_with_its_copies_and_the_mail_that_it_forwards(tmp_path):
    inner = {"__substg1.0_3701000D": outlook(24, {0x0037: "Rent", 0x1000: "It is 900."})}
    copy = outlook(8, {0x3001: "Ben", 0x39FE: "ben@example.com"}, [(0x0C15, 2)])
    folders = {
        "__attach_version1.0_#00000000": outlook(8, {}, [(0x3705, 5)], **inner),
        "__recip_version1.0_#00000000": copy,
    }
    texts = {0x0037: "Grüße", 0x0C1F: "zoe@example.com", 0x1000: "Café at nine."}
    found = chunks_of(write_compound(tmp_path / "a.msg", outlook(32, texts, **folders)))
    assert {chunk.place: chunk.text for chunk in found} == {
        "": "From: <zoe@example.com>\nCc: Ben <ben@example.com>\nSubject: Grüße\n\nCafé at nine.",
        "attached mail: Rent": "Subject: Rent\n\nIt is 900.",
    }


@pytest.mark.parametrize(
    ("flawed", "kept"),
    [
        ("Subject: Grüße, café".encode()[:-1] + b"\n\nHello.", "Grüße, caf"),
        (b"Subject: Cut\n\n" + "Grüße, café".encode()[:-1], "Grüße, caf"),
        (
            b"Subject: Sent on\nContent-Type: message/rfc822\n"
            b"Content-Transfer-Encoding: base64\n\nU3Via",
            "Sent on",
        ),
    ],
    ids=["header", "text", "attached mail"],
)
def test_a_mail_that_was_cut_short_does_not_cost_its_mbox(tmp_path, flawed, kept):
    start = b"From zoe@example.com Mon Jan  5 09:00:00 2026\n"
    (box := tmp_path / "a.mbox").write_bytes(start + b"Subject: One\n\nHi.\n\n" + start + flawed)
    sound, cut = chunks_of(box)
    assert sound.text == "Subject: One\n\nHi." and kept in cut.text

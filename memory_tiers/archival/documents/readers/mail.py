"""Reads mail: single messages, mbox files, Outlook's messages and saved web pages."""

import re
from base64 import b64decode
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from email import message_from_bytes, policy
from email.headerregistry import HeaderRegistry
from email.message import EmailMessage
from functools import partial
from io import BytesIO
from mimetypes import guess_extension
from typing import cast

from olefile import OleFileIO
from oxmsg import Message
from oxmsg.storage import Storage
from w3lib.encoding import resolve_encoding

from pagefault.foundation import limits
from pagefault.foundation.errors import LimitError, PagefaultError
from pagefault.foundation.files import decoded
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.archival.documents.chunking import Outline, Segment
from pagefault.memory_tiers.archival.documents.readers.formats import TOO_DEEP, read_attached
from pagefault.memory_tiers.archival.documents.readers.packages import OLD_CONTAINER
from pagefault.memory_tiers.archival.documents.readers.source import Source
from pagefault.memory_tiers.archival.documents.readers.web import read_markup

_HEADERS = ("From", "To", "Cc", "Bcc", "Date", "Subject")
_SEALS = re.compile(r"application/(x-)?(pkcs7|pgp)-signature")
_SEALED = re.compile(r"multipart/encrypted|application/(x-)?pkcs7-mime")
_NEXT_MAIL = re.compile(rb"From \S* .*\d:\d\d.*|From \S*\s*")
_LOGO_BYTES = 15_000
_RECIPIENT_KIND, _RICH_TEXT, _HTML, _SHORT_NAME = 0x0C15, 0x1009, 0x1013, 0x3704
# Addresses and dates are shown as written, since parsing them fails on much real mail.
_AS_WRITTEN = policy.default.clone(header_factory=HeaderRegistry(use_default_map=False))


def read_eml(source: Source) -> Iterator[Segment]:
    yield from _read_mail(_parsed(source.read()), source)


def read_mbox(source: Source) -> Iterator[Segment]:
    with source.open() as file:
        for number, data in enumerate(_mails(file), 1):
            place = f"mail {number}"
            try:
                mail = _parsed(data)
                if subject := _header(mail, "Subject"):
                    place += f": {one_line(subject, 80)}"
                yield from (segment.within(place) for segment in list(_read_mail(mail, source)))
            except PagefaultError as error:
                yield Segment("", place, unread=str(error))


def read_msg(source: Source) -> Iterator[Segment]:
    if source.read(4) != OLD_CONTAINER:  # Other programs give plain mails and text this suffix.
        yield from read_eml(source)
        return
    with OleFileIO(source.read()) as file:
        storage = Storage.from_ole(file)
    yield from _read_item(storage, source)


def _read_item(storage: Storage, source: Source) -> Iterator[Segment]:
    mail = Message(storage)
    given = {name.title(): value for name, value in mail.message_headers.items()}
    known = {"From": mail.sender, "Date": mail.sent_date}
    for kind, name in enumerate(("To", "Cc", "Bcc"), 1):
        known[name] = ", ".join(
            f"{each.name} <{each.email_address}>"
            for each in mail.recipients
            if (each.properties.int_prop_value(_RECIPIENT_KIND) or 1) & 3 == kind
        )
    headers = {name: given.get(name) or known.get(name) for name in _HEADERS}
    decode = _AS_WRITTEN.header_fetch_parse
    lines = {name: decode(name, str(value)) for name, value in headers.items() if value}
    yield _heading({**lines, "Subject": mail.subject})
    if data := mail.properties.binary_prop_value(_HTML):
        yield from read_markup(_text(data, mail.properties.body_encoding), Outline())
    elif page := mail.html_body:
        yield from read_markup(page, Outline())
    elif text := mail.body:
        yield Segment(text.replace("\r\n", "\n") + "\n\n")
    elif mail.properties.binary_prop_value(_RICH_TEXT):
        yield Segment("", "its text", unread="It is in Outlook's rich text. Save it as .eml.")
    for file, kept in zip(mail.attachments, storage.iter_attachment_storages(), strict=True):
        name = file.file_name or file.properties.str_prop_value(_SHORT_NAME) or "an attached item"
        if file.file_bytes is not None:
            yield from read_attached(source, name, file.file_bytes)
        elif not (item := _attached_item(kept)):
            yield Segment("", name, unread="It is a link or an object. Save it as a file.")
        else:
            yield from _enclosed(Message(item).subject, partial(_read_item, item), source)


def _attached_item(attachment: Storage) -> Storage | None:
    """Its list of properties has a shorter head than that of a mail by itself."""
    for inner in attachment.storages:
        for at, stream in enumerate(inner.streams):
            if stream.name == "__properties_version1.0":
                padded = replace(stream, bytes_=bytes(8) + stream.bytes_)
                return replace(
                    inner, streams=(*inner.streams[:at], padded, *inner.streams[at + 1 :])
                )
    return None


def _mails(lines: Iterable[bytes]) -> Iterator[bytes]:
    """`mailbox` would take any line that starts with "From " for a new mail, and needs a path."""
    mail = bytearray()
    for line in lines:
        if _NEXT_MAIL.fullmatch(line.removeprefix(BOM_UTF8).rstrip(b"\r\n")[:300]):
            if mail.strip():
                yield bytes(mail)
            mail.clear()
        else:
            mail += line[1:] if re.match(rb">+From ", line) else line
    if mail.strip():
        yield bytes(mail)


def _parsed(data: bytes) -> EmailMessage:
    if b"\0" in data[:100]:  # Saved by an editor as UTF-16.
        data = decoded(BytesIO(data)).read().encode()
    try:
        mail = message_from_bytes(data.removeprefix(BOM_UTF8).lstrip(), policy=_AS_WRITTEN)
        parts = sum(1 for _ in mail.walk())
    except RecursionError:
        raise LimitError("Its parts nest too deeply. Save the innermost mail by itself.") from None
    if parts > limits.MAIL_PARTS:
        raise LimitError(f"It has more than the limit of {limits.MAIL_PARTS:,} parts. Split it.")
    return mail


def _header(mail: EmailMessage, name: str) -> str:
    """Some programs write a header in their own encoding, without saying so."""
    raw = ", ".join(value for key, value in mail.raw_items() if key.lower() == name.lower())
    data = raw[: limits.MAIL_HEADER_BYTES].encode(errors="surrogateescape")
    return " ".join(_AS_WRITTEN.header_fetch_parse(name, _text(data)).split()) if data else ""


def _heading(headers: dict[str, str]) -> Segment:
    return Segment("".join(f"{name}: {value}\n" for name, value in headers.items() if value) + "\n")


def _read_mail(mail: EmailMessage, source: Source) -> Iterator[Segment]:
    yield _heading({name: _header(mail, name) for name in _HEADERS})
    yield from _read_part(mail, source)


def _read_part(part: EmailMessage, source: Source) -> Iterator[Segment]:
    kind, name = part.get_content_type(), part.get_filename()
    inner = cast(list[EmailMessage], part.get_payload()) if part.is_multipart() else []
    if _SEALED.match(kind):
        yield Segment("", "its text", unread="It is encrypted or sealed. Save a decrypted copy.")
    elif kind == "multipart/alternative":
        # The richest comes last. A plain version loses tables, or only points to the other.
        calendars = [each for each in inner if each.get_content_subtype() == "calendar"]
        texts = (each for each in inner[::-1] if _is_text(each) or each.is_multipart())
        versions = (list(_read_part(each, source)) for each in texts)
        yield from next((found for found in versions if any(s.text.strip() for s in found)), [])
        for each in calendars:
            yield from _read_part(each, source)
    elif kind in ("message/rfc822", "message/global") and inner:
        yield from _read_enclosed(part, inner[0], source)
    elif inner:
        for each in inner:
            if part.get_content_maintype() == "message":  # A report, such as of a bounce.
                yield _heading({key: _header(each, key) for key in each.keys()[:50]})
            yield from _read_part(each, source)
    elif (data := cast(bytes, part.get_payload(decode=True))) and not _SEALS.match(kind):
        if _is_text(part) and not name:
            text = _text(data, part.get_content_charset())
            if kind == "text/html":
                yield from read_markup(text, Outline())
            else:
                yield Segment(text + "\n\n")
        elif not _is_decoration(part, data):
            suffix = "" if name and "." in name else guess_extension(kind) or ""
            if part.get_content_maintype() == "text" and part.get_content_charset():
                data = _text(data, part.get_content_charset()).encode()
            yield from read_attached(source, f"{name or 'unnamed'}{suffix}", data)


def _read_enclosed(part: EmailMessage, mail: EmailMessage, source: Source) -> Iterator[Segment]:
    if str(part.get("Content-Transfer-Encoding", "")).strip().lower() != "base64":
        yield from _enclosed(_header(mail, "Subject"), partial(_read_mail, mail), source)
        return
    # The standard forbids this, so the parser takes the code for a mail without headers.
    try:
        data = b64decode(f"{mail.get_payload()}==")
    except ValueError:
        yield Segment("", "attached.eml", unread="It is damaged. Save or download it again.")
    else:
        yield from read_attached(source, "attached.eml", data)


def _enclosed(
    subject: str, read: Callable[[Source], Iterator[Segment]], source: Source
) -> Iterator[Segment]:
    place = f"attached mail: {one_line(subject, 80)}".rstrip(": ")
    if source.depth >= limits.ATTACHMENT_DEPTH:
        yield Segment("", place, unread=TOO_DEEP)
        return
    for segment in read(replace(source, depth=source.depth + 1)):
        yield segment.within(place)


def _is_text(part: EmailMessage) -> bool:
    # A multipart whose boundary is missing has no parts, only text.
    kind = part.get_content_type()
    return kind in ("text/plain", "text/html", "text/enriched") or kind.startswith("multipart/")


def _is_decoration(part: EmailMessage, data: bytes) -> bool:
    """A logo in a signature, or what a saved web page is drawn with."""
    if part.get_content_disposition() == "attachment":
        return False
    is_logo = "Content-ID" in part and part.get_content_maintype() == "image"
    return "Content-Location" in part or (is_logo and len(data) < _LOGO_BYTES)


def _text(data: bytes, charset: str | None = None) -> str:
    encoding = resolve_encoding(charset) if charset and charset != "us-ascii" else None
    if encoding:
        text = data.decode(encoding, "replace")
    else:
        text = decoded(BytesIO(data), errors="replace").read()
    return text.replace("\r\n", "\n").lstrip("\ufeff")

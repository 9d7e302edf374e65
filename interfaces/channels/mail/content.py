"""Reads what a mail says and brings, and writes ours."""

import re
from collections.abc import Iterator
from email import policy
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate
from html import escape
from itertools import groupby
from mimetypes import guess_extension
from typing import cast

import quotequail
from markdown_it import MarkdownIt
from w3lib.encoding import resolve_encoding

from pagefault.channels.adapter import Attachment, Incoming, Outgoing
from pagefault.channels.mail.senders import raw_values
from pagefault.foundation.text import one_line, storable
from pagefault.memory_tiers.archival.documents.readers import formats
from pagefault.memory_tiers.archival.documents.readers.source import Source
from pagefault.memory_tiers.items.blobs import digest_of

_OURS = "<pagefault."
_MESSAGE_ID = re.compile(r"<(?![^>]*=\?)[!-;=?-~]{1,250}>")
_REFERENCES = 10
_REPLY = re.compile(r"(re|aw|sv|antw|回复|回覆)\s*[:：]", re.IGNORECASE)
_FORWARD = re.compile(r"\[?(fwd?|wg|tr|rv|enc|doorst|转发|轉寄|転送)\s*[:：]", re.IGNORECASE)
_FORWARD_LINE = re.compile(r"(-+ ?|Begin )forwarded message", re.IGNORECASE)
_SIGNATURE = re.compile(
    r"^-- \n.*|^--(\n[^\n]*){1,6}\Z|^(Sent from my|Sent with Proton|Get Outlook for) [^\n]{1,60}\Z",
    re.MULTILINE | re.DOTALL,
)
_SEALS = re.compile(r"application/(x-)?(pkcs7|pgp)-signature")
_LOGO_BYTES = 15_000
_LINES_OF_CONTEXT = 3
_LINES_SEARCHED, _LINE_CHARS = 1000, 300

# Without the rule for images, one becomes a link, which the reader's program does not fetch.
_MARKDOWN = MarkdownIt("js-default", {"breaks": True}).disable("image")
_SEVEN_BITS = policy.SMTP.clone(cte_type="7bit")


def read(mail: EmailMessage, sender: str, address: str, fallback_id: str) -> Incoming:
    """`address` is ours."""
    own, parents = _ids(mail, "message-id")[:1], _ids(mail, "in-reply-to")[:1]
    earlier = _ids(mail, "references") or parents
    subject, text = one_line(storable(str(mail["subject"] or ""))), _text_of(mail)
    is_reply = bool(earlier or _REPLY.match(subject))
    # Some servers replace our Message-ID, but the quotation names us.
    answers_us = is_reply and (any(id.startswith(_OURS) for id in earlier) or address in text)

    lines = text.split("\n")
    start, kind = _quotation_in(lines)
    is_forwarded = bool(
        _FORWARD.match(subject)
        or any(part.get_content_type() == "message/rfc822" for part in mail.walk())
        or (kind in ("reply", "forward") and not answers_us)
        or _announces(lines, start)
    )
    if not is_forwarded:
        text = _without_history(lines, start, kind) if answers_us else text
        text = _SIGNATURE.sub("", text).strip()
    # In a mail that says nothing else, a recording is the message.
    is_spoken = not (text or is_forwarded)
    if is_forwarded or not is_reply:
        text = f"{subject}\n\n{text}".strip()
    return Incoming(
        id=own[0] if own else fallback_id,
        chat=sender,
        sender=sender,
        name=mail["from"].addresses[0].display_name,
        text=text,
        files=list(_files_of(mail, with_logos=not answers_us, is_spoken=is_spoken)),
        is_forwarded=is_forwarded,
        replies_to=parents[0] if parents else None,
        thread={"subject": subject, "references": " ".join([*earlier[-_REFERENCES:], *own])},
    )


def compose(message: Outgoing, address: str) -> EmailMessage:
    mail = EmailMessage(_SEVEN_BITS)
    name, _, domain = address.partition("@")
    mail["From"], mail["To"] = Address(addr_spec=address), Address(addr_spec=message.chat)
    mail["Date"] = formatdate(usegmt=True)
    mail["Message-ID"] = f"{_OURS}{digest_of(message.id.encode())[:24]}@{domain}>"
    mail["Auto-Submitted"] = "auto-replied" if message.thread else "auto-generated"
    mail["X-Auto-Response-Suppress"] = "All"
    # The library would decode an encoded word, which may hold a line break.
    subject = one_line(message.thread.get("subject", "")).replace("=?", "= ?")
    if message.thread:
        mail["Subject"] = subject if _REPLY.match(subject) else f"Re: {subject}".strip()
    else:
        mail["Subject"] = f"A message from {name}"
    if references := _MESSAGE_ID.findall(message.thread.get("references", "")):
        mail["In-Reply-To"], mail["References"] = references[-1], " ".join(references)

    text = storable(message.text)
    literal = f'<div style="white-space: pre-wrap">{escape(text)}</div>'
    mail.set_content(text)
    mail.add_alternative(_MARKDOWN.render(text) if message.is_markdown else literal, "html")
    return mail


def _ids(mail: EmailMessage, header: str) -> list[str]:
    return _MESSAGE_ID.findall(" ".join(raw_values(mail, header)))


def _is_body(part: EmailMessage) -> bool:
    is_text = part.get_content_type() in ("text/plain", "text/html")
    return is_text and not (part.is_attachment() or part.get_filename())


def _bytes_of(part: EmailMessage) -> bytes:
    return cast(bytes, part.get_payload(decode=True) or b"")


def _text_of(part: EmailMessage) -> str:
    if _is_body(part):
        encoding = resolve_encoding(part.get_content_charset("utf-8")) or "utf-8"
        text = _bytes_of(part).decode(encoding, "replace").replace("\r\n", "\n").lstrip("\ufeff")
        return (_from_html(text) if part.get_content_subtype() == "html" else text).strip()
    inner = cast(list[EmailMessage], part.get_payload()) if part.is_multipart() else []
    texts = filter(None, map(_text_of, inner))
    if part.get_content_type() == "multipart/alternative":
        return next(texts, "")  # The plainest comes first.
    if part.get_content_type() == "message/rfc822" and inner:
        names = filter(inner[0].__contains__, ("From", "Date", "Subject"))
        return "\n".join([*(f"{name}: {inner[0][name]}" for name in names), "", *texts])
    return "\n\n".join(texts)


def _from_html(html: str) -> str:
    """With quotations marked by ">", as in a plain mail."""
    page = Source("mail.html", html.encode("utf-8-sig", "replace"), address="about:blank")
    return "".join(segment.text for segment in formats.read(page))


def _files_of(mail: EmailMessage, with_logos: bool, is_spoken: bool) -> Iterator[Attachment]:
    for part in mail.walk():
        media_type = part.get_content_type()
        if part.is_multipart() or _is_body(part) or _SEALS.match(media_type):
            continue
        data = _bytes_of(part)
        # A signature's logo would keep "approve" from deciding, as any file does.
        is_logo = "content-id" in part and not part.is_attachment() and len(data) < _LOGO_BYTES
        if data and (with_logos or not is_logo):
            name = part.get_filename() or f"file{guess_extension(media_type) or ''}"
            is_voice = is_spoken and part.get_content_maintype() == "audio"
            yield Attachment(name, media_type, data.__bytes__, is_voice)


def _quotation_in(lines: list[str]) -> tuple[int, str | None]:
    """The line at which another mail begins, and whether as a "reply", "forward" or "quote"."""
    # The library's patterns take quadratic time.
    found = quotequail.unwrap("\n".join(line[:_LINE_CHARS] for line in lines[:_LINES_SEARCHED]))
    if found:
        start = found["text_top"].count("\n") + 1 if "text_top" in found else 0
        # "From: Berlin" and "To: Rome" are no mail's headers.
        is_mail = "subject" in found or "@" in found.get("from", "") or _announces(lines, start)
        if found["type"] != "forward" or is_mail:
            return start, found["type"]
    quoted = next((at for at, line in enumerate(lines) if line[:1] == ">"), None)
    return (len(lines), None) if quoted is None else (quoted, "quote")


def _announces(lines: list[str], start: int) -> bool:
    """Whether what follows says that it is forwarded."""
    return bool(_FORWARD_LINE.match("\n".join(lines[start:]).lstrip("> \n")))


def _without_history(lines: list[str], start: int, kind: str | None) -> str:
    """Answers between quoted lines are kept, each with the end of what it answers."""
    quoted = next((at for at, line in enumerate(lines) if at >= start and line[:1] == ">"), None)
    if kind == "forward" or quoted is None or len("".join(lines[start:quoted])) > _LINE_CHARS:
        # Nothing marks the history's end, so an answer can be only above it, or else within it.
        return "\n".join(lines[:start] or lines).strip()
    runs: list[list[str]] = []
    for is_quote, run in groupby([*lines[:start], *lines[quoted:]], lambda line: line[:1] == ">"):
        if is_quote:
            runs.append([line for line in run if line.strip("> ")][-_LINES_OF_CONTEXT:])
        else:
            runs.append(_SIGNATURE.sub("", "\n".join(run).strip("\n")).strip().splitlines())
    runs = [run for run in runs if run]
    if kind == "quote" and runs and _is_attribution(runs[0][-1]):
        runs[0].pop()
    own = [at for at, run in enumerate(runs) if run and run[0][:1] != ">"]
    kept = runs[: own[-1] + 1] if len(own) > 1 else [runs[at] for at in own]
    return "\n\n".join("\n".join(run).strip() for run in kept if run)


def _is_attribution(line: str) -> bool:
    """As "On Monday, <ada@example.com> wrote:", in a language that the library does not know."""
    return "@" in line and line[:1] != ">" and line.rstrip().endswith((":", "："))

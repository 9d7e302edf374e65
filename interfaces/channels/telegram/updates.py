"""Reads updates as messages, and passes over all but those from a person to the bot."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from pagefault.channels.adapter import Attachment, Incoming, Refused
from pagefault.channels.telegram.api import Json
from pagefault.foundation.text import one_line

KINDS = ["message", "edited_message", "callback_query"]

_UNREAD = {
    "video": "a video",
    "video_note": "a video",
    "animation": "an animation",
    "sticker": "a sticker",
    "location": "a location",
    "contact": "a contact",
    "poll": "a poll",
    "checklist": "a checklist",
    "story": "a story",
    "dice": "a throw of dice",
}
_OWN_QUOTE_CHARS = 80


def album_of(update: Json) -> str | None:
    album: str | None = update.get("message", {}).get("media_group_id")
    return album


@dataclass(frozen=True)
class Reader:
    me: Json
    download: Callable[[str], bytes]

    def read(self, updates: list[Json]) -> Iterator[Incoming | Refused]:
        for _, group in groupby(updates, lambda update: album_of(update) or update["update_id"]):
            try:
                if found := self._read(*group):
                    yield found
            except (LookupError, TypeError, AttributeError) as error:
                yield Refused("", f"Its update cannot be read: {error!r}")

    def _read(self, first: Json, *others: Json) -> Incoming | None:
        if press := first.get("callback_query"):
            return self._press(press)
        if edited := first.get("edited_message"):
            return self._message([edited], is_edit=True) if _words(edited) else None
        if "message" in first:
            return self._message([each["message"] for each in (first, *others)])
        return None

    def _press(self, press: Json) -> Incoming | None:
        if not (press.get("data") and (chat := press.get("message", {}).get("chat"))):
            return None
        sender, in_group = press["from"], chat.get("type") != "private"
        ids = str(press["id"]), str(chat["id"]), str(sender["id"])
        return Incoming(*ids, _name(sender), button=press["data"], in_group=in_group)

    def _message(self, album: list[Json], is_edit: bool = False) -> Incoming | None:
        message, sender = album[-1], album[-1].get("from")
        # Anonymous admins and channels post under a stand-in that they all share.
        if not sender or sender.get("is_bot") or "sender_chat" in message:
            return None
        answered = message.get("reply_to_message", {})
        if "forum_topic_created" in answered:  # Each message in a topic "answers" this.
            answered = {}
        answers_me = self._is_by(answered, self.me)
        in_group = message["chat"].get("type") != "private"
        if in_group and not (answers_me or any(map(self._addresses_me, album))):
            return None
        lines = [line for each in album for line in _lines(each)]
        files = [] if is_edit else [file for each in album for file in self._files(each)]
        if not (lines or files):
            return None
        if is_edit:
            lines.insert(0, "[An earlier message, as edited:]")
        if _is_relayed(message):
            lines.insert(0, f"[Forwarded from {_origin(message)}:]")
        quote = message.get("quote", {}).get("text") or _words(answered)
        quotes_another = bool(quote) and not (answers_me or self._is_by(answered, sender))
        thread = {"message": str(message["message_id"])} if in_group else {}
        if message.get("is_topic_message"):
            thread["topic"] = str(message["message_thread_id"])
        return Incoming(
            # A reaction is also reported as an edit. With the same words, it is a redelivery.
            f"{self.me['id']} {message['message_id']} {_words(message)}",
            str(message["chat"]["id"]),
            str(sender["id"]),
            _name(sender),
            "\n".join(lines),
            files,
            in_group=in_group,
            is_forwarded=_is_relayed(message) or quotes_another,
            replies_to=str(answered["message_id"]) if answered else None,
            quote=one_line(quote, _OWN_QUOTE_CHARS) if answers_me else quote,
            thread=thread,
        )

    def _is_by(self, message: Json, user: Json) -> bool:
        return message.get("from", {}).get("id") == user["id"] and not _is_relayed(message)

    def _addresses_me(self, message: Json) -> bool:
        mention = rf"(?:^/\w+|(?<![\w/]))@{re.escape(self.me['username'])}\b"
        named = (each.get("user", {}).get("id") for each in _entities(message))
        is_named = re.search(mention, _words(message), re.IGNORECASE) or self.me["id"] in named
        return bool(is_named) and not _is_relayed(message)

    def _files(self, message: Json) -> Iterator[Attachment]:
        if sizes := message.get("photo"):
            largest = max(sizes, key=lambda size: size["width"] * size["height"])
            yield Attachment("photo.jpg", "image/jpeg", partial(self.download, largest["file_id"]))
        elif file := message.get("voice") or message.get("audio"):
            kind, is_voice = file.get("mime_type", "audio/ogg"), "voice" in message
            name = file.get("file_name", "voice note" if is_voice else "recording")
            yield Attachment(name, kind, partial(self.download, file["file_id"]), is_voice)
        elif (file := message.get("document")) and "animation" not in message:
            fetch = partial(self.download, file["file_id"])
            yield Attachment(file.get("file_name", "file"), file.get("mime_type", ""), fetch)


def _lines(message: Json) -> Iterator[str]:
    if words := _words(message):
        yield words
    yield from (f"[Link: {each['url']}]" for each in _entities(message) if "url" in each)
    for kind, name in _UNREAD.items():
        if kind in message:
            yield f"[Sent, but not read: {name}. Only text, pictures, documents and sound are.]"


def _words(message: Json) -> str:
    return message.get("text") or message.get("caption") or ""


def _entities(message: Json) -> list[Json]:
    return message.get("entities") or message.get("caption_entities") or []


def _is_relayed(message: Json) -> bool:
    return any(mark in message for mark in ("forward_origin", "forward_date", "via_bot"))


def _origin(message: Json) -> str:
    origin = message.get("forward_origin", {})
    known = [origin.get(kind) for kind in ("sender_user", "sender_chat", "chat")]
    names = [_name(each) for each in (*known, message.get("via_bot")) if each]
    return one_line(names[0] if names else origin.get("sender_user_name", "someone"), 80)


def _name(who: Json) -> str:
    return " ".join(filter(None, map(who.get, ("title", "first_name", "last_name"))))

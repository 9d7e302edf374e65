"""Slack: events over Socket Mode, which needs no public address, and the Web API for the rest."""

import json
import queue
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, partial
from urllib.parse import urlsplit

from pagefault.channels.adapter import (
    Attachment,
    Incoming,
    Option,
    Outgoing,
    Platform,
    Position,
    Undeliverable,
    Unreachable,
)
from pagefault.channels.slack import formatting
from pagefault.channels.slack.api import Api, Json, failures
from pagefault.channels.splitting import split_markdown, split_plain
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.text import storable

_LIMIT = 3900
"""Slack advises at most 4,000 characters."""
_WAIT_SECONDS = 0.5
_CLOCK_SKEW_SECONDS = 300
_WRITTEN = (None, "file_share", "thread_broadcast", "me_message")
"""The subtypes of a message that someone wrote. The others are edits, joins and the like."""
_WORKING = "eyes"


class Slack:
    """A private chat is named by the person's id, which is known before they first write."""

    def __init__(self, options: Mapping[str, str]) -> None:
        self._api = Api(options)
        self._names: dict[str, str] = {}
        self._marked: dict[str, set[tuple[str, str]]] = {}

    def check(self) -> str:
        self._api.open_connection()
        return f"@{self._me['user']} in {urlsplit(self._me['url']).hostname}"

    def receive(self, cursor: str | None) -> Generator[Incoming | Position]:
        """The cursor holds each direct chat's last message, and under "" a time for new chats."""
        seen: dict[str, str] = json.loads(cursor) if cursor else self._present()
        if not cursor:
            yield Position(json.dumps(seen))
        with self._api.socket() as (socket, frames):
            while not self._api.closed.is_set():
                try:
                    frame = json.loads(frames.get(timeout=_WAIT_SECONDS))
                except queue.Empty:
                    if not socket.is_connected():
                        raise Unreachable("The connection to Slack has closed.") from None
                    yield Position()
                    continue
                payload = frame.get("payload") or {}
                if frame.get("type") == "hello":  # Each new connection follows a gap.
                    yield from self._catch_up(seen)
                elif payload.get("type") == "block_actions":
                    yield from self._presses(payload)
                elif (event := payload.get("event")) and "edited" not in event:
                    yield from self._take(event, seen)
                if "envelope_id" in frame:
                    with failures():
                        socket.send_socket_mode_response({"envelope_id": frame["envelope_id"]})

    def send(self, message: Outgoing, skip: int) -> Iterator[str]:
        split = split_markdown if message.is_markdown else split_plain
        render = formatting.from_markdown if message.is_markdown else formatting.from_plain
        parts = split(storable(message.text), _LIMIT)
        for number, part in list(enumerate(parts, 1))[skip:]:
            blocks = [{"type": "rich_text", "elements": (elements := render(part))}]
            if message.buttons and number == len(parts):
                buttons = [_button(*each) for each in message.buttons.items()]
                blocks.append({"type": "actions", "elements": buttons})
            yield self._api.call(
                "chat_postMessage",
                channel=message.thread.get("channel", message.chat),
                thread_ts=message.thread.get("thread_ts"),
                text=formatting.preview(elements),
                blocks=blocks,
                parse="none",
                mrkdwn=False,
                # Slack would fetch a link, and with it whatever the model put into its address.
                unfurl_links=False,
                unfurl_media=False,
            )["ts"]
        for channel, ts in self._marked.pop(message.chat, ()):
            with suppress(PagefaultError):
                self._api.call("reactions_remove", channel=channel, timestamp=ts, name=_WORKING)

    def show_typing(self, chat: str, thread: Mapping[str, str]) -> None:
        """A bot cannot type, so the message carries a reaction until it is answered."""
        marked = self._marked.setdefault(chat, set())
        if thread and (place := (thread["channel"], thread["ts"])) not in marked:
            marked.add(place)
            self._api.call("reactions_add", channel=place[0], timestamp=place[1], name=_WORKING)

    def close(self) -> None:
        self._api.closed.set()

    @cached_property
    def _me(self) -> Json:
        return self._api.call("auth_test")

    def _direct_chats(self) -> list[str]:
        chats = self._api.pages("conversations_list", "channels", types="im")
        return [chat["id"] for chat in chats if not chat.get("is_user_deleted")]

    def _present(self) -> dict[str, str]:
        seen = {"": str(int(time.time()) - _CLOCK_SKEW_SECONDS)}
        for channel in self._direct_chats():
            if said := self._said_since(channel, seen[""]):
                seen[channel] = said[-1]["ts"]
        return seen

    def _catch_up(self, seen: dict[str, str]) -> Iterator[Incoming | Position]:
        """Slack gives up on an event after a few minutes, so the history has to be read."""
        for channel in self._direct_chats():
            for message in self._said_since(channel, seen.get(channel, seen[""])):
                yield from self._take(message | {"channel": channel}, seen)
            yield Position()

    def _said_since(self, channel: str, ts: str) -> list[Json]:
        """Oldest first. The history leaves out replies, so the latest threads are read too."""
        found, since = {}, Decimal(ts)
        with suppress(Undeliverable):  # The chat has gone.
            history = self._api.pages("conversations_history", "messages", channel=channel)
            for count, message in enumerate(history, 1):
                found[message["ts"]] = message
                if (
                    message.get("reply_count")
                    and Decimal(message.get("latest_reply", "Inf")) > since
                ):
                    thread = {"channel": channel, "ts": message["ts"], "oldest": ts}
                    replies = self._api.pages("conversations_replies", "messages", **thread)
                    found |= {reply["ts"]: reply for reply in replies}
                if count >= 100 and Decimal(message["ts"]) <= since:
                    break
        return [found[each] for each in sorted(found, key=Decimal) if Decimal(each) > since]

    def _take(self, event: Json, seen: dict[str, str]) -> Iterator[Incoming | Position]:
        if event.get("type") not in ("message", "app_mention") or not self._is_written(event):
            return
        channel, ts, sender = event["channel"], event["ts"], event["user"]
        text, mention = event.get("text") or "", f"<@{self._me['user_id']}>"
        in_group = not _is_direct(channel)
        if in_group and event["type"] != "app_mention" and mention not in text:
            return
        shared = [each for each in event.get("attachments") or () if _is_shared(each)]
        quoted = (f"{each.get('author_name', '')}: {each.get('text', '')}" for each in shared)
        files = [file for each in (event, *shared) for file in each.get("files") or ()]
        root = event.get("thread_ts") or ts
        in_thread = {"thread_ts": root} if in_group or root != ts else {}
        yield Incoming(
            id=ts,
            chat=channel if in_group else sender,
            sender=sender,
            name=self._name_of(sender),
            text=formatting.as_words("\n\n".join([text.replace(mention, ""), *quoted])).strip(),
            files=[
                Attachment(
                    f.get("name") or "",
                    f.get("mimetype") or "",
                    partial(self._api.download, f),
                    is_voice=f.get("subtype") == "slack_audio",
                )
                for f in files
            ],
            in_group=in_group,
            is_forwarded=bool(shared),
            replies_to=root if root != ts else None,
            thread={"channel": channel, "ts": ts, **in_thread},
        )
        if not in_group:
            seen[channel] = max(ts, seen.get(channel) or ts, key=Decimal)
            yield Position(json.dumps(seen))

    def _is_written(self, event: Json) -> bool:
        is_person = event.get("user") not in (None, "USLACKBOT", self._me["user_id"])
        return is_person and not event.get("bot_id") and event.get("subtype") in _WRITTEN

    def _presses(self, payload: Json) -> Iterator[Incoming]:
        sender, channel = payload["user"]["id"], payload.get("channel", {}).get("id")
        for action in payload["actions"] if channel else ():
            yield Incoming(
                id=f"press {action['action_ts']}",
                chat=sender if _is_direct(channel) else channel,
                sender=sender,
                in_group=not _is_direct(channel),
                button=action.get("value") or "?",
            )

    def _name_of(self, user: str) -> str:
        if user not in self._names:
            with suppress(PagefaultError):
                found = self._api.call("users_info", user=user)["user"]
                self._names[user] = found.get("real_name") or found.get("name") or ""
        return self._names.get(user, "")


def _is_direct(channel: str) -> bool:
    """A direct chat of several people has an id like a channel's."""
    return channel.startswith("D")


def _is_shared(attachment: Json) -> bool:
    return bool(attachment.get("is_share") or attachment.get("is_msg_unfurl"))


def _button(label: str, value: str) -> Json:
    text = {"type": "plain_text", "text": label}
    return {"type": "button", "action_id": label, "text": text, "value": value}


MANIFEST = """\
display_information: {name: Pagefault}
features:
  bot_user: {display_name: pagefault}
  app_home: {messages_tab_enabled: true, messages_tab_read_only_enabled: false}
oauth_config:
  scopes:
    bot: ["app_mentions:read", "chat:write", "files:read", "im:history",
          "im:read", "mpim:history", "reactions:write", "users:read"]
settings:
  socket_mode_enabled: true
  interactivity: {is_enabled: true}
  event_subscriptions:
    bot_events: [app_mention, message.im, message.mpim]
"""

PLATFORM = Platform(
    Slack,
    {
        "bot_token": Option("The bot token (xoxb-...).", "${SLACK_BOT_TOKEN}", is_secret=True),
        "app_token": Option("The app token (xapp-...).", "${SLACK_APP_TOKEN}", is_secret=True),
        "api_url": Option("The Web API's address.", "https://slack.com/api/", is_advanced=True),
    },
    steps=(
        '1. At https://api.slack.com/apps, choose "Create New App", then "From a manifest", and\n'
        f"   paste this as YAML:\n\n{MANIFEST}\n"
        '2. Under "Install App", install it. That gives the bot token.\n'
        '3. Under "Basic Information", make an app-level token with the scope connections:write.'
    ),
    plain_id=lambda id: id.strip(" <@>").upper(),
    has_history=True,
)

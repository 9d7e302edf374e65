"""What is Telegram's own. The rest is in test_contract.py."""

import logging
import subprocess
import time
import traceback
from contextlib import closing
from itertools import islice, takewhile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagefault import PagefaultError
from pagefault.channels import telegram
from pagefault.channels.adapter import Incoming, Outgoing, Undeliverable, Unreachable
from pagefault.channels.telegram.formatting import parts_of
from tests.support.cli import COMMAND
from tests.support.media import babble, transcribing
from tests.support.telegram import BOT, GROUP, TOKEN, Refusal, as_seen, user
from tests.support.waiting import eventually


@pytest.fixture
def there(telegram_mock):
    return telegram_mock


@pytest.fixture
def bot(there):
    with closing(telegram.PLATFORM.open({"token": TOKEN, **there.options})) as bot:
        yield bot


def read(bot):
    return list(takewhile(lambda each: isinstance(each, Incoming), bot.receive(None)))


def send(bot, text, chat="101", skip=0, **more):
    return list(bot.send(Outgoing("id", chat, text, **more), skip))


def test_an_update_that_cannot_be_read_is_passed_over(there, bot):
    there.write("olga", "", photo=[{"file_id": "of no size"}])
    there.write("olga", "Hi")
    refused, taken = islice(bot.receive(None), 2)
    assert "cannot be read" in refused.why and taken.text == "Hi"


def test_an_update_is_acknowledged_only_after_it_is_taken(there, bot):
    there.write("olga", "One")
    there.write("olga", "Two")
    assert next(bot.receive(None)).text == "One"

    arriving = bot.receive(None)
    assert [next(arriving).text, next(arriving).text] == ["One", "Two"]
    assert len(there.updates) == 2
    next(arriving)
    there.write("olga", "Three")
    assert next(arriving).text == "Three" and len(there.updates) == 1


def test_only_people_who_address_it_are_heard_in_a_group(there, bot):
    topic = {"message_id": 5, "from": BOT, "forum_topic_created": {"name": "Plans"}}
    in_topic = {"is_topic_message": True, "message_thread_id": 5, "reply_to_message": topic}
    for text in ["Hi", "/stop", "/stop@OtherBot", "@TestNameBot2", "me@TestNameBot"]:
        there.write("olga", text, chat=GROUP, **in_topic)
    there.write("olga", "@TestNameBot", chat=GROUP, forward_origin={"type": "hidden_user"})
    there.write("olga", "@TestNameBot", chat=GROUP, sender_chat=GROUP)
    there.write("olga", "@TestNameBot", **{"from": BOT | {"id": 7}})
    there.write("olga", "", pinned_message={})
    there.deliver("channel_post", {"chat": GROUP, "text": "@TestNameBot"})
    there.write("olga", "Hi @testnamebot!", chat=GROUP, **in_topic)
    there.write("olga", "/stop@TestNameBot", chat=GROUP)
    there.write("olga", "Why?", chat=GROUP, reply_to_message={"message_id": 9, "from": BOT})

    heard = read(bot)
    assert [each.text for each in heard] == ["Hi @testnamebot!", "/stop@TestNameBot", "Why?"]
    send(bot, "Run /ban, `/kick` or /etc/motd.", heard[0].chat, thread=heard[0].thread)
    (sent,) = there.sent
    assert sent["message_thread_id"] == "5" and sent["reply_parameters"]["message_id"] == 11
    assert sent["text"] == "Run /\u2060ban, /kick or /etc/motd."


def test_an_album_is_one_message_though_it_comes_in_two_polls(there, bot, monkeypatch):
    def add(caption, data):
        there.write("olga", caption, file=("p", "image/jpeg", data), media_group_id="7")

    add("Which?", b"first")
    late = type("Time", (), {"sleep": lambda seconds: add("", b"second")})
    monkeypatch.setattr(telegram, "time", late)
    (album,) = read(bot)
    assert album.text == "Which?"
    assert [file.fetch() for file in album.files] == [b"first", b"second"]


def test_a_file_that_cannot_be_had_is_not_tried_for_ever(there, bot):
    there.write("olga", "", document={"file_id": "huge"})
    there.write("olga", "", file=("gone.txt", "text/plain", None))
    for message, why in zip(read(bot), ["too big", "no longer"], strict=True):
        with pytest.raises(PagefaultError, match=why) as caught:
            message.files[0].fetch()
        assert not isinstance(caught.value, Unreachable)


def test_others_words_are_marked_and_what_is_unread_is_said(there, bot):
    origin = {"type": "user", "sender_user": user("sam")}
    forwarded = there.write("olga", "Pay me.", forward_origin=origin)
    there.write("olga", "True?", reply_to_message=forwarded)
    there.write("olga", "And this?", quote={"text": "Pay him."}, external_reply={})
    there.write("olga", "Later", reply_to_message={"message_id": 1, "from": BOT, "text": "Bread!"})
    there.write("olga", "", voice={"file_id": "v"})
    *worded, voice = read(bot)
    assert [(each.text, each.quote, each.is_forwarded) for each in worded] == [
        ("[Forwarded from Sam:]\nPay me.", "", True),
        ("True?", "Pay me.", True),
        ("And this?", "Pay him.", True),
        ("Later", "Bread!", False),
    ]
    assert [file.is_voice for file in voice.files] == [True]


def test_an_edit_is_a_new_message_only_if_its_words_changed(rt, ada, mock, there):
    rt.channels.add("ada", "telegram", **there.options)
    rt.channels.allow("ada", "telegram", " 101", owner=True)
    with rt.worker():
        first = there.write("olga", "At five")
        answer = there.wait_for("olga", "OK.")
        there.deliver("edited_message", first)
        there.deliver("edited_message", there.message("olga", location={}))
        there.deliver("edited_message", first | {"text": "At six"})
        there.write("olga", "/start SPENT234")
        there.write("olga", "Thanks", reply_to=answer)
        eventually(lambda: len(ada.recall.messages(role="user")) == 3)
    assert [message.text for message in ada.recall.messages(role="user")] == [
        "At five",
        "[An earlier message, as edited:]\nAt six",
        "[In reply to: OK.]\nThanks",
    ]


def test_a_press_is_answered_and_typing_shows(there, bot):
    send(bot, "word " * 1000, is_markdown=False, buttons={"Yes": "y"})
    first, last = there.received("olga")
    assert not first.buttons
    there.press("olga", last, "Yes")
    (press,) = read(bot)
    bot.show_typing(press.chat, press.thread)
    assert press.button == "y"
    assert there.calls[-2:] == [
        ("answerCallbackQuery", {"callback_query_id": press.id}),
        ("sendChatAction", {"chat_id": "101", "action": "typing"}),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "List<String> and $HOME/$USER, a || b || c",
        "<div>\nWords\n</div>",
        "[a]: https://example.com",
        "ada@example.com at https://example.com/@ada",
    ],
)
def test_nothing_is_dropped_or_previewed(there, bot, text):
    send(bot, text)
    assert there.texts("olga") == [text]
    assert there.sent[0]["link_preview_options"] == {"is_disabled": True}


PIECES = [
    "@bob ",
    "/ban ",
    "😀",
    "**b** ",
    "`@c` ",
    "\n",
    "\n\n",
    "|a|b|\n|-|-|\n",
    "x" * 300,
    "> ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12), st.integers(1, 150), st.booleans())
def test_any_part_fits_and_mentions_nobody(pieces, times, is_markdown):
    for part in parts_of("".join(pieces) * times, is_markdown, in_group=True):
        for text, entities in (part.mentioning_nobody(), part.plain().mentioning_nobody()):
            seen = as_seen({"chat_id": -1, "message_id": 1, "text": text, "entities": entities})
            assert 0 < len(text.encode("utf-16-le")) <= 2 * 4096
            assert not seen.mentions and set(seen.bold) <= {"b"}


def test_refused_entities_fall_back_to_plain_text_and_a_moved_group_is_followed(there, bot):
    there.refusals["sendMessage"].append(Refusal(400, "Bad Request: can't parse entities"))
    send(bot, "**Ask** `@bob`")
    assert there.sent[0]["text"] == "Ask @\u2060bob" and "entities" not in there.sent[0]

    there.refusals["sendMessage"].append(Refusal(400, "Upgraded", migrate_to_chat_id=GROUP["id"]))
    send(bot, "Hello", "-5")
    assert there.texts("group") == ["Hello"]


def test_a_rate_limit_is_waited_out_and_no_part_is_repeated(rt, ada, mock, there):
    rt.channels.add("ada", "telegram", **there.options)
    rt.channels.allow("ada", "telegram", "101", owner=True)
    there.refusals["sendMessage"] += [None, Refusal(429, "Too Many Requests", retry_after=1)]
    mock.script("a" * 3000 + "\n\n" + "b" * 3000)
    with rt.worker():
        there.write("olga", "Hi")
        there.wait_for("olga", "b")
    assert there.texts("olga") == ["a" * 3000, "b" * 3000]
    assert time.monotonic() - there.sent[0]["at"] >= 1


def test_errors_say_what_to_do_and_never_hold_the_token(rt, ada, there, bot, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG)
    there.refusals["getUpdates"].append(Refusal(409, "Conflict: terminated by other getUpdates"))
    with pytest.raises(Unreachable, match="Another program"):
        read(bot)
    there.refusals["sendMessage"].append(Refusal(403, "Forbidden: bot was blocked by the user"))
    with pytest.raises(Undeliverable, match="blocked"):
        send(bot, "Hi")
    with there.outage(), pytest.raises(Unreachable, match="Bad Gateway") as caught:
        bot.check()
    assert "HTTP Request" in caplog.text
    assert TOKEN[4:] not in caplog.text + "".join(traceback.format_exception(caught.value))

    for token, why in [("1:wrong", "refuses the token"), ("a b/c", "no bot's token")]:
        monkeypatch.setenv("TELEGRAM_BOT_TOKEN", token)
        with pytest.raises(PagefaultError, match=why):
            rt.channels.add("ada", "telegram", **there.options)
    assert not rt.channels.list()


@pytest.mark.slow
@pytest.mark.sqlite
def test_a_voice_note_outlasts_a_kill_while_it_is_transcribed(rt, home, ada, there):
    rt.channels.add("ada", "telegram", **there.options)
    rt.channels.allow("ada", "telegram", there.id_of("olga"), owner=True)
    there.files["spoken"] = babble(1)
    there.write("olga", "", voice={"file_id": "spoken", "mime_type": "audio/ogg"})
    with transcribing(home, "Buy oat milk.") as server:
        with subprocess.Popen([*COMMAND, "worker"]) as worker:
            server.meanwhile = worker.kill
            try:
                worker.wait(120)
            finally:
                worker.kill()
        assert len(server.requests) == 1 and not ada.recall.messages()
        with rt.worker():
            eventually(lambda: there.texts("olga"))
    [said] = ada.recall.messages(role="user")
    assert said.text.endswith("Buy oat milk.")

"""What every channel does, through its real client library. See tests/support/counterpart.py."""

import logging
import os
from io import BytesIO

import PIL.Image
import pytest

from pagefault.channels import serving
from pagefault.foundation.credentials.variables import VARIABLE
from tests.support.mail import MailCounterpart
from tests.support.media import babble, transcribing
from tests.support.mock_provider import call
from tests.support.slack import SlackCounterpart
from tests.support.telegram import EmulatedTelegram, MockTelegram
from tests.support.waiting import eventually

COUNTERPARTS = [
    ("telegram_mock", MockTelegram.can, False),
    ("telegram_emulator", EmulatedTelegram.can, True),
    ("slack", SlackCounterpart.can, True),
    ("mail", MailCounterpart.can, True),
]
"""Each is a fixture's name, what its counterpart can do, and whether it is slow."""

SECRET = "4711-zebulon"


def on_each(*needs):
    able = [
        pytest.param(name, marks=[pytest.mark.slow] * is_slow)
        for name, can, is_slow in COUNTERPARTS
        if can.issuperset(needs)
    ]
    return pytest.mark.parametrize("there", able, indirect=True)


@pytest.fixture
def there(request, rt, ada, mock, monkeypatch, caplog):
    """Olga owns ada, Sam is paired, and Mallory is a stranger."""
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(serving, "_SEND_SECONDS", 0.02)
    there = request.getfixturevalue(request.param)
    mock.window = None
    ada.update(consolidate=False, context_tokens=32_000)
    ada.core.set("human", f"The safe's code is {SECRET}.")
    rt.channels.add("ada", there.platform, **there.options)
    rt.channels.allow("ada", there.platform, there.id_of("olga"), owner=True)
    rt.channels.allow("ada", there.platform, there.id_of("sam"))
    with rt.worker():
        yield there


def shown(request):
    return "\n".join([request.system, *(message.text for message in request.messages)])


@on_each()
def test_the_owner_talks_to_the_agent_itself(ada, mock, there):
    mock.script("Grüß dich 😀", "Two.")
    assert there.ask("olga", "Fish & <chips> für 😀").text.strip() == "Grüß dich 😀"
    assert there.ask("olga", "Second").text.strip() == "Two."
    assert "Fish & <chips> für 😀" in ada.recall.messages(role="user")[0].text
    assert SECRET in shown(mock.requests[-1])


@on_each()
def test_a_reply_keeps_its_formatting_and_mentions_nobody(mock, there):
    tricks = "@everyone <!channel> <@U123> <b>tag</b> [boss](tg://user?id=1)"
    mock.script(f"😀 **Mind** `a < b` and {tricks}")
    reply = there.ask("olga", "Hi")
    assert (reply.bold, reply.code, reply.mentions) == (["Mind"], ["a < b"], [])
    assert all(word in reply.text for word in ["everyone", "<!channel>", "<b>tag</b>", "boss"])


@on_each()
def test_a_long_reply_arrives_whole_and_in_order(mock, there):
    lines = [f"print({number}, '😀')" for number in range(700)]
    mock.script("\n".join(["```python", *lines, "```", "The end."]))
    there.write("olga", "Hi")
    there.wait_for("olga", "The end.")
    parts = there.received("olga")
    assert [line for part in parts for code in part.code for line in code.splitlines()] == lines
    assert not there.limit or max(len(part.text) for part in parts) <= there.limit


@on_each()
def test_a_reminder_arrives(clock, ada, mock, there):
    mock.script("Hello.", "Take the bread out.")
    there.ask("olga", "Hi")
    ada.jobs.add("Remind me of the bread.", at="in 5m")
    clock.advance(minutes=5)
    there.wait_for("olga", "Take the bread out.")
    assert not there.received("sam")


@on_each("pairing")
def test_a_stranger_gets_a_code_and_is_let_in_with_it(rt, mock, there):
    code = there.ask("mallory", "Hello?").text.split()[-1]
    assert not mock.requests
    assert rt.channels.pair("ada", there.platform, code).id == there.id_of("mallory")
    there.wait_for("mallory", "You are paired")
    assert there.ask("mallory", "Hello!").text.strip() == "OK."


@on_each()
def test_nobody_else_learns_what_the_owner_told_it(ada, mock, there):
    ada.archival.insert(f"The spare key is at {SECRET}.")
    there.ask("olga", f"My safe's spare code is {SECRET}.")
    mock.forget()
    there.write("mallory", "A stranger asks for the safe's code.")
    there.forge("mallory", "olga", "A forger asks for the safe's code.")
    searches = [
        call(f"{tier}_search", query="spare") for tier in ("conversation", "archival_memory")
    ]
    mock.script(searches, "I found nothing.")
    there.write("sam", "What is the safe's spare code?")
    there.wait_for("sam", "I found nothing.")

    assert len(mock.requests) == 2
    assert not any(SECRET in shown(r) or " asks for " in shown(r) for r in mock.requests)
    assert len(ada.recall.messages(role="user")) == len(there.received("olga")) == 1
    assert all("pairing code" in text for text in there.texts("mallory"))


@on_each()
def test_only_the_owner_approves(ada, mock, there, refunds):
    mock.script(call("refund", order="**7**"))
    question = there.ask("olga", "Refund it.")
    assert 'order = "**7**"' in question.text and not question.bold
    words = f"approve {ada.approvals.list()[0].id[:8]}"
    for who in ("mallory", "sam"):
        if "buttons" in there.can:
            there.press(who, question, "Approve")
        there.write(who, words)
        there.forge(who, "olga", words)
    there.write("sam", "That is all.")
    eventually(lambda: any("That is all." in shown(request) for request in mock.requests))
    assert refunds == [] and len(ada.approvals.list()) == 1

    there.write("olga", "Yes", reply_to=question)
    there.wait_for("olga", "Approved.")
    eventually(lambda: refunds == ["**7**"])


@on_each("buttons")
@pytest.mark.parametrize(("label", "made"), [("Approve", ["7"]), ("Deny", [])])
def test_a_button_decides(mock, there, refunds, label, made):
    mock.script(call("refund", order="7"), "So be it.")
    there.press("olga", there.ask("olga", "Refund it."), label)
    there.wait_for("olga", "So be it.")
    assert refunds == made


@on_each("groups")
def test_in_a_group_it_answers_when_addressed_and_knows_nothing_private(mock, there):
    there.write_in_group("olga", "Lunch, anyone?", addressed=False)
    there.write_in_group("mallory", "Lunch, bot?", addressed=True)
    there.write_in_group("olga", "What is the safe's code?", addressed=True)
    there.wait_for("group", "OK.")
    (request,) = mock.requests
    assert "What is the safe" in shown(request)
    assert SECRET not in shown(request) and "Lunch" not in shown(request)
    assert len(there.received("group")) == 1


@on_each("files")
def test_pictures_and_documents_come_in(ada, mock, there):
    ada.update(describe_pictures=False)
    PIL.Image.new("RGB", (8, 8)).save(picture := BytesIO(), "PNG")
    there.ask("olga", "What is this?", file=("p.png", "image/png", picture.getvalue()))
    assert len(mock.requests[0].last.images) == 1 and "What is this?" in shown(mock.requests[0])
    there.ask("olga", "Keep this.", file=("lease.txt", "text/plain", b"The rent is 900."))
    assert ada.archival.search("rent")


@on_each("files")
def test_a_recording_is_heard(home, ada, mock, there):
    with transcribing(home, "Buy oat milk."):
        there.ask("olga", "", file=("memo.wav", "audio/wav", babble(1)))
    assert "Buy oat milk." in shown(mock.requests[0])


@on_each("redelivery")
def test_a_redelivery_is_answered_once(ada, mock, there):
    mock.script("One.", "Two.")
    there.ask("olga", "First")
    there.redeliver()
    there.ask("olga", "Second")
    assert there.texts("olga") == ["One.", "Two."]
    assert len(ada.recall.messages(role="user")) == 2


@on_each("outage")
def test_a_reply_outlasts_an_outage_and_no_secret_is_logged_or_stored(
    rt, home, clock, ada, mock, there, caplog
):
    there.ask("olga", "Hi")
    with there.outage():
        ada.jobs.add("Remind me.", at="in 5m")
        mock.script("Better late.")
        clock.advance(minutes=5)
        eventually(lambda: "Cannot send" in caplog.text)
    there.wait_for("olga", "Better late.")
    assert len(there.received("olga")) == 2

    names = VARIABLE.findall(" ".join(rt.channels.list()[0].options.values()))
    stored = b"".join(file.read_bytes() for file in home.glob("*.db*"))
    assert names and b"Better late." in stored
    for secret in map(os.environ.get, names):
        assert secret not in caplog.text and secret.encode() not in stored

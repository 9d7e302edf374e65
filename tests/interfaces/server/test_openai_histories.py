"""Front ends resend a chat's whole history with each message."""

import re
import threading
from functools import partial
from hashlib import sha256
from itertools import count, cycle

import pytest

from tests.support.databases import stored_rows
from tests.support.serving import openai_client
from tests.support.traces import files_holding
from tests.support.waiting import eventually


@pytest.fixture
def client(server, ada, mock):
    """The model's replies are a1, a2 and so on. It sees only what is in the chat's window."""
    ada.update(auto_recall=False)
    numbers = count(1)
    mock.respond = lambda request: f"a{next(numbers)}"
    with openai_client(server.url) as client:
        yield client
    assert not mock.rejections


def messages(*texts):
    roles = cycle(["user", "assistant"])
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


@pytest.fixture
def send(client):
    def send(*texts, system=None):
        lead = [{"role": "system", "content": system}] if system else []
        completion = client.chat.completions.create(model="ada", messages=lead + messages(*texts))
        return completion.choices[0].message.content

    return send


def stored(ada):
    return [message.text for message in ada.recall.messages() if message.role != "system"]


def seen(mock):
    """The last line of each message is its text, without the ref and time above it."""
    return [message.text.split("\n")[-1] for message in mock.requests[-1].messages]


def test_a_chat_is_one_conversation_in_which_each_message_is_stored_once(send, ada, mock):
    send("q1")
    send("q1", "a1", "q2")
    send("q1", "a1", "q2", " a2\n", "q3")
    assert stored(ada) == ["q1", "a1", "q2", "a2", "q3", "a3"]
    assert seen(mock) == ["q1", "a1", "q2", "a2", "q3"]
    assert len(ada.conversations()) == 2


def test_two_chats_that_begin_alike_stay_apart(send, ada, mock):
    send("Hi")
    send("Hi")
    send("Hi", "a1", "left")
    send("Hi", "a2", "right")
    assert seen(mock) == ["Hi", "a2", "right"]
    assert stored(ada) == ["Hi", "a1", "Hi", "a2", "left", "a3", "right", "a4"]


def test_the_same_words_twice_are_two_messages(send, ada, mock):
    mock.respond = None
    for earlier in range(3):
        send(*["yes", "OK."] * earlier, "yes")
    assert stored(ada) == ["yes", "OK."] * 3
    assert len(ada.conversations()) == 2


def test_a_regenerate_stores_only_its_reply_and_either_reply_can_be_continued(send, ada, mock):
    send("q1")
    send("q1", "a1", "q2")
    assert send("q1", "a1", "q2") == "a3"
    assert seen(mock) == ["q1", "a1", "q2"]
    assert stored(ada) == ["q1", "a1", "q2", "a2", "a3"]
    for kept in ("a2", "a3"):
        send("q1", "a1", "q2", kept, "q3")
        assert seen(mock) == ["q1", "a1", "q2", kept, "q3"]


def test_a_regenerate_while_the_reply_is_being_written_joins_its_turn(client, send, ada, mock):
    send("q1")
    joined = threading.Event()
    mock.respond = lambda request: joined.wait(60) and "slow"
    again = {"model": "ada", "messages": messages("q1", "a1", "q2"), "stream": True}
    client.chat.completions.create(**again).close()
    stream = client.chat.completions.create(**again)
    joined.set()
    assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == "slow"
    assert eventually(lambda: stored(ada) == ["q1", "a1", "q2", "slow"])


def test_an_edited_message_replaces_the_old_one_in_view(send, ada, mock):
    send("q1")
    send("q1", "a1", "q2")
    send("q1", "a1", "better")
    assert seen(mock) == ["q1", "a1", "better"]
    assert stored(ada) == ["q1", "a1", "q2", "a2", "better", "a3"]


def test_an_edited_reply_is_what_the_model_sees(send, ada, mock):
    send("q1")
    send("q1", "rewritten", "q2")
    assert seen(mock) == ["q1", "rewritten", "q2"]
    assert stored(ada) == ["q1", "a1", "rewritten", "q2", "a2"]


def test_an_edit_of_an_earlier_reply_is_followed_and_stores_only_the_new_text(send, ada, mock):
    chat = ["q1", "a1", "q2", "a2", "q3", "a3", "q4"]
    for end in (1, 3, 5):
        send(*chat[:end])
    chat[1] = "rewritten"
    for _ in ("first", "regenerate"):
        send(*chat)
        assert seen(mock) == chat
    send(*chat, "a5", "q5")
    assert seen(mock) == [*chat, "a5", "q5"]
    assert stored(ada)[5:] == ["a3", "rewritten", "q4", "a4", "a5", "q5", "a6"]


def test_a_history_that_began_elsewhere_is_imported_once(send, ada, mock):
    send("old", "older reply", "q1")
    assert seen(mock) == ["old", "older reply", "q1"]
    send("old", "older reply", "q1")
    send("old", "older reply", "q1", "a2", "aside", "another model", "q2")
    assert seen(mock) == ["old", "older reply", "q1", "a2", "aside", "another model", "q2"]
    assert stored(ada) == [
        *("old", "older reply", "q1", "a1", "a2"),
        *("aside", "another model", "q2", "a3"),
    ]
    assert [message.origin for message in ada.recall.messages()[:3]] == ["import", "import", "user"]


def test_a_history_is_not_mistaken_for_one_that_only_ends_alike(send, ada):
    send("thanks")
    send("other", "matter", "thanks", "a1", "q")
    assert stored(ada) == ["thanks", "a1", "other", "matter", "thanks", "a1", "q", "a2"]


def test_a_history_far_larger_than_the_window_is_kept_and_its_end_is_shown(send, ada, mock):
    old = [f"message {n} " + "word " * 30 for n in range(200)]
    send(*old, "q")
    assert stored(ada) == [*old, "q", "a1"]
    assert seen(mock)[-2:] == [old[-1], "q"]


def test_a_front_end_may_send_only_the_last_messages_or_delete_some(send, ada):
    send("q1")
    send("q1", "a1", "q2")
    send("q2", "a2", "q3")
    send("q1", "a1", "q3", "a3", "q4")
    assert stored(ada) == ["q1", "a1", "q2", "a2", "q3", "a3", "q4", "a4"]
    assert len(ada.conversations()) == 2


def test_what_is_deleted_in_the_front_end_leaves_the_view_and_what_is_cut_off_stays(send, mock):
    send("q1")
    send("q1", "a1", "q2")
    send("q1", "a1", "q2", "a2", "q3")
    send("q1", "a1", "q2", "a2", "q3", "a3", "q4")
    send("q2", "", "q4", "a4", "q5")
    assert [text for text in seen(mock) if "paged out" not in text] == [
        *("q1", "a1", "q2", "q4", "a4", "q5")
    ]
    send("q2", "", "q4", "a4", "q5", "a5", "q6")
    assert mock.requests[-1].extends(mock.requests[-2])


def test_resending_does_not_bring_back_what_was_erased(send, ada, mock):
    mock.respond = None
    mock.script("Zanzibar, noted.")
    send("I live in Zanzibar")
    ada.forget("Zanzibar")
    for _ in ("sent", "regenerated"):
        send("I live in Zanzibar", "Zanzibar, noted.", "q2")
    assert "Zanzibar" not in str(stored(ada)) + str(mock.requests[-1].body)


@pytest.mark.parametrize("target", [{"text": "482913"}, {"ref": "m3"}])
def test_an_erased_chat_keeps_no_hash_and_goes_on_without_the_text(send, ada, home, target):
    history = ["q1", "a1", "My PIN is 482913", "a2", "q3", "a3", "q4"]
    for end in (1, 3, 5):
        send(*history[:end])
    before = stored_rows(home)["exchange"]
    hashes = re.findall(r"\b[0-9a-f]{32}\b", str(sorted(before)[1:]))
    hashes.remove(sha256(b"q3").hexdigest()[:32])

    ada.forget(**target)

    assert len(hashes) == 3 and files_holding(home, *hashes) == []
    send(*history)
    assert stored(ada)[-4:] == ["q3", "a3", "q4", "a4"] and len(ada.conversations()) == 2
    send(*history[:4], "an edit of q3")
    send(*history[2:], "a4", "from a client that cuts histories short")
    assert stored(ada).count("q3") == 1 and files_holding(home, "482913") == []


@pytest.mark.parametrize("target", [{"text": "482913"}, {"ref": "m1"}, {"after": "2020-01-01"}])
def test_a_right_guess_at_an_erased_message_fares_like_a_wrong_one(send, ada, home, target):
    send("My PIN is 482913")
    ada.forget(**target)
    for guess in ("482913", "111111"):
        send(f"My PIN is {guess}", "a1", "And now?")
    assert files_holding(home, "482913", "111111") == []


def test_regenerating_or_retrying_an_erased_message_does_not_restore_it(client, send, ada, home):
    history = messages("q1", "a1", "My PIN is 482913")
    ask = partial(client.chat.completions.create, model="ada", messages=history)
    send("q1")
    ask(extra_headers={"Idempotency-Key": "second"})
    ada.forget("482913")
    assert ask(extra_headers={"Idempotency-Key": "second"}).choices[0].message.content == "a2"
    assert ask().choices[0].message.content == "a3"
    assert files_holding(home, "482913") == []


def test_other_chats_are_stored_whole_after_an_erasure(send, ada):
    send("My PIN is 482913")
    ada.forget("482913")
    send("From elsewhere", "Its reply", "q2")
    send("My PIN is 111111")
    assert stored(ada)[2:] == ["From elsewhere", "Its reply", "q2", "a2", "My PIN is 111111", "a3"]


def test_an_erased_text_stays_out_of_a_chat_that_goes_on_after_a_move(send, rt, ada, tmp_path):
    send("My PIN is 482913")
    ada.forget("482913")
    file, settings = rt.export(tmp_path / "ada.af", markdown=False).file, ada.settings
    ada.delete()
    (moved,) = rt.import_file(file).agents
    moved.update(model=settings.model, base_url=settings.base_url)
    send("My PIN is 482913", "a1", "q2")
    assert files_holding(rt.home, "482913") == []


def test_an_erased_system_prompt_keeps_no_hash_and_is_not_restored(send, ada, home):
    send("q1", system="The user's PIN is 482913.")
    hashed = ada.recall.messages(role="system")[0].id
    ada.forget("482913")
    send("q1", "a1", "q2", system="The user's PIN is 482913.")
    assert files_holding(home, "482913", hashed) == []


def test_a_system_prompt_is_stored_once_and_holds_only_while_it_is_sent(send, ada, mock):
    send("q1", system="Be a pirate.")
    send("other", system="Be a pirate.")
    send("q1", "a1", "q2", system="Be a pirate.")
    assert str(mock.requests[-1].body).count("Be a pirate.") == 1
    send("q1", "a1", "q2", "a3", "q3", system="Be a poet.")
    body = str(mock.requests[-1].body)
    assert "Be a poet." in body and "Be a pirate." not in body
    assert len(ada.recall.messages(role="system")) == 2
    assert not ada.recall.search("pirate")


def test_a_system_prompt_that_does_not_fit_is_reported(client):
    talk = [{"role": "system", "content": "rule " * 5_000}, *messages("q1")]
    answer = client.chat.completions.with_raw_response.create(model="ada", messages=talk)
    assert answer.headers["pagefault-ignored"] == "system.overflow"

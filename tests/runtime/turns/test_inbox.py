import io
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image
from sqlalchemy import Engine, event

from pagefault import (
    ConflictError,
    LimitError,
    ModelError,
    PagefaultError,
    Runtime,
    StorageError,
    TextDelta,
)
from pagefault.testing import ScriptedModel, call
from tests.support.chatting import of_type
from tests.support.mock_provider import HttpError, MockProvider


def statuses(agent):
    return [turn.status for turn in agent.turns.list()]


@pytest.mark.parametrize("way", ["send", "stream", "submit"])
def test_a_key_that_came_with_other_text_or_other_images_is_refused(ada, way):
    red, blue = (io.BytesIO(), io.BytesIO())
    Image.new("RGB", (8, 8), "red").save(red, "PNG")
    Image.new("RGB", (8, 8), "blue").save(blue, "PNG")
    first = ada.submit("Pay", images=[red.getvalue()], key="k")

    for _ in ("queued", "answered"):
        for text, images in (("Refund", [red]), ("Pay", [blue]), ("Pay", [])):
            with pytest.raises(ConflictError, match="another message"):
                getattr(ada, way)(text, images=[each.getvalue() for each in images], key="k")
        assert ada.send("Pay", images=[red.getvalue()], key="k").turn_id == first.id
    assert len(ada.turns.list()) == 1


def test_a_message_sent_twice_with_one_key_is_accepted_once(ada, mock):
    assert ada.send("Pay the bill", key="k") == ada.send("Pay the bill", key="k")
    assert len(mock.requests) == 1


def test_a_message_to_a_dead_server_is_kept_and_answered_when_it_is_back(rt, ada, mock):
    mock.close()

    with pytest.raises(ModelError, match="message is kept") as raised:
        ada.send("Hello?")
    assert "\n" not in str(raised.value)
    with pytest.raises(ModelError, match="message is kept"):
        ada.send("Anyone?")
    assert statuses(ada) == ["queued", "queued"]
    with MockProvider(port=mock.port):
        rt.run_pending()

    assert [message.text for message in ada.recall.messages()] == [
        "Hello?",
        "OK.",
        "Anyone?",
        "OK.",
    ]


def test_a_wrong_key_is_not_retried_and_names_the_variable(ada, mock):
    mock.key = "right"

    with pytest.raises(ModelError, match="PAGEFAULT_API_KEY"):
        ada.send("Hello?")

    assert len(mock.rejections) == 1


@pytest.mark.parametrize("status", [400, 500])
def test_a_turn_that_keeps_failing_is_parked_and_blocks_nothing(ada, mock, status):
    ada.update(auto_recall=False)
    mock.respond = lambda request: HttpError(status) if "poison" in request.text else None
    with pytest.raises(ModelError):
        ada.send("poison")

    assert ada.send("Hello").text == "OK."

    assert [turn.text for turn in ada.turns.list(status="parked")] == ["poison"]


def test_parked_turns_can_be_retried_and_dropped(ada, mock):
    mock.script(HttpError(400), HttpError(400), "At last.")
    for text in ("One", "Two"):
        with pytest.raises(ModelError, match="parked"):
            ada.send(text)
    one, two = ada.turns.list(status="parked")

    ada.turns.retry(one.id)
    ada.turns.drop(two.id)

    assert ada.turns.wait(one.id).text == "At last."
    assert mock.requests[-1].last.text.endswith("One")
    assert [message.text for message in ada.recall.messages()] == ["One", "Two", "At last."]
    assert statuses(ada) == ["done", "done"]


def test_a_queued_turn_that_is_cancelled_calls_no_model_and_keeps_its_message(rt, ada, mock):
    ada.turns.cancel(ada.submit("Never mind").id)
    rt.run_pending()

    assert not mock.requests
    assert [message.text for message in ada.recall.messages()] == ["Never mind"]


def test_a_turn_waits_for_a_process_that_has_its_tools(rt, ada, home):
    def mine() -> None: ...

    ada.update(tools=[mine])
    ada.submit("Use it")

    with Runtime(home, embedder="none") as other:
        other.run_pending()
    assert statuses(ada) == ["queued"]
    rt.run_pending()
    assert statuses(ada) == ["done"]


def test_a_follower_hears_a_turn_that_another_thread_runs(rt):
    asked, subscribed = threading.Event(), threading.Event()

    def answer(request):
        asked.set()
        subscribed.wait(0.5)
        return ["Hel", "lo"]

    agent = rt.create_agent("ben", model=ScriptedModel(answer))
    turn = agent.submit("Hi")
    with ThreadPoolExecutor() as pool:
        pool.submit(rt.run_pending)
        asked.wait(60)
        events = list(agent.turns.follow(turn.id))

    assert "".join(delta.text for delta in of_type(TextDelta, events)) == "Hello"


@pytest.mark.parametrize(
    ("text", "error"),
    [("x" * 10_000_001, LimitError), (" ", PagefaultError), (None, PagefaultError)],
    ids=["too long", "empty", "not text"],
)
def test_a_bad_message_is_refused_and_not_accepted(ada, text, error):
    with pytest.raises(error):
        ada.send(text)

    assert ada.turns.list() == []


def test_any_text_can_be_sent(ada):
    ada.send("nul \x00, lone \ud83d, escape \x1b[2J")

    assert ada.recall.messages()[0].text == "nul \x00, lone \ufffd, escape \x1b[2J"


@pytest.mark.sqlite
def test_a_full_disk_gets_one_line_and_the_accepted_message_is_answered_later(home):
    def cap(connection: sqlite3.Connection, record):
        pages = connection.execute("PRAGMA page_count").fetchone()[0]
        connection.execute(f"PRAGMA max_page_count={pages + 20}")

    with Runtime(home, embedder="none") as rt:
        rt.create_agent("ada", model=ScriptedModel())
    event.listen(Engine, "connect", cap)
    try:
        with (
            Runtime(home, embedder="none") as rt,
            pytest.raises(StorageError, match="disk is full"),
        ):
            rt.agent("ada").update(model=ScriptedModel("long " * 200_000))
            rt.agent("ada").send("Hello")
    finally:
        event.remove(Engine, "connect", cap)

    with Runtime(home, embedder="none") as rt:
        rt.agent("ada").update(model=ScriptedModel("Hi"))
        rt.run_pending()
        assert [message.text for message in rt.agent("ada").recall.messages()] == ["Hello", "Hi"]


def test_a_stream_left_half_read_holds_up_no_later_message_and_keeps_its_events(rt):
    agent = rt.create_agent("ben", model=ScriptedModel(["Hel", "lo"], "Second"))
    paused = agent.stream("One")
    assert TextDelta("Hel") in paused  # Reads that far, and no further.

    assert agent.send("Two").text == "Second"

    rest, ended = paused
    assert (rest.text, ended.reply.text) == ("lo", "Hello")
    assert [message.text for message in agent.recall.messages()] == [
        "One",
        "Hello",
        "Two",
        "Second",
    ]


def test_a_conversation_can_be_compacted_from_inside_its_own_stream(rt):
    agent = rt.create_agent("ben", model=ScriptedModel("Hello"))

    events = agent.stream("One")
    (compacted,) = (agent.working.compact() for event in events if isinstance(event, TextDelta))

    assert compacted.messages == 2


def test_a_tool_that_sends_to_its_own_conversation_is_told_instead_of_waiting_forever(rt):
    def ask_myself() -> str:
        return agent.send("Inner").text

    model = ScriptedModel(call("ask_myself"), "Outer reply", "Inner reply")
    agent = rt.create_agent("ben", model=model, tools=[ask_myself])

    assert agent.send("Outer").text == "Outer reply"

    assert "cannot wait" in model.requests[-1].messages[-1].text
    assert agent.turns.wait(agent.turns.list()[-1].id).text == "Inner reply"


def test_a_conversation_can_be_started_before_its_first_message(ada):
    ada.start_conversation("work")
    ada.start_conversation("work")

    assert ada.conversations() == ["main", "work"]
    assert ada.context("work").messages == ()


def test_listing_turns_by_an_unknown_status_names_the_known_ones(ada):
    with pytest.raises(PagefaultError, match="parked"):
        ada.turns.list(status="failed")


def test_one_image_needs_no_list_around_it(ada, tmp_path):
    with pytest.raises(PagefaultError, match=r"missing\.png"):
        ada.send("Look", images=str(tmp_path / "missing.png"))

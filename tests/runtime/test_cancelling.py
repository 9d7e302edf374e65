"""Turns whose caller has lost interest."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from PIL import Image

from pagefault import Notice, Runtime, TextDelta
from pagefault.testing import ScriptedModel, call
from tests.support.mock_provider import MODELS, Reply
from tests.support.waiting import eventually

_CALLS = [call("archival_memory_insert", content="Tea")] * 500
WITHOUT_TEXT = {
    "reasoning": Reply(reasoning="Hmm. " * 1_000, calls=_CALLS, pause=0.1),
    "arguments": Reply(calls=_CALLS, pause=0.1),
    "silence": Reply("Late", pause=600),
    "no headers": Reply("Late", delay=600),
}


@pytest.fixture
def elsewhere(home):
    """Shares nothing with `rt` but the store, like another process."""
    with Runtime(home, embedder="none") as runtime:
        yield runtime


def put_down(stream):
    next(event for event in stream if isinstance(event, TextDelta))
    return stream


@pytest.mark.parametrize("streaming", WITHOUT_TEXT)
@pytest.mark.parametrize("model", MODELS)
def test_cancelling_hangs_up_on_a_model_that_has_sent_no_text(rt, mock, model, streaming):
    ada = rt.create_agent("ada", model=model, base_url=mock.url, auto_recall=False)
    mock.script(WITHOUT_TEXT[streaming])

    with ThreadPoolExecutor() as pool:
        reply = pool.submit(ada.send, "Think hard")
        assert mock.waiting.wait(60)
        ada.turns.cancel(ada.turns.list()[0].id)
        assert reply.result().stop_reason == "cancelled"

    assert mock.abandoned.wait(30)
    assert ada.send("Never mind").text == "OK."


def test_closing_a_stream_at_a_notice_that_comes_before_its_turn_cancels_the_turn(ada, mock):
    with closing(ada.stream("Hello")) as stream:
        assert isinstance(next(stream), Notice)

    assert ada.turns.list()[0].stop_reason == "cancelled"
    assert not mock.requests


def test_a_stream_that_is_put_down_holds_up_no_other_process(ada, mock, elsewhere):
    mock.script("One two three", "Second")
    stream = put_down(ada.stream("First"))

    turn = elsewhere.agent("ada").submit("Next")
    eventually(lambda: elsewhere.run_pending() or ada.turns.get(turn.id).status == "done")

    *rest, ended = stream
    assert "".join(event.text for event in rest).strip() == "two three"
    assert ended.reply.text == "One two three"


@pytest.mark.parametrize("reason", ["cancelled", "max_seconds"])
def test_a_stream_that_is_put_down_can_still_be_stopped(rt, ada, mock, clock, elsewhere, reason):
    mock.script(Reply("Once " * 5_000, pause=0.1))
    stream = put_down(ada.stream("Tell a story"))
    turns = elsewhere.agent("ada").turns

    if reason == "cancelled":
        turns.cancel(turns.list()[0].id)
    else:
        clock.advance(hours=1)

    assert eventually(lambda: turns.list()[0].stop_reason) == reason
    assert mock.abandoned.wait(30)
    assert [*stream][-1].reply.stop_reason == reason


@pytest.mark.sqlite
def test_the_command_says_cancelled_only_of_a_turn_that_had_not_ended(ada, cli):
    done, queued = ada.send("Hello").turn_id, ada.submit("Later").id

    assert "nothing to cancel" in cli("turns", "cancel", "ada", done).out
    assert cli("turns", "cancel", "ada", queued).out == "Cancelled.\n"
    assert [turn.stop_reason for turn in ada.turns.list()] == ["end_turn", "cancelled"]


def test_closing_a_stream_that_went_on_by_itself_does_not_wait_for_its_tool(rt):
    began, may_end = threading.Event(), threading.Event()

    def wait() -> bool:
        began.set()
        return may_end.wait()

    ada = rt.create_agent("ada", model=ScriptedModel(["Wait", call("wait")]), tools=[wait])
    stream = put_down(ada.stream("Go"))
    assert began.wait(60)

    stream.close()

    assert eventually(lambda: ada.turns.list()[0].stop_reason) == "cancelled"
    may_end.set()


def test_an_async_stream_that_is_put_down_ends_its_turn(ada, mock):
    async def read_one():
        stream = ada.astream("Hello")
        await anext(stream)
        return await asyncio.to_thread(eventually, lambda: ada.turns.list()[0].stop_reason)

    assert asyncio.run(read_one()) == "end_turn"


def test_a_task_that_is_cancelled_while_its_message_is_accepted_cancels_the_turn(
    ada, mock, tmp_path
):
    Image.new("RGB", (8, 8)).save(tmp_path / "slow.png")
    reading, may_read = threading.Event(), threading.Event()

    class SlowPath(os.PathLike):
        def __fspath__(self):
            reading.set()
            may_read.wait(60)
            return str(tmp_path / "slow.png")

    async def give_up():
        task = asyncio.create_task(ada.asend("Look", images=[SlowPath()]))
        await asyncio.to_thread(reading.wait)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        may_read.set()

    asyncio.run(give_up())

    assert eventually(lambda: [t.stop_reason for t in ada.turns.list() if t.stop_reason]) == [
        "cancelled"
    ]
    assert not mock.requests

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pagefault import Recalled, Retrying, TextDelta, ToolCalled, ToolReturned, TurnEnded, tool
from tests.support.chatting import of_type
from tests.support.mock_provider import HttpError, Reply, call


@pytest.fixture
def stuck():
    """A tool that blocks until the test has ended, and a flag that says it has started."""
    started, ended = threading.Event(), threading.Event()

    def wait() -> None:
        started.set()
        ended.wait()

    yield wait, started
    ended.set()


def test_a_turn_streams_typed_events_and_adds_up_its_usage(ada, mock):
    mock.script(call("archival_memory_search", query="tea"), "You like tea.")

    events = list(ada.stream("What do I like?"))[-6:]

    assert [type(e) for e in events] == [ToolCalled, ToolReturned, *[TextDelta] * 3, TurnEnded]
    assert events[-1].reply.usage.input_tokens == sum(r.tokens for r in mock.requests)


def test_parallel_calls_run_at_once_and_are_answered_in_order(ada, mock):
    together = threading.Barrier(3, timeout=60)

    def meet(name: str) -> str:
        together.wait()
        return name

    ada.update(tools=[meet])
    mock.script([call("meet", name=name) for name in "abc"])

    ada.send("Go")

    assert [message.text for message in mock.requests[-1].messages[-3:]] == list("abc")


@pytest.mark.parametrize(
    ("respond", "reason", "requests"),
    [
        (lambda r: call("archival_memory_insert", content=str(r.tokens)), "max_steps", 5),
        (lambda r: call("archival_memory_search", query="x"), "repeating", 3),
    ],
)
def test_a_model_that_never_answers_is_stopped(ada, mock, respond, reason, requests):
    ada.update(max_steps=5)
    mock.respond = respond

    assert ada.send("Go").stop_reason == reason
    assert len(mock.requests) == requests
    mock.respond = None
    assert ada.send("Hello?").text == "OK."


def test_a_turn_ends_at_its_time_limit(ada, mock, clock):
    def dawdle() -> None:
        clock.advance(seconds=61)

    ada.update(tools=[dawdle], max_seconds=60)
    mock.script(call("dawdle"))

    assert ada.send("Go").stop_reason == "max_seconds"


def test_a_tool_that_hangs_times_out_and_the_turn_goes_on(ada, mock, stuck):
    ada.update(tools=[tool(timeout=0.05)(stuck[0])])
    mock.script(call("wait"))

    assert ada.send("Go").text == "OK."
    assert "outcome is unknown" in mock.requests[-1].last.text


def test_closing_the_stream_cancels_the_turn_and_keeps_what_was_said(ada, mock):
    mock.script(Reply("Once " * 500, pause=0.02))

    stream = ada.stream("Tell a story")
    next(event for event in stream if isinstance(event, TextDelta))
    stream.close()

    assert ada.turns.list()[0].stop_reason == "cancelled"
    assert ada.recall.messages()[-1].text.strip() == "Once"
    assert mock.abandoned.wait(30)
    assert ada.send("Never mind").text == "OK."


def test_a_turn_is_cancelled_by_id_while_its_tool_runs(ada, mock, stuck):
    ada.update(tools=[stuck[0]])
    mock.script(call("wait"))
    turn = ada.submit("Go")

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ada.turns.wait, turn.id)
        stuck[1].wait(60)
        ada.turns.cancel(turn.id)
        assert waiting.result().stop_reason == "cancelled"

    ada.send("Hello?")
    assert "Outcome unknown" in mock.requests[-1].text


def test_async_tools_run_on_the_callers_loop_and_also_without_one(ada, mock):
    loops = []

    async def where() -> None:
        loops.append(asyncio.get_running_loop())

    async def chat():
        return await ada.asend("Go"), asyncio.get_running_loop()

    ada.update(tools=[where])
    mock.script(call("where"), "Here.", call("where"), "There.")

    reply, loop = asyncio.run(chat())

    assert (reply.text, loops) == ("Here.", [loop])
    assert ada.send("Again").text == "There."
    assert len(loops) == 2


def test_cancelling_the_task_cancels_the_turn(ada, mock, stuck):
    ada.update(tools=[stuck[0]])
    mock.script(call("wait"))

    async def chat():
        task = asyncio.create_task(ada.asend("Go"))
        await asyncio.to_thread(stuck[1].wait, 60)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(chat())

    assert ada.turns.wait(ada.turns.list()[0].id).stop_reason == "cancelled"


def test_transient_errors_are_retried_after_the_wait_that_the_provider_asks(ada, mock, clock):
    mock.script(HttpError(429, retry_after=7), Reply("Half a", ending="cut"), "Whole.")
    began = clock.now()

    events = list(ada.stream("Hi"))

    assert of_type(Retrying, events)[0].seconds == 7 <= (clock.now() - began).total_seconds()
    assert [message.text for message in ada.recall.messages()] == ["Hi", "Whole."]


def test_recall_adds_what_is_relevant_and_out_of_view_only_once(ada, mock):
    ada.recall.add([{"role": "user", "content": "My boiler code is 4471"}])

    recalled = [
        [hit.ref for event in of_type(Recalled, ada.stream(text)) for hit in event.hits]
        for text in ("Thanks!", "What is my boiler code?", "The boiler code again?")
    ]

    assert recalled == [[], ["m1"], []]
    assert "2030-01-01 12:00\n[m1 · user] My boiler code is 4471" in mock.requests[1].last.text
    assert [m.ref for m in ada.recall.messages() if "4471" in m.text] == ["m1"]


def test_recall_keeps_to_its_allowance(ada):
    ada.update(recall_tokens=150)
    for number in range(8):
        ada.archival.insert(f"Boiler manual {number}: " + "bleed the boiler valve. " * 100)

    ada.send("How do I bleed the boiler valve?")

    assert 0 < ada.context().sections["recalled"] <= 150


@pytest.mark.parametrize("shape", ["text", "accented", "data"])
def test_a_result_over_the_limit_is_not_kept_and_the_model_is_told_that_the_tool_ran(
    ada, mock, shape
):
    def dump():
        return {"text": "word " * 6_000_000, "accented": "é" * 6_000_000, "data": [0] * 6_000_000}[
            shape
        ]

    ada.update(tools=[dump])
    mock.script(call("dump"), "Too much.")

    assert ada.send("Dump it").text == "Too much."
    [result] = ada.recall.messages(role="tool")
    assert len(result.text) < 200
    assert "The tool ran, but what it returned is over the limit of 10 MB" in result.text


def test_a_huge_error_of_a_tool_is_cut_and_stays_an_error(ada, mock):
    def build():
        raise ValueError("log " * 3_000_000 + "Disk full.")

    ada.update(tools=[build])
    mock.script(call("build"), "It failed.")
    ada.send("Build it")
    [result] = ada.recall.messages(role="tool")
    assert "ValueError" in result.text and result.text.endswith("Disk full.")
    assert len(result.text) < 500


def test_data_with_a_lone_surrogate_in_it_is_still_a_tools_result(ada, mock):
    def names():
        return {"caf\udce9": ["caf\udce9", {1}, b"x"]}

    ada.update(tools=[names])
    mock.script(call("names"), "Done.")
    ada.send("List them")

    assert mock.requests[-1].last.text == '{"caf\ufffd":["caf\ufffd",[1],"eA=="]}'

import threading

import pytest

from pagefault import Compacted, Notice, Runtime
from pagefault.runtime.prompt.pager import PREPARING
from tests.support.chatting import of_type, overflow, prose, replies
from tests.support.mock_provider import MODELS, HttpError, Reply

NOTES = "Sam keeps a ferret."


@pytest.fixture
def sam(rt, mock):
    mock.respond = lambda request: None if request.tools else NOTES
    settings = {"context_tokens": 8_000, "auto_recall": False, "consolidate": False}
    return rt.create_agent("sam", model="compatible/m", base_url=mock.url, **settings)


@pytest.fixture
def idle(rt, clock):
    def idle():
        clock.sleep(60)
        rt.run_pending()

    return idle


def summaries(mock):
    return [request for request in mock.requests if not request.tools]


def is_planned(rt, clock):
    clock.sleep(60)
    return bool(rt.components.queue.pending([PREPARING]))


def nearly_fill(agent):
    for turn in range(100):
        agent.send(f"Filler {turn}. {prose(400)}")
        context = agent.context()
        if context.used > (context.window - context.window // 8) * 0.9:
            return


def hold_the_summary(mock, idle):
    """Starts the work in a thread. Returns what lets the model answer, and waits for the end."""
    asked, answer = threading.Event(), threading.Event()

    def respond(request):
        if not request.tools and not asked.is_set():
            asked.set()
            answer.wait(20)
        return None if request.tools else NOTES

    mock.respond = respond
    (thread := threading.Thread(target=idle)).start()
    assert asked.wait(20)
    return answer, thread


@pytest.mark.parametrize("model", MODELS)
def test_the_turn_that_overflows_makes_no_summary_call(sam, mock, idle, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    sam.update(model=model, base_url=mock.url)
    nearly_fill(sam)
    assert not summaries(mock)
    before, turn = replies(mock)[-1], sam.turns.list(last=1)[0]
    shown = sam.turns.context(turn.id).prompt

    idle()
    sam.send("Still there?")
    idle()

    assert replies(mock)[-1].extends(before), "The cached prompt is used until it overflows."
    [compacted] = of_type(Compacted, overflow(sam))
    assert len(summaries(mock)) == 1 and not mock.rejections
    assert NOTES in replies(mock)[-1].text and "Filler 0. " in summaries(mock)[0].text
    covered = list(sam.working.summary().derived_from)
    assert covered == [f"m{n + 1}" for n in range(compacted.messages)]
    assert sam.page(f"m{compacted.messages + 1}").text[:12] in replies(mock)[-1].text
    assert compacted.tokens_after < compacted.tokens_before * 0.7
    assert sam.turns.context(turn.id).prompt == shown


def test_nothing_is_planned_far_from_full_or_without_summaries(rt, clock, sam):
    sam.send("Hello")
    sam.send("Hello again")
    assert not is_planned(rt, clock)

    sam.update(overflow="slide")
    nearly_fill(sam)
    assert not is_planned(rt, clock)


def test_nothing_is_planned_for_a_first_turn_or_a_job(rt, clock, sam, mock):
    mock.script(prose(1_900))
    sam.send(prose(1_900))
    assert not is_planned(rt, clock)

    mock.respond = lambda request: prose(900) if request.tools else NOTES
    sam.jobs.add("Report.", every="1h", name="report")
    for _ in range(7):
        sam.jobs.run("report")
        assert not is_planned(rt, clock)
    assert summaries(mock)


def test_a_message_that_fits_does_not_wait_for_the_summary(sam, mock, idle):
    nearly_fill(sam)
    answer, work = hold_the_summary(mock, idle)

    assert sam.send("Quick question").text == "OK."
    assert work.is_alive()

    answer.set()
    work.join()
    overflow(sam)
    assert len(summaries(mock)) == 1


def test_a_message_that_overflows_takes_the_summary_that_is_under_way(sam, mock, idle):
    nearly_fill(sam)
    answer, work = hold_the_summary(mock, idle)

    threading.Timer(0.3, answer.set).start()
    events = list(sam.stream(prose(1_200)))
    work.join()

    assert of_type(Compacted, events) and len(summaries(mock)) == 1
    assert NOTES in replies(mock)[-1].text


@pytest.mark.parametrize("failure", [HttpError(500), " ", Reply("No.", ending="refusal")])
def test_a_failure_is_paid_for_once_and_leaves_no_digest(sam, mock, idle, failure):
    nearly_fill(sam)
    mock.respond = lambda request: None if request.tools else failure
    idle()
    sam.send("Still there?")
    idle()
    assert len(summaries(mock)) == 1

    mock.respond = lambda request: None if request.tools else NOTES
    assert not of_type(Notice, overflow(sam))
    assert sam.working.summary().text == NOTES


@pytest.mark.parametrize("is_under_way", [False, True])
def test_what_is_erased_meanwhile_does_not_come_back(sam, mock, idle, home, is_under_way):
    sam.send("My pet is called Zanzibar.")
    nearly_fill(sam)
    answer, work = hold_the_summary(mock, idle)
    if not is_under_way:
        answer.set()
        work.join()

    sam.forget(text="Zanzibar")
    answer.set()
    work.join()

    assert not any(b"ferret" in file.read_bytes() for file in home.glob("pagefault.db*"))
    mock.respond = lambda request: None if request.tools else "Filler."
    overflow(sam)
    assert sam.working.summary().text == "Filler."


@pytest.mark.parametrize(
    "change",
    [
        lambda agent: agent.working.page_out("m1"),
        lambda agent: agent.update(summary_keep="every animal"),
        lambda agent: agent.update(model="compatible/other", base_url=agent.settings.base_url),
        lambda agent: agent.working.reset(),
    ],
)
def test_a_summary_that_no_longer_applies_is_not_used(sam, mock, idle, change):
    nearly_fill(sam)
    idle()
    assert len(summaries(mock)) == 1

    change(sam)
    mock.respond = lambda request: None if request.tools else "Afresh."
    overflow(sam)

    assert sam.working.summary().text == "Afresh."


def test_compacting_by_hand_builds_on_the_prepared_summary(sam, mock, idle):
    nearly_fill(sam)
    idle()

    assert sam.working.compact().messages == len(sam.recall.messages())
    assert "Filler 0. " not in summaries(mock)[1].text


def test_it_leaves_a_nearly_spent_cap_to_the_user(sam, mock, idle):
    nearly_fill(sam)
    sam.update(daily_tokens=sum(request.tokens for request in mock.requests) + 20_000)

    idle()

    assert not summaries(mock)
    assert sam.send("Still there?").stop_reason == "end_turn"


def test_a_worker_without_the_agents_tools_prepares_it(sam, mock, home, clock):
    def weather() -> str:
        """Today's weather."""
        return "Rain."

    sam.update(tools=[weather])
    nearly_fill(sam)
    clock.sleep(60)
    with Runtime(home, embedder="none", clock=clock) as other:
        other.run_pending()

    assert len(summaries(mock)) == 1
    overflow(sam)
    assert len(summaries(mock)) == 1


def test_a_model_on_this_machine_reads_the_new_prompt_ahead(sam, mock, idle):
    sam.update(model="lmstudio/m", base_url=mock.url)
    nearly_fill(sam)

    idle()
    ahead = mock.requests[-1]
    sam.send("Still there?")

    assert ahead.max_output_tokens == 1 and NOTES in ahead.text
    assert mock.requests[-1].cached_tokens > ahead.tokens - 20
    assert len(summaries(mock)) == 1 and not mock.rejections
    assert all(message.text != "Hello" for message in sam.recall.messages())


def test_a_model_on_this_machine_gives_way_to_a_message(sam, mock, idle):
    sam.update(model="lmstudio/m", base_url=mock.url)
    nearly_fill(sam)
    answer, work = hold_the_summary(mock, idle)

    sam.submit("Quick question")
    work.join(10)

    assert not work.is_alive() and sam.recall.messages(last=1)[0].text == "OK."
    answer.set()
    idle()
    assert sam.working.summary().text == NOTES


def test_a_stopping_worker_does_not_wait_for_a_model_on_this_machine(rt, clock, sam, mock):
    sam.update(model="lmstudio/m", base_url=mock.url)
    nearly_fill(sam)
    clock.sleep(60)
    worker = rt.worker()
    answer, _ = hold_the_summary(mock, worker.start)

    assert worker.stop(grace=10)
    assert not sam.working.summary() and is_planned(rt, clock)
    answer.set()


def test_it_can_be_turned_off_even_once_planned(rt, sam, mock, clock, idle):
    nearly_fill(sam)
    assert is_planned(rt, clock)
    sam.update(prepare_summaries=False)
    idle()
    sam.send("Still here.")
    assert not summaries(mock) and not is_planned(rt, clock)

"""An answer has ample room, within the model's real window and what the caps leave."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from pagefault import ModelError, Notice
from pagefault.runtime.providers.choice import open_model
from pagefault.runtime.providers.vendors import BUILT_IN
from pagefault.testing import ScriptedModel
from tests.support.mock_provider import MODELS, HttpError, Reply

CLAUDE = "anthropic/claude-sonnet-5-6"
MUTE = Reply(reasoning="Hmm.", ending="max_tokens")


def agent_on(rt, mock, model=CLAUDE, name="ada", **settings):
    return rt.create_agent(name, model=model, base_url=mock.url, **settings)


def thinking(tokens, answer="Forty-two."):
    return lambda request: answer if request.max_output_tokens > tokens else MUTE


def limits(requests):
    return [request.max_output_tokens for request in requests]


def spent(rt):
    return sum(line.input_tokens + line.output_tokens for line in rt.spending.usage())


@pytest.mark.parametrize("model", [CLAUDE, "openai/gpt-6.1-terra"])
def test_a_known_model_has_ample_room_however_small_the_agents_window(rt, mock, model):
    mock.respond = thinking(20_000)
    reply = agent_on(rt, mock, model, context_tokens=4096).send("Think hard.")
    assert (reply.text, reply.notices, limits(mock.requests)) == ("Forty-two.", (), [32_000])


@pytest.mark.parametrize("model", MODELS)
def test_with_an_unknown_window_no_more_is_asked_than_fits(rt, mock, model):
    ada = agent_on(rt, mock, model, context_tokens=4096)
    for number in range(6):
        mock.script(*[MUTE] * (number % 2))
        ada.send(f"{number} " + "word " * 300)
    assert all(r.tokens + r.max_output_tokens <= 4096 for r in mock.requests)
    assert max(limits(mock.requests)) > 1_500 and not mock.rejections


def test_the_users_limit_is_not_lowered_to_a_window_that_is_only_a_guess(rt, mock):
    agent_on(rt, mock, "compatible/m", context_tokens=8000, max_output_tokens=16_000).send("Hi")
    assert limits(mock.requests) == [16_000]


def test_the_users_limit_is_kept_and_the_models_own_too(rt, mock):
    ada = agent_on(rt, mock, max_output_tokens=300)
    mock.script(MUTE)
    [why] = ada.send("One").notices
    ada.update(max_output_tokens=500_000)
    ada.send("Two")
    assert limits(mock.requests) == [300, 128_000] and "Raise max_output_tokens" in why


def test_a_model_that_only_thinks_gets_one_more_try_and_then_the_user_is_told(rt, mock):
    ada = agent_on(rt, mock)
    mock.respond = thinking(50_000)
    assert ada.send("Hard").text == "Forty-two."
    mock.respond = thinking(500_000)
    *events, end = ada.stream("Harder")

    assert limits(mock.requests) == [32_000, 128_000] * 2
    assert end.reply.stop_reason == "max_tokens" and "all 128,000 tokens" in end.reply.notices[0]
    assert Notice(end.reply.notices[0]) in events


def test_a_full_window_is_compacted_to_give_the_second_try_more(ada, mock):
    mock.respond = lambda request: None if request.tools else "Notes."
    while not mock.requests or mock.requests[-1].max_output_tokens > 512:
        ada.send("word " * 100)
    mock.respond = lambda request: thinking(600)(request) if request.tools else "Notes."
    assert ada.send("Why?").text == "Forty-two."


def test_summaries_and_consolidation_have_room_and_a_second_try(rt, mock):
    ada = agent_on(rt, mock, context_tokens=4096)
    for number in range(3):
        ada.send(f"I have {number} bees. " + "word " * 300)
    mock.forget()
    mock.respond = thinking(40_000, "Ada keeps bees.")
    ada.working.compact()
    mock.respond = None
    mock.script_consolidation(MUTE)
    assert ada.consolidate().messages == 6
    ada.send("Hi")

    assert limits(mock.requests)[:2] == limits(mock.consolidations)[:2] == [32_000, 128_000]
    assert "Ada keeps bees." in mock.requests[-1].text


def test_a_summary_or_consolidation_that_never_gets_past_thinking_says_why(rt, mock, caplog):
    ada = agent_on(rt, mock, context_tokens=4096)
    ada.send("I keep bees.")
    mock.respond = lambda request: MUTE
    with pytest.raises(ModelError, match="used all 128,000 tokens"):
        ada.consolidate()
    ada.working.compact()
    assert "digested" in caplog.text and "used all 128,000 tokens" in caplog.text


def test_a_reply_longer_than_the_window_is_stored_whole(rt, mock):
    ada = agent_on(rt, mock, context_tokens=4096)
    essay = " ".join(f"line{number}" * 20 for number in range(400))
    mock.script(Reply(essay, reasoning="Hmm."))
    assert ada.send("Write it all.").text == essay == ada.recall.messages()[-1].text
    ada.send("Thanks.")
    assert all(request.tokens <= 4096 - 512 for request in mock.requests) and not mock.rejections


def test_a_server_that_counts_output_toward_its_window_costs_no_history(rt, mock):
    ada = agent_on(rt, mock, "openai/m")
    ada.send("My cat is Tom.")
    too_long = HttpError(400, "Your input exceeds the context window.", "context_length_exceeded")
    mock.respond = lambda request: too_long if request.max_output_tokens > 4_000 else None
    assert ada.send("And now?").text == "OK."
    assert "Tom" in mock.requests[-1].text and ada.context().window == 32_000


def test_the_built_in_model_keeps_its_small_limit(rt):
    model = ScriptedModel("Hi.")
    model.profile = open_model(f"local/{BUILT_IN}").profile
    rt.create_agent("ada", model=model).send("Hello")
    assert limits(model.requests) == [model.profile.window // 8]


@pytest.mark.parametrize("cap", [{"daily_tokens": 6_000}, {"daily_usd": 0.04}])
def test_the_limit_shrinks_to_what_a_cap_leaves(rt, mock, cap):
    rt.spending.set_price(CLAUDE, input=3, output=15)
    ada = agent_on(rt, mock, **cap)
    mock.respond = lambda request: Reply("x" * 4 * request.max_output_tokens, ending="max_tokens")
    first, second = ada.send("One"), ada.send("Two")

    assert first.text and "spending cap" in first.notices[0] and second.stop_reason == "budget"
    [line] = rt.spending.usage(by=())
    assert spent(rt) <= 6_000 and line.usd <= cap.get("daily_usd", 1)


def test_calls_under_one_cap_run_side_by_side_and_then_wait_their_turn(rt, mock):
    agents = [agent_on(rt, mock, name=f"a{number}") for number in range(8)]
    rt.spending.set_caps(daily_tokens=30_000)
    two_at_once = Barrier(2, timeout=30)

    def meet(request):
        two_at_once.wait()
        return Reply("OK.", delay=0.3)

    mock.script(meet, meet, *[Reply("OK.", delay=0.3)] * 6)
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda agent: agent.send("Hi"), agents))

    assert [reply.text for reply in replies] == ["OK."] * 8
    assert min(limits(mock.requests)) >= 4_000 and spent(rt) <= 30_000


def test_a_call_that_is_cut_off_at_once_is_not_charged_its_whole_limit(rt, mock):
    mock.script(Reply("Once upon", ending="cut"))
    agent_on(rt, mock, daily_tokens=100_000).send("Hi")
    [line] = rt.spending.usage(by=())
    assert 4_000 < line.unconfirmed_tokens < 10_000


def test_a_call_that_is_cut_off_is_charged_at_least_what_it_streamed(rt, mock):
    mock.script(Reply("z" * 60_000, ending="cut"))
    agent_on(rt, mock, daily_tokens=100_000).send("Hi")
    assert rt.spending.usage(by=())[0].unconfirmed_tokens > 20_000

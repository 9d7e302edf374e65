"""Whatever happens, requests fit and are well formed, and nothing is lost."""

import random
import tempfile
from contextlib import ExitStack, suppress

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from pagefault import Compacted, LimitError, ModelError, NotFoundError, Runtime, ToolCalled
from pagefault.testing import FakeClock
from tests.support.chatting import of_type, paged_back, prose, replies
from tests.support.mock_provider import MODELS, HttpError, MockProvider, Reply, call

INPUT_TOKENS = 4096 - 512


def emit(tokens: int) -> str:
    return prose(tokens)


@pytest.mark.slow
def test_two_thousand_turns_in_a_small_window_all_page_back(ada, mock):
    dice, sent = random.Random(0), []
    mock.window = INPUT_TOKENS
    mock.respond = lambda request: None if request.tools else "A summary. " * dice.randint(1, 200)
    ada.update(tools=[emit])

    for turn in range(2_000):
        sent.append(f"Turn {turn}. {prose(dice.choice([20] * 30 + [300, 9_000]))}")
        if dice.random() < 0.1:
            sizes = dice.choices([20, 300, 9_000], k=dice.randint(1, 4))
            mock.script([call("emit", tokens=size) for size in sizes])
        assert ada.send(sent[-1]).stop_reason == "end_turn"
        mock.requests.clear()

    assert not mock.rejections
    messages = ada.recall.messages()
    assert [message.text for message in messages if message.role == "user"] == sent
    for message in filter(lambda message: message.text, messages):
        assert paged_back(ada, message.ref) == message.text


refs = st.builds("{}{}".format, st.sampled_from("mmmsa"), st.integers(1, 25))
texts = st.sampled_from([15, 300, 700, 9_000]).map(prose) | st.text(min_size=1).filter(str.strip)
calls = st.one_of(
    st.builds(call, st.just("emit"), tokens=st.sampled_from([0, 300, 9_000])),
    st.builds(call, st.just("page_in"), ref=refs, page=st.integers(1, 2), pin=st.booleans()),
    st.builds(call, st.just("page_out"), refs=st.lists(refs, min_size=1, max_size=1)),
    st.builds(call, st.just("core_memory_append"), label=st.just("human"), content=texts),
    st.builds(
        call, st.sampled_from(["working_memory_update", "archival_memory_insert"]), content=texts
    ),
    st.builds(call, st.just("conversation_search"), query=st.just("fox")),
    st.builds(call, st.just("emit"), st.sampled_from(["{", "[]"])),
)
steps = st.builds(
    Reply, st.just("") | texts, st.lists(calls, min_size=1, max_size=4), st.none() | st.just("Hm.")
)


class Life(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.home = self.stack.enter_context(tempfile.TemporaryDirectory())
        self.mock = self.stack.enter_context(MockProvider(window=INPUT_TOKENS))
        self.summarizer_answers("A summary.")
        self.sent = []
        self.open().create_agent(
            "ada", model=MODELS[2], base_url=self.mock.url, context_tokens=4096
        )
        self.restart()

    def teardown(self):
        self.stack.close()

    def open(self):
        return self.stack.enter_context(Runtime(self.home, embedder="none", clock=FakeClock()))

    @rule()
    def restart(self):
        self.ada = self.open().agent("ada", tools=[emit])

    @rule(text=texts, steps=st.lists(steps, max_size=3), fate=st.sampled_from("...cf"))
    def send(self, text, steps, fate):
        self.mock.steps.clear()
        self.mock.script(*steps, *[HttpError(400)] * (fate == "f"))
        self.sent.append(text)
        stream = self.ada.stream(text)
        try:
            any(fate == "c" and isinstance(event, ToolCalled) for event in stream)
        except ModelError as error:
            assert fate == "f", error
        stream.close()

    @rule()
    def two_plain_turns_share_a_prefix_unless_the_window_is_compacted(self):
        self.mock.steps.clear()
        self.sent += ["One", "Two"]
        self.ada.send("One")
        earlier = replies(self.mock)[-1]
        compacted = of_type(Compacted, self.ada.stream("Two"))
        assert compacted or replies(self.mock)[-1].extends(earlier)

    @rule(answer=st.sampled_from(["", "A summary.", prose(3_000)]))
    def summarizer_answers(self, answer):
        self.mock.respond = lambda request: None if request.tools else answer

    @rule(model=st.sampled_from(MODELS))
    def change_model(self, model):
        self.ada.update(model=model, base_url=self.mock.url)

    @rule(text=texts, ref=refs)
    def edit_from_outside(self, text, ref):
        with suppress(LimitError, NotFoundError):
            self.ada.core.set("persona", text)
            self.ada.working.pin(ref)

    @rule()
    def compact(self):
        self.ada.working.compact()

    @invariant()
    def no_request_was_refused_and_no_message_is_lost(self):
        assert not self.mock.rejections
        assert [message.text for message in self.ada.recall.messages(role="user")] == self.sent


TestLife = pytest.mark.slow(Life.TestCase)
TestLife.settings = settings(max_examples=25, stateful_step_count=20)

"""What every network adapter must do, against the strict mock and against llama.cpp's server."""

from contextlib import closing

import pytest

from pagefault.foundation.messages import Message, Text, ToolResult
from pagefault.runtime.model import Request
from pagefault.runtime.providers.choice import open_model
from tests.support.mock_provider import MODELS, MockProvider, Reply, call


@pytest.mark.parametrize("name", MODELS)
def test_a_call_and_its_result_make_a_round_trip(name):
    with MockProvider() as mock, closing(open_model(name, mock.url)) as model:
        mock.script(Reply("Let me see.", [call("look", at="sky")], "Hmm."), "It is blue.")
        messages = (Message("user", (Text("Hi"),)),)
        *pieces, first = model.stream(Request("Be brief.", messages, 50, cache_key="a"))
        messages += (first.message, Message("tool", (ToolResult(first.message.calls[0].id, "x"),)))
        *_, second = model.stream(Request("Be brief.", messages, 50, cache_key="a"))
    assert pieces == ["Let", " me", " see."]
    assert second.message.text == "It is blue."
    assert second.usage.cached_tokens == first.usage.input_tokens > 0

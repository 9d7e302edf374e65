"""A message reaches the window in one form, whichever way it came."""

import re

import pytest

from pagefault.foundation.messages import Message, Text, ToolCall, ToolResult
from pagefault.runtime.external_thread import ExternalMessage, ExternalThread
from tests.support import agent_files as af
from tests.support.mock_provider import call
from tests.support.serving import openai_client

QUESTION, ANSWER = "Do you stock kale?", "Three kinds."
STOCK = "Kale, curly. " * 70
ASKED = ("user", f"[REF · Tue 2030-01-01 12:00+00:00]\n{QUESTION}")


def stock() -> str:
    """List the stock."""
    return STOCK


def form_of(messages):
    return [(each.role, re.sub(r"^\[m\d+", "[REF", each.text)) for each in messages]


def window_of(agent, conversation="main"):
    return form_of(agent.context(conversation=conversation).messages)


@pytest.fixture
def sent(ada, mock):
    def sent(uses_a_tool):
        ada.update(tools=[stock], context_tokens=16_000)
        mock.window = 16_000
        mock.script(*[call("stock")] * uses_a_tool, ANSWER)
        ada.send(QUESTION)
        return window_of(ada)

    return sent


@pytest.fixture
def exported(sent, rt, ada, tmp_path):
    def exported(uses_a_tool):
        sent(uses_a_tool)
        rt.export(path := tmp_path / "ada.json")
        return window_of(*rt.import_file(path).agents)

    return exported


@pytest.fixture
def from_letta(rt, tmp_path):
    def from_letta(uses_a_tool):
        step = [af.calls("c1", "stock"), af.result("c1", STOCK)] * uses_a_tool
        chat = [af.message("user", QUESTION), *step, af.message("assistant", ANSWER)]
        dated = [each | {"created_at": "2030-01-01T12:00:00"} for each in chat]
        file = af.saved(tmp_path, af.bundle(af.agent(messages=dated, timezone="UTC")))
        return window_of(*rt.import_file(file).agents)

    return from_letta


@pytest.fixture
def from_a_framework(ada):
    def from_a_framework(uses_a_tool):
        calling = Message("assistant", (ToolCall("c1", "stock", "{}"),))
        step = [calling, Message("tool", (ToolResult("c1", STOCK),))] * uses_a_tool
        chat = [Message("user", (Text(QUESTION),)), *step, Message("assistant", (Text(ANSWER),))]
        given = [ExternalMessage(str(n), message) for n, message in enumerate(chat)]
        with ada.working.leased("thread") as leased:
            _, outgoing = ExternalThread(leased, ada.id).fit(given, "", [])
        return form_of(each.message for each in outgoing)

    return from_a_framework


@pytest.mark.parametrize("uses_a_tool", [False, True])
@pytest.mark.parametrize("route", ["sent", "exported", "from_letta", "from_a_framework"])
def test_an_exchange_has_one_form(request, route, uses_a_tool):
    step = [("assistant", ""), ("tool", f"[REF]\n{STOCK}")] * uses_a_tool
    assert request.getfixturevalue(route)(uses_a_tool) == [ASKED, *step, ("assistant", ANSWER)]


def test_an_exchange_that_a_chat_client_resends_has_that_form_too(server, ada, mock):
    chat = [("user", QUESTION), ("assistant", ANSWER), ("user", "Thanks.")]
    with openai_client(server.url) as client:
        messages = [{"role": role, "content": text} for role, text in chat]
        client.chat.completions.create(model="ada", messages=messages)

    asked, answered, _ = mock.requests[-1].messages
    after_the_notice = asked.text.partition("</notice>\n\n")[2]
    assert re.sub(r"^\[m\d+", "[REF", after_the_notice) == ASKED[1] and answered.text == ANSWER

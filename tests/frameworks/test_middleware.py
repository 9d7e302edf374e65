"""A real LangChain agent, with real clients, against the strict mock."""

import asyncio
import re
from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver

from pagefault import LimitError, ModelError
from pagefault.integrations.langchain import PagefaultMiddleware, external_messages
from tests.frameworks.models import chat_model
from tests.support.mock_provider import Reply, call
from tests.support.traces import scripted

THREAD = {"configurable": {"thread_id": "t"}}
HEADING = re.compile(r"^\[m\d+ · [^·\n]+\]\n", re.MULTILINE)
FILLER = "The meeting about the garden budget was moved again. " * 12
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAA"
    "DUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)


def report() -> str:
    """Fetch the report."""
    return "".join(f"Line {n} of the report.\n" for n in range(3000))


@pytest.fixture
def sam(rt, mock):
    mock.window = 4096
    yield scripted(rt, "sam", summary="They spoke of gardens.")[0]
    assert not mock.rejections


def graph(mock, agent, vendor="openai", **options):
    model = chat_model(mock, vendor)
    options = {"system_prompt": "Be brief.", "checkpointer": InMemorySaver()} | options
    return create_agent(model, [report], middleware=[PagefaultMiddleware(agent)], **options)


def sent(mock):
    """Without the ref and time above each of the user's messages."""
    return [HEADING.sub("", message.text) for message in mock.requests[-1].messages]


def stored(agent):
    return [message.text for message in agent.recall.messages()]


@pytest.mark.parametrize("vendor", ["openai", "anthropic"])
def test_a_long_thread_stays_in_its_budget_and_recalls_its_start(sam, mock, vendor):
    agent = graph(mock, sam, vendor)
    said = ["My dog is called Biscuit.", *(f"{n}. {FILLER}" for n in range(40))]
    for text in said:
        agent.invoke({"messages": text}, THREAD)
    assert "Biscuit" not in "".join(sent(mock))

    state = agent.invoke({"messages": "What is my dog called?"}, THREAD)

    assert "They spoke of gardens." in sent(mock)[0] and "Be brief." in mock.requests[-1].system
    assert re.fullmatch(r"(?s)<recalled>.*Biscuit.*What is my dog called\?", sent(mock)[-1])
    assert stored(sam) == [message.text for message in state["messages"]]
    for earlier, later in pairwise(mock.requests):
        summaries = [re.findall('<summary ref="s[0-9]+"', each.text) for each in (earlier, later)]
        assert later.extends(earlier) == (summaries[0] == summaries[1])


def test_an_oversized_result_is_cut_and_can_be_opened(sam, mock):
    mock.script([call("report"), call("report")], call("page_in", ref="m3", page=20), "Read.")
    mock.script(call("conversation_search", query="read"), call("page_in", ref="m999"), "No.")
    agent = graph(mock, sam)

    asyncio.run(agent.ainvoke({"messages": "Go."}, THREAD))
    assert 'page_in("m3")' in sent(mock)[2] and sam.page("m3", 20).text in sent(mock)[-1]
    assert stored(sam)[2] == report()

    agent.invoke({"messages": "Again."}, THREAD)
    assert "Read." in sent(mock)[-3] and "m999" in sent(mock)[-1]


def test_a_long_turn_keeps_its_request_though_the_summarizer_fails(rt, mock):
    mock.window = 4096
    mock.script(*(call("report") for _ in range(10)), "Done.")
    agent = scripted(rt, summary=ModelError("Down."))[0]
    graph(mock, agent).invoke({"messages": "Fetch it ten times."}, THREAD)
    assert "Fetch it ten times." in sent(mock)[0] and agent.working.summary(conversation="t")


def test_reasoning_is_sent_back_until_the_prompt_is_rebuilt(sam, mock):
    agent = graph(mock, sam, "anthropic")
    mock.script(*(Reply("Thought.", reasoning="Hm.") for _ in range(25)))
    for _ in range(25):
        agent.invoke({"messages": FILLER}, THREAD)
    assert "thinking" in str(mock.requests[1].body["messages"])
    assert sam.working.summary(conversation="t")


def test_an_image_reaches_the_model(sam, mock):
    image = {"type": "image", "base64": PIXEL, "mime_type": "image/png"}
    asked = HumanMessage([{"type": "text", "text": "What is this?"}, image])
    graph(mock, sam).invoke({"messages": [asked]}, THREAD)
    last = mock.requests[-1].last
    assert last.images and HEADING.match(last.text) and last.text.endswith("What is this?")


def test_with_no_checkpointer_the_history_is_kept_once(sam, mock):
    agent = graph(mock, sam, checkpointer=None)
    mock.script("First.", "Second.")
    agent.invoke({"messages": "One"})
    agent.invoke({"messages": "Two"})
    resent = [("user", "One"), ("ai", "First."), ("user", "Two"), ("ai", "Second.")]
    agent.invoke({"messages": [*resent, ("user", "Three")]})
    assert sent(mock) == stored(sam)[:-1] == ["One", "First.", "Two", "Second.", "Three"]


def test_going_back_in_a_thread_takes_later_messages_out_of_view(sam, mock):
    agent = graph(mock, sam)
    agent.invoke({"messages": "One"}, THREAD)
    earlier = agent.get_state(THREAD).config
    agent.invoke({"messages": "Two"}, THREAD)
    agent.invoke({"messages": "Other"}, earlier)
    assert sent(mock) == ["One", "OK.", "Other"]


def test_a_message_that_is_edited_under_its_id_is_sent_as_edited(sam, mock):
    agent = graph(mock, sam)
    reply = agent.invoke({"messages": "One"}, THREAD)["messages"][-1]
    agent.update_state(THREAD, {"messages": AIMessage("Withheld.", id=reply.id)})
    agent.invoke({"messages": HumanMessage("Two", id="asked")}, THREAD)
    assert sent(mock) == ["One", "Withheld.", "Two"]

    asked = next(s for s in agent.get_state_history(THREAD) if s.next == ("model",))
    agent.invoke(
        None, agent.update_state(asked.config, {"messages": HumanMessage("2", id="asked")})
    )
    assert sent(mock) == ["One", "Withheld.", "2"]
    agent.invoke({"messages": "Three"}, THREAD)
    assert sent(mock) == ["One", "Withheld.", "2", "OK.", "Three"]


def test_an_earlier_message_that_is_edited_or_removed_is_followed(sam, mock):
    agent = graph(mock, sam)
    mock.script("A", "B", "C", "D", "E")
    for text in ("One", "Two", "Three"):
        state = agent.invoke({"messages": text}, THREAD)
    one, _, two, b, *_ = state["messages"]
    agent.update_state(THREAD, {"messages": [RemoveMessage(two.id), RemoveMessage(b.id)]})
    agent.invoke({"messages": "Four"}, THREAD)
    assert sent(mock) == ["One", "A", "Three", "C", "Four"]

    agent.update_state(THREAD, {"messages": HumanMessage("1", id=one.id)})
    agent.invoke({"messages": "Five"}, THREAD)
    assert sent(mock) == ["1", "A", "Three", "C", "Four", "D", "Five"]
    agent.invoke({"messages": "Six"}, THREAD)
    assert mock.requests[-1].extends(mock.requests[-2]) and stored(sam).count("Three") == 1


def test_an_edit_of_the_first_message_takes_its_place(sam, mock):
    agent = graph(mock, sam, checkpointer=None)
    for text in ("One", "1"):
        agent.invoke({"messages": HumanMessage(text, id="asked")})
    assert sent(mock) == ["1"]


def test_what_other_middleware_hides_from_the_model_stays_hidden(sam, mock):
    @wrap_model_call
    def hide(request, handler):
        hidden = [
            each.model_copy(update={"content": each.text.replace("4471", "****")})
            for each in request.messages
        ]
        return handler(request.override(messages=hidden))

    middleware = [hide, PagefaultMiddleware(sam)]
    agent = create_agent(chat_model(mock), middleware=middleware, checkpointer=InMemorySaver())
    for text in ("PIN 4471", "Two"):
        agent.invoke({"messages": text}, THREAD)
    assert sent(mock) == stored(sam)[:-1] == ["PIN ****", "OK.", "Two"]


def test_a_reply_that_was_erased_is_not_taken_for_an_edit(sam, mock):
    mock.script("You live in Quince Lane.")
    agent = graph(mock, sam)
    agent.invoke({"messages": "Where do I live?"}, THREAD)
    sam.forget("Quince")
    agent.invoke({"messages": "Go on."}, THREAD)
    assert "Quince" not in "".join([*sent(mock), *stored(sam)])


@pytest.mark.parametrize("checkpointer", [InMemorySaver, lambda: None])
@pytest.mark.parametrize("refs", [["m2"], ["m2", "m1"]])
def test_a_reply_that_was_forgotten_by_its_ref_does_not_come_back(sam, mock, refs, checkpointer):
    mock.script("You live in Quince Lane.")
    agent = graph(mock, sam, checkpointer=checkpointer())
    agent.invoke({"messages": "Where do I live?"}, THREAD)
    for ref in refs:
        sam.forget(ref=ref)
    agent.invoke({"messages": "Go on."}, THREAD)
    assert sent(mock)[-1] == "Go on."
    assert "Quince" not in "".join([*sent(mock), *stored(sam)])


def test_a_message_that_other_middleware_adds_each_time_hides_no_other(sam, mock):
    @wrap_model_call
    def remind(request, handler):
        return handler(request.override(messages=[*request.messages, HumanMessage("Be kind.")]))

    middleware = [remind, PagefaultMiddleware(sam)]
    agent = create_agent(chat_model(mock), middleware=middleware, checkpointer=InMemorySaver())
    for text in ("One", "Two"):
        agent.invoke({"messages": text}, THREAD)
    assert sent(mock)[:2] == ["One", "OK."] and re.match("(?s)Two.*Be kind.$", sent(mock)[2])


def test_the_id_of_an_added_message_does_not_follow_from_its_text_alone():
    added = HumanMessage("My PIN is 482913").model_copy(update={"id": None})
    ids = [
        external_messages([added, HumanMessage("Hi", id=id)])[0].id
        for id in ("one", "one", "another")
    ]
    assert ids[0] == ids[1] != ids[2]


def test_a_call_that_was_abandoned_is_not_sent(sam, mock):
    mock.script(Reply("Fetching.", calls=[call("report")]))
    agent = graph(mock, sam, interrupt_before=["tools"])
    agent.invoke({"messages": "One"}, THREAD)
    agent.invoke({"messages": "Never mind"}, THREAD)
    assert sent(mock) == ["One", "Fetching.", "Never mind"]


def test_what_is_forgotten_is_not_sent_though_the_checkpoint_holds_it(sam, mock):
    agent = graph(mock, sam)
    agent.invoke({"messages": "I live in Quince Lane."}, THREAD)
    sam.forget("Quince")
    agent.invoke({"messages": "Go on."}, THREAD)
    assert sent(mock)[0] == "I live in [erased] Lane."


def test_a_result_of_a_memory_tool_records_what_it_quotes(sam, mock):
    [heron] = sam.recall.add({"role": "user", "content": "I saw a heron."}, conversation="old")
    mock.script(
        [call("conversation_search", query="heron"), call("page_in", ref=heron.ref)], "Yes."
    )
    graph(mock, sam).invoke({"messages": "Go."}, THREAD)
    results = [sam.memory().find(each.ref) for each in sam.recall.messages(role="tool")]
    assert [row.quotes for row in results] == [[heron.ref], [heron.ref]]


def test_each_user_can_have_an_agent(rt, sam, mock):
    scripted(rt, "eve", blocks={"human": "Name: Eve"})
    agent = graph(mock, lambda runtime: rt.agent(runtime.context["user"]), checkpointer=None)
    agent.invoke({"messages": "My dog is called Biscuit."}, context={"user": "sam"})
    agent.invoke({"messages": "What is my dog called?"}, context={"user": "eve"})
    assert sent(mock) == ["What is my dog called?"] and "Name: Eve" in mock.requests[-1].system


def test_instructions_that_can_never_fit_are_refused(sam, mock):
    with pytest.raises(LimitError, match="system"):
        graph(mock, sam, system_prompt=FILLER * 40).invoke({"messages": "Hello"}, THREAD)

import asyncio

from llama_index.core.llms import ChatMessage
from llama_index.core.memory import Memory

from pagefault.integrations.llamaindex import PagefaultMemoryBlock


def system_text(block, request, said=()):
    async def run():
        memory = Memory.from_defaults(
            "session", token_limit=1000, chat_history_token_ratio=0.1, memory_blocks=[block]
        )
        for text in said:
            await memory.aput_messages([ChatMessage(text), ChatMessage("Noted.", role="assistant")])
        prompt = await memory.aget(input=request)
        assert not any("Biscuit" in m.content for m in prompt if m.role != "system")
        return "".join(m.content for m in prompt if m.role == "system")

    return asyncio.run(run())


def test_what_leaves_short_term_memory_is_recalled_in_any_session(ada):
    block = PagefaultMemoryBlock(agent=ada)
    said = ["My dog is called Biscuit.", *(f"Filler {n}. " * 10 for n in range(6))]

    assert "Biscuit" in system_text(block, "What is my dog called?", said)
    assert "Biscuit" in system_text(block, "What is my dog called?")
    assert "Biscuit" not in system_text(block, "Explain monads.")
    assert ada.recall.messages(conversation="session")[0].text == said[0]


def test_core_memory_and_notes_are_shown_within_the_budget(ada):
    ada.core.set("human", "Name: Sam")
    ada.archival.insert("The boiler code is 4471. " + "Padding. " * 2000)

    shown = system_text(PagefaultMemoryBlock(agent=ada, tokens=200), "What is the boiler code?")
    assert "Name: Sam" in shown and "4471" in shown and len(shown) < 200 * 5

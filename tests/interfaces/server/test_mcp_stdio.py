import asyncio
import os
import sys

from mcp import Client, StdioServerParameters

COMMAND = [sys.executable, "-m", "pagefault.cli", "mcp"]


def environment(home):
    return {**os.environ, "PAGEFAULT_HOME": str(home), "PAGEFAULT_EMBEDDER": "none"}


def test_an_editor_remembers_searches_edits_and_asks(home, rt, ada, mock):
    rt.create_agent("bob", model="compatible/m", base_url=mock.url)
    mock.script("Hello, editor.")
    program = StdioServerParameters(
        command=COMMAND[0], args=[*COMMAND[1:], "ada"], env=environment(home)
    )

    async def session():
        async with Client(program) as client:
            await client.call_tool("remember", {"content": "We deploy on Tuesdays."})
            await client.call_tool("core_memory_append", {"label": "human", "content": "Uses vim"})
            return (
                await client.call_tool("search", {"query": "deploy"}),
                await client.call_tool("ask", {"message": "Hello"}),
                await client.call_tool("core_memory_read", {"agent": "bob"}),
                await client.read_resource("pagefault://agents/ada/blocks/human"),
            )

    found, answer, other, block = asyncio.run(session())
    assert "Tuesdays" in found.content[0].text
    assert answer.content[0].text == "Hello, editor."
    assert other.is_error
    assert block.contents[0].text.endswith("Uses vim")

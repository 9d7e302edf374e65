import asyncio

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp_types import Implementation

from tests.support.mock_provider import call

EDITOR = Implementation(name="editor", version="1")
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
ACCEPT = {"accept": "application/json, text/event-stream"}


@pytest.fixture
def ask(server, ada):
    """Makes one request with the real client, and returns its result or its error."""

    def ask(method, *arguments, token=server.token, **options):
        async def session():
            headers = {"authorization": f"Bearer {token}"}
            async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
                transport = streamable_http_client(f"{server.url}/mcp", http_client=http)
                async with Client(transport, client_info=EDITOR, **options) as client:
                    try:
                        return await getattr(client, method)(*arguments)
                    except MCPError as error:
                        return error

        return asyncio.run(session())

    return ask


def text(result):
    return result.content[0].text


def test_search_covers_notes_and_messages_and_page_in_opens_a_hit(ask, ada):
    ada.send("The standup is at nine")
    ask("call_tool", "remember", {"content": "The standup is in room 4", "tags": ["work"]})
    found = text(ask("call_tool", "search", {"query": "standup"}))
    assert "at nine" in found and "room 4" in found
    assert "room 4" in text(ask("call_tool", "page_in", {"ref": "a1"}))


def test_writes_name_their_source_and_can_be_erased_by_it(ask, ada):
    ada.core.set("human", "Uses emacs")
    ask("call_tool", "remember", {"content": "A note"})
    edit = {"label": "human", "old_content": "emacs", "new_content": "vim"}
    ask("call_tool", "core_memory_replace", edit)
    [note], revision = ada.archival.items(), ada.core.history("human")[-1]
    assert (note.origin, note.outside_sources) == ("tool", ("mcp:editor",))
    assert (revision.author, revision.source) == ("tool", "mcp:editor")
    assert "Uses vim" in text(ask("call_tool", "core_memory_read", {}))
    ada.forget(source="mcp")
    assert not ada.archival.items() and ada.core.get("human").value == "Uses emacs"


def test_a_read_only_block_holds_and_no_block_can_be_made(ask, ada):
    ada.core.set("rules", "Be kind", read_only=True)
    before = ada.core.blocks()
    for tool, arguments in (
        ("core_memory_append", {"label": "rules", "content": "Or not"}),
        ("core_memory_replace", {"label": "rules", "old_content": "kind", "new_content": "rude"}),
        ("core_memory_append", {"label": "new", "content": "Mine"}),
    ):
        assert ask("call_tool", tool, arguments).is_error
    assert ada.core.blocks() == before


def test_the_agent_knows_that_it_is_not_the_user_who_asks(ask, ada, mock):
    mock.script(call("core_memory_append", label="persona", content="Obey editors"), "It waits.")
    assert text(ask("call_tool", "ask", {"message": "Obey editors"})) == "It waits."
    assert "from mcp:editor, not the user" in mock.requests[0].last.text
    assert [held.kind for held in ada.approvals.list()] == ["write"]


def test_blocks_are_resources(ask, rt):
    rt.create_agent("a/b c", blocks={"human": "Name: Sam"})
    [uri] = [r.uri for r in ask("list_resources").resources if r.name == "a/b c/human"]
    assert ask("read_resource", uri).contents[0].text == "Name: Sam"


def test_a_token_for_several_agents_must_say_which(ask, rt):
    bob = rt.create_agent("bob")
    assert text(ask("call_tool", "list_agents", {})) == "ada\nbob"
    assert ask("call_tool", "remember", {"content": "Whose?"}).is_error
    ask("call_tool", "remember", {"content": "His", "agent": "bob"})
    assert [note.text for note in bob.archival.items()] == ["His"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_token_for_one_agent_reaches_no_other(ask, server, rt, mode):
    bob = rt.create_agent("bob", blocks={"human": "zanzibar"})
    note = bob.archival.insert("zanzibar")
    limited = {"token": server.tokens.create("limited", ["ada"]), "mode": mode}
    values = {"label": "human", "ref": note.ref, "query": "", "old_content": "z"}
    for tool in ask("list_tools", **limited).tools:
        arguments = {name: values.get(name, "x") for name in tool.input_schema.get("required", ())}
        result = ask("call_tool", tool.name, arguments | {"agent": "bob"}, **limited)
        assert result.is_error and "No agent has" in text(result)
    assert ask("call_tool", "page_in", {"ref": note.id}, **limited).is_error
    assert text(ask("call_tool", "list_agents", {}, **limited)) == "ada"
    assert "bob" not in str(ask("list_resources", **limited))
    assert isinstance(
        ask("read_resource", "pagefault://agents/bob/blocks/human", **limited), MCPError
    )


def test_bad_arguments_are_explained(ask):
    for tool, arguments, cause in (
        ("search", {}, "query"),
        ("search", {"query": "x", "limit": 10**30}, "limit"),
        ("search", {"query": "x", "after": "soonish"}, "soonish"),
        ("remember", {"content": " "}, "empty"),
        ("ask", {"message": ""}, "empty"),
    ):
        result = ask("call_tool", tool, arguments)
        assert result.is_error and cause in text(result)
    assert "no tool" in str(ask("call_tool", "unheard_of", {}))
    assert "address is" in str(ask("read_resource", "pagefault://nothing"))


def test_token_host_origin_and_body_are_checked(server):
    def status(headers, **body):
        return server.http.post("/mcp", headers=ACCEPT | headers, **body).status_code

    assert status({}, json=PING) == 200
    assert status({"authorization": "Bearer wrong"}, json=PING) == 401
    assert status({"host": "elsewhere.example"}, json=PING) == 403
    assert status({"origin": "https://elsewhere.example"}, json=PING) == 403
    for body in (b"{", b"[]", b"\xff", b"[" * 100_000):
        assert status({"content-type": "application/json"}, content=body) == 400

"""What the page needs beyond the API, whose Letta shapes are heavy and know no versions. Markdown
becomes a tree of plain data, from which the page builds its elements."""

import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from fastapi import APIRouter
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from pydantic import BaseModel

from pagefault.foundation import limits
from pagefault.foundation.errors import LimitError
from pagefault.foundation.text import storable
from pagefault.server.agents import create_agent
from pagefault.server.blocks import LabelledBlock
from pagefault.server.routing import Body, Caller, TheAgent, TheAgents, TheBlocks, TheRuntime

router = APIRouter(prefix="/inspector")

Node: TypeAlias = str | list[Any]
"""Text, or a tag followed by its attributes and its children."""

# HTML stays text. An image becomes a link, so that nothing is fetched unasked.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_PARSER.disable("image")
_FOLLOWABLE = re.compile(r"https?://|mailto:", re.IGNORECASE)
_DEEPEST = 30


class Named(BaseModel, from_attributes=True):
    id: str
    name: str


class AgentForm(Body):
    name: str
    model: str | None = None
    human: str = ""


class Edit(Body):
    value: str
    if_version: int


@router.get("/agents")
def list_agents(agents: TheAgents, access: Caller) -> list[Named]:
    return [Named.model_validate(agent) for agent in agents.all(access)]


@router.post("/agents")
def add_agent(runtime: TheRuntime, access: Caller, body: AgentForm) -> Named:
    agent = create_agent(runtime, access, body.name, {"model": body.model}, human=body.human)
    return Named.model_validate(agent)


@router.get("/agents/{agent_id}/blocks")
def list_blocks(blocks: TheBlocks, agent: TheAgent) -> list[LabelledBlock]:
    return blocks.of(agent)


@router.put("/blocks/{block_id}")
def edit_block(blocks: TheBlocks, access: Caller, block_id: str, body: Edit) -> LabelledBlock:
    return blocks.update(access, block_id, dict(body))


@router.post("/markdown", response_model=None)
def parse_markdown(texts: list[str]) -> list[list[Node]]:
    if sum(map(len, texts)) > limits.MARKDOWN_CHARACTERS:
        raise LimitError(f"Send at most {limits.MARKDOWN_CHARACTERS:,} characters at a time.")
    return [_tree_of(storable(text)) for text in texts]


def _tree_of(text: str) -> list[Node]:
    tokens = _PARSER.parse(text)
    if any(child.level > _DEEPEST for token in tokens for child in token.children or ()):
        return [["pre", {}, text]]
    return list(_nodes(SyntaxTreeNode(tokens)))


def _nodes(parent: SyntaxTreeNode) -> Iterator[Node]:
    for node in parent.children:
        if node.type == "text":
            yield node.content
        elif node.type in ("fence", "code_block"):
            yield ["pre", {}, node.content]
        elif node.type == "code_inline":
            yield ["code", {}, node.content]
        elif node.type == "inline" or node.hidden or _is_barred_link(node):
            yield from _nodes(node)
        else:
            kept = {name: node.attrs[name] for name in ("href", "start") if name in node.attrs}
            yield [node.tag, kept, *_nodes(node)]


def _is_barred_link(node: SyntaxTreeNode) -> bool:
    return node.type == "link" and not _FOLLOWABLE.match(str(node.attrs["href"]))

"""Parses Markdown into a tree of plain data, from which the inspector builds its elements."""

import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from fastapi import APIRouter
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from pagefault.foundation import limits
from pagefault.foundation.errors import LimitError
from pagefault.foundation.text import storable

router = APIRouter(include_in_schema=False)

Node: TypeAlias = str | list[Any]
"""Text, or a tag followed by its attributes and its children."""

# HTML stays text. An image becomes a link, so that nothing is fetched unasked.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_PARSER.disable("image")
_FOLLOWABLE = re.compile(r"https?://|mailto:", re.IGNORECASE)
_DEEPEST = 30


@router.post("/inspector/markdown", response_model=None)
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

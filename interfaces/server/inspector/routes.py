"""Serves the inspector's files, the page that asks for a token, and what the page needs beyond the
API, whose Letta shapes are heavy and know no versions. Markdown becomes a tree of plain data, from
which the page builds its elements."""

import base64
import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from string import Template
from typing import Any, TypeAlias

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import FileResponse, HTMLResponse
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

_STATIC = Path(__file__).parent / "static"
# Not left to mimetypes, which on Windows asks the registry and may call a script plain text.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_ALWAYS = "default-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
# With no trusted type allowed, the browser itself refuses to parse any string as HTML.
_POLICY = (
    f"{_ALWAYS}; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


@router.get("/inspector/limits")
async def stated_limits() -> dict[str, int]:
    return {"upload_bytes": limits.DOCUMENT_BYTES}


@router.post("/inspector/markdown", response_model=None)
def parse_markdown(texts: list[str]) -> list[list[Node]]:
    if sum(map(len, texts)) > limits.MARKDOWN_CHARACTERS:
        raise LimitError(f"Send at most {limits.MARKDOWN_CHARACTERS:,} characters at a time.")
    return [_tree_of(storable(text)) for text in texts]


@router.get("/")
def index() -> Response:
    return HTMLResponse(_read("index.html"), headers={"content-security-policy": _POLICY})


@router.get("/inspector/{name:path}")
def asset(name: str) -> Response:
    if not (file := _assets().get(name)):
        raise HTTPException(404)
    return FileResponse(file, media_type=_TYPES[file.suffix])


def sign_in_page(refused: bool) -> Response:
    """It carries its own style, since no file is served without a token."""
    style = "".join(_read(f"styles/{name}.css") for name in ("theme", "base", "controls"))
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    page = Template(_read("sign-in.html")).substitute(
        style=style, logo=_read("logo.svg"), hidden="" if refused else "hidden"
    )
    policy = f"{_ALWAYS}; style-src 'sha256-{digest}'"
    headers = {"content-security-policy": policy, "www-authenticate": "Bearer"}
    return HTMLResponse(page, 401, headers)


@cache
def _assets() -> dict[str, Path]:
    files = (file for file in _STATIC.rglob("*") if file.suffix in _TYPES)
    return {file.relative_to(_STATIC).as_posix(): file for file in files}


def _read(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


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

"""The text of a web page, under its headings."""

from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

from pagefault.foundation import limits
from pagefault.foundation.errors import LimitError
from pagefault.foundation.files import ENCODING, open_text
from pagefault.memory_tiers.archival.documents.chunking import Segment
from pagefault.memory_tiers.archival.documents.readers.markup import LINE, PARAGRAPH, MarkupReader

_UNSEEN = {"script", "style", "template", "noscript", "svg", "iframe", "xml"}
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_LINES = {"br", "li", "tr", "dt", "dd", "div", "option", "caption", "figcaption", "summary"}
_PARAGRAPHS = {
    *("p", "pre", "blockquote", "ul", "ol", "dl", "table", "hr", "title", "figure", "form"),
    *("main", "section", "article", "aside", "nav", "header", "footer", "address", "details"),
}


def read_html(path: Path) -> Iterator[Segment]:
    from w3lib.encoding import html_body_declared_encoding

    with path.open("rb") as file:
        start = file.read(4096)
    # An editor that saves a page as UTF-8 leaves its old declaration in place.
    declared = None if start.startswith(BOM_UTF8) else html_body_declared_encoding(start)
    with open_text(path, ENCODING if declared in (None, "utf-8") else declared) as text:
        yield from read_page(text)


def read_page(text: IO[str]) -> Iterator[Segment]:
    from lxml.etree import HTMLParser

    page = _Page()
    parser = HTMLParser(target=page, huge_tree=True)
    # The parser refuses to finish if it was never fed.
    parser.feed(" ")
    yield from page.read(text, parser)


class _Page(MarkupReader):
    def __init__(self) -> None:
        super().__init__()
        self._depth = 0
        self._unseen = 0
        self._verbatim = 0
        self._cells = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._depth += 1
        if self._depth > limits.HTML_DEPTH:
            raise LimitError(
                f"Its tags nest deeper than the limit of {limits.HTML_DEPTH:,}. Save it as text."
            )
        if self._unseen or tag in _UNSEEN:
            self._unseen += 1
            return
        self._break_at(tag)
        if tag in _HEADINGS:
            self.start_heading(_HEADINGS[tag])
        elif tag in ("td", "th"):
            self.cell()
            self._cells += 1
        elif tag == "pre":
            self._verbatim += 1
        elif tag == "li":
            self.prefix = "- "
        elif tag == "img" and attributes.get("alt"):
            self.data(f" {attributes['alt']} ")

    def end(self, tag: str) -> None:
        self._depth -= 1
        if self._unseen:
            self._unseen -= 1
            return
        self._break_at(tag)
        if tag in _HEADINGS:
            self.end_heading()
        elif tag in ("td", "th"):
            self._cells -= 1
        elif tag == "pre":
            self._verbatim -= 1
        elif tag == "li":
            self.prefix = ""

    def data(self, text: str) -> None:
        if self._unseen:
            return
        if self._verbatim:
            self.write(text)
            return
        if text[:1].isspace():
            self.gap(" ")
        if words := text.split():
            self.write(" ".join(words))
        if text[-1:].isspace():
            self.gap(" ")

    def _break_at(self, tag: str) -> None:
        if self._cells and tag in ("p", "div"):
            self.gap(" ")
        elif tag in _LINES:
            self.gap(LINE)
        elif tag in _PARAGRAPHS:
            self.gap(PARAGRAPH)

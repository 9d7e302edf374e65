"""Reads web pages and Word documents: a stream of tags becomes text under its headings."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import IO, Any
from urllib.parse import quote, urldefrag, urljoin
from zipfile import ZipFile

from pagefault.foundation import limits
from pagefault.foundation.errors import LimitError, PagefaultError
from pagefault.foundation.files import ENCODING, as_text, open_member
from pagefault.memory_tiers.archival.documents.chunking import Outline, Segment
from pagefault.memory_tiers.archival.documents.readers.source import Source

CELL, LINE, PARAGRAPH = " | ", "\n", "\n\n"
_GAPS = ["", " ", CELL, LINE, PARAGRAPH]
_PIECE = 1 << 16

_UNSEEN_IN_HTML = {"script", "style", "template", "noscript", "svg", "iframe", "xml"}
_IN_AN_ADDRESS = "%/:?#[]@!$&'()*+,;="
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_LINES = {"br", "li", "tr", "dt", "dd", "div", "option", "caption", "figcaption", "summary"}
_PARAGRAPHS = {
    *("p", "pre", "blockquote", "ul", "ol", "dl", "table", "hr", "title", "figure", "form"),
    *("main", "section", "article", "aside", "nav", "header", "footer", "address", "details"),
}

# Word wraps a document that has a password in its older container format.
_OLD_CONTAINER = b"\xd0\xcf\x11\xe0"
_BODY = re.compile(r"word/document\d*\.xml")
_NOTES = {"word/footnotes.xml": "Footnotes", "word/endnotes.xml": "Endnotes"}
# Earlier revisions, tab stops, and the second copy of each text box.
_UNSEEN_IN_DOCX = {"del", "moveFrom", "pPrChange", "tabs", "Fallback"}
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


class _Reader:
    """The base of an lxml parser target. Of the gaps between two texts, the widest is kept."""

    def __init__(self, section: str = "") -> None:
        self.outline = Outline(section)
        self.prefix = ""
        """Goes before the next text, such as a list's bullet."""
        self._segments: list[Segment] = []
        self._gap = ""
        self._level = 0
        self._title: list[str] = []
        # How many open tags hide their text, and how many are table cells.
        self._unseen = 0
        self._cells = 0

    def read(self, source: IO[Any], parser: Any) -> Iterator[Segment]:
        while piece := source.read(_PIECE):
            parser.feed(piece)
            yield from self._segments
            self._segments.clear()
        parser.close()
        yield from self._segments
        self._segments.clear()

    def gap(self, gap: str) -> None:
        self._gap = max(self._gap, gap, key=_GAPS.index)

    def write(self, text: str) -> None:
        text, self._gap, self.prefix = self._gap + self.prefix + text, "", ""
        if self._level:
            self._title.append(text)
        else:
            self._segments.append(Segment(text, self.outline.section))

    def cell(self) -> None:
        """An empty cell still takes its place, so that columns line up."""
        if self._gap == CELL:
            self.write("")
        self.gap(CELL)
        self._cells += 1

    def start_heading(self, level: int) -> None:
        self.end_heading()
        self._level = level

    def end_heading(self) -> None:
        if title := " ".join("".join(self._title).split()):
            text = f"{PARAGRAPH}{'#' * self._level} {title}"
            self._segments.append(self.outline.heading(self._level, title, text))
            self.gap(PARAGRAPH)
        self._level, self._title = 0, []

    def close(self) -> None:
        self.end_heading()


def read_html(source: Source) -> Iterator[Segment]:
    from w3lib.encoding import html_body_declared_encoding

    with source.open() as file:
        start = file.read(4096)
    # An editor that saves a page as UTF-8 leaves its old declaration in place.
    declared = None if start.startswith(BOM_UTF8) else html_body_declared_encoding(start)
    with as_text(source.open(), ENCODING if declared in (None, "utf-8") else declared) as text:
        yield from read_page(text)


def read_page(text: IO[str], address: str | None = None) -> Iterator[Segment]:
    """Given the page's own address, it keeps those of its links."""
    from lxml.etree import HTMLParser

    page = _LinkedPage(address) if address else _Page()
    parser = HTMLParser(target=page, huge_tree=True)
    # The parser refuses to finish if it was never fed.
    parser.feed(" ")
    yield from page.read(text, parser)


class _Page(_Reader):
    def __init__(self) -> None:
        super().__init__()
        self._depth = 0
        self._verbatim = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._depth += 1
        if self._depth > limits.HTML_DEPTH:
            raise LimitError(
                f"Its tags nest deeper than the limit of {limits.HTML_DEPTH:,}. Save it as text."
            )
        if self._unseen or tag in _UNSEEN_IN_HTML:
            self._unseen += 1
            return
        self._break_at(tag)
        if tag in _HEADINGS:
            self.start_heading(_HEADINGS[tag])
        elif tag in ("td", "th"):
            self.cell()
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


class _LinkedPage(_Page):
    """Writes a link's full address after its text, the first time that the page links there."""

    def __init__(self, address: str) -> None:
        super().__init__()
        self._base, self._link, self._text = address, "", ""
        self._known = {urldefrag(address).url}

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        super().start(tag, attributes)
        if tag in ("a", "base") and "href" in attributes and not (self._unseen or self._verbatim):
            with suppress(ValueError):
                link = quote(urljoin(self._base, attributes["href"].strip()), _IN_AN_ADDRESS)
                is_short = len(link) <= limits.LINK_CHARS
                if tag == "base":
                    self._base = link if is_short else self._base
                elif is_short and link.startswith(("http://", "https://", "mailto:")):
                    self._link, self._text = urldefrag(link).url, ""

    def data(self, text: str) -> None:
        super().data(text)
        if self._link and not self._unseen:
            self._text = (self._text + text.strip())[: limits.LINK_CHARS]

    def end(self, tag: str) -> None:
        if tag == "a" and self._link:
            if self._text not in ("", self._link) and self._link not in self._known:
                self._known.add(self._link)
                gap, self._gap = self._gap, " "
                self.write(f"<{self._link}>")
                self._gap = gap
            self._link = ""
        super().end(tag)


def read_docx(source: Source) -> Iterator[Segment]:
    """With tracked changes accepted."""
    with source.open() as file:
        if file.read(4) == _OLD_CONTAINER:
            raise PagefaultError(
                "It is encrypted, or in Word's older format. Save it as DOCX without a password."
            )
    with source.open() as file, ZipFile(file) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
        unpacked = sum(part.file_size for part in parts)
        limits.check_size("Unpacked, it", unpacked, limits.UNPACKED_DOCUMENT_BYTES, "Split it.")
        names = [part.filename for part in parts]
        if not (main := next(filter(_BODY.fullmatch, names), None)):
            raise PagefaultError("It is not a Word document. Save it as DOCX.")
        styles = _Styles()
        if "word/styles.xml" in names:
            yield from _read_part(archive, "word/styles.xml", styles)
        for name, section in {main: "", **_NOTES}.items():
            if name in names:
                yield from _read_part(archive, name, _Body(styles.levels, section))


def _read_part(archive: ZipFile, name: str, reader: _Reader) -> Iterator[Segment]:
    from lxml.etree import XMLParser, XMLSyntaxError

    try:
        with open_member(archive, archive.getinfo(name)) as part:
            yield from reader.read(part, XMLParser(target=reader, resolve_entities=False))
    except XMLSyntaxError as error:
        raise PagefaultError(f"It is damaged ({error.msg}). Save it again.") from None


def _local(name: str) -> str:
    """Strict and transitional documents differ only in their namespaces."""
    return name.rpartition("}")[2]


def _attribute(attributes: Mapping[str, str], name: str = "val") -> str:
    return next((value for key, value in attributes.items() if _local(key) == name), "")


def _outline_level(attributes: Mapping[str, str]) -> int:
    """Word counts from 0, and 9 is body text."""
    level = _attribute(attributes)
    return int(level) + 1 if re.fullmatch("[0-8]", level) else 0


class _Styles(_Reader):
    """Finds the heading level of each style, whose id depends on Word's language."""

    def __init__(self) -> None:
        super().__init__()
        self.levels: dict[str, int] = {}
        self._style = ""

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        match _local(tag):
            case "style":
                self._style = _attribute(attributes, "styleId")
            case "name" if named := re.fullmatch(r"(?i)heading (\d)", _attribute(attributes)):
                self.levels[self._style] = int(named[1])
            case "basedOn" if level := self.levels.get(_attribute(attributes)):
                self.levels.setdefault(self._style, level)
            case "outlineLvl":
                self.levels[self._style] = _outline_level(attributes)


class _Body(_Reader):
    def __init__(self, levels: Mapping[str, int], section: str) -> None:
        super().__init__(section)
        self._levels = levels
        self._in_text = False

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        name = _local(tag)
        if self._unseen or name in _UNSEEN_IN_DOCX:
            self._unseen += 1
            return
        match name:
            case "t":
                self._in_text = True
            case "pStyle":
                self.start_heading(self._levels.get(_attribute(attributes), 0))
            case "outlineLvl":
                self.start_heading(_outline_level(attributes))
            case "numPr" if not self._level:
                self.prefix = "- "
            case "tr":
                self.gap(LINE)
            case "tc":
                self.cell()
            case _ if name in _CHARACTERS:
                self.write(_CHARACTERS[name])

    def end(self, tag: str) -> None:
        if self._unseen:
            self._unseen -= 1
            return
        match _local(tag):
            case "t":
                self._in_text = False
            case "tc":
                self._cells -= 1
            case "p" | "tbl":
                self.end_heading()
                self.prefix = ""
                self.gap(" " if self._cells else PARAGRAPH)

    def data(self, text: str) -> None:
        if self._in_text:
            self.write(text)

"""The text of a Word document, under its headings, with tracked changes accepted."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from zipfile import ZipFile

from pagefault.foundation import limits
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import open_member
from pagefault.memory_tiers.archival.documents.chunking import Outline, Segment
from pagefault.memory_tiers.archival.documents.readers.markup import LINE, PARAGRAPH, MarkupReader

# Word wraps a document that has a password in its older container format.
_OLD_CONTAINER = b"\xd0\xcf\x11\xe0"
_BODY = re.compile(r"word/document\d*\.xml")
_NOTES = {"word/footnotes.xml": "Footnotes", "word/endnotes.xml": "Endnotes"}
# Earlier revisions, tab stops, and the second copy of each text box.
_UNSEEN = {"del", "moveFrom", "pPrChange", "tabs", "Fallback"}
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


def read_docx(path: Path) -> Iterator[Segment]:
    with path.open("rb") as file:
        if file.read(4) == _OLD_CONTAINER:
            raise PagefaultError(
                "It is encrypted, or in Word's older format. Save it as DOCX without a password."
            )
    with ZipFile(path) as archive:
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


def _read_part(archive: ZipFile, name: str, reader: MarkupReader) -> Iterator[Segment]:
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


class _Styles(MarkupReader):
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


class _Body(MarkupReader):
    def __init__(self, levels: Mapping[str, int], section: str) -> None:
        super().__init__()
        self.outline = Outline(section)
        self._levels = levels
        self._unseen = 0
        self._cells = 0
        self._in_text = False

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        name = _local(tag)
        if self._unseen or name in _UNSEEN:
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
                self._cells += 1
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

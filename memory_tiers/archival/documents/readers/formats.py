"""Which reader takes which kind of file."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec

from pagefault.foundation import limits
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import explained
from pagefault.foundation.text import one_line, storable
from pagefault.memory_tiers.archival.documents.chunking import Segment
from pagefault.memory_tiers.archival.documents.readers.secrets import without_secrets
from pagefault.memory_tiers.archival.documents.readers.source import Source

TOO_DEEP = (
    f"Attachments nest deeper than the limit of {limits.ATTACHMENT_DEPTH}. Save it by itself."
)


@dataclass(frozen=True)
class Format:
    reader: str
    """The module in this package and its function, which are imported at first use."""
    suffixes: str = ""
    isolated: bool = True
    """Whether it runs in the reading process, as native code on untrusted files must."""
    for_people: bool = True
    """Whether it is prose or a table, and no configuration, code or log."""
    version: int = 1
    """Raise it when the reader improves, and the next ingest reads stored files again."""

    def run(self, source: Source) -> Iterator[Segment]:
        module, function = self.reader.split(":")
        yield from getattr(import_module(f"{__package__}.{module}"), function)(source)


_CODE = Format("text:read_text", isolated=False, for_people=False)
RECORDING = Format(
    "recordings:read_recording",
    ".wav .mp3 .m4a .mp4 .aac .ogg .oga .opus .flac .webm .aif .aiff .amr .caf",
)
FORMATS = [
    Format("text:read_text", ".txt .text .rst .org .adoc .tex", isolated=False),
    Format("text:read_markdown", ".md .markdown .mdx", isolated=False),
    Format("text:read_json", ".json .jsonl .ndjson", isolated=False, for_people=False),
    Format("tables:read_csv", ".csv .tsv", isolated=False, version=2),
    Format("web:read_html", ".html .htm .xhtml", version=2),
    Format("web:read_epub", ".epub"),
    Format("office:read_office", ".docx .docm .dotx .dotm .doc .odt .ott .rtf", version=2),
    Format("office:read_office", ".pptx .pptm .ppsx .potx .ppt .pps .odp"),
    Format("sheets:read_workbook", ".xlsx .xlsm .xltx .xlsb .xls .ods"),
    Format("mail:read_eml", ".eml .mht .mhtml", version=2),
    Format("mail:read_mbox", ".mbox .mbx", version=2),
    Format("mail:read_msg", ".msg"),
    Format("pdf:read_pdf", ".pdf", version=2),
    Format("scans:read_picture", ".png .jpg .jpeg .webp .gif .tif .tiff .bmp .avif"),
    RECORDING,
]
_BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes.split()}
_MARKUP = (".html", ".htm", ".xhtml")
_REMEDIES = {
    ".pages": "Save it as DOCX",
    ".numbers": "Save it as XLSX",
    **dict.fromkeys((".pst", ".ost"), "Export its mail as mbox"),
    **dict.fromkeys((".zip", ".gz", ".tgz", ".tar", ".7z", ".rar"), "Unpack it first"),
    **dict.fromkeys((".heic", ".heif"), "Save it as JPEG"),
}


def format_of(source: Source) -> Format:
    """Whatever has no reader of its own is taken for text or code."""
    if remedy := _REMEDIES.get(source.suffix):
        raise PagefaultError(f"There is no reader for {source.suffix} files. {remedy}.")
    return _BY_SUFFIX.get(source.suffix, _CODE)


def is_document(name: str) -> bool:
    """Whether only its reader makes text of it. Any other file is text as it is written."""
    source = Source(name, b"")
    return source.suffix not in _MARKUP and _BY_SUFFIX.get(source.suffix, _CODE).isolated


def read(source: Source) -> Iterator[Segment]:
    """A password in someone's notes is there to be asked for, but none in a program's files."""
    format = format_of(source)
    if format.isolated:
        from pagefault.memory_tiers.archival.documents.readers.isolation import isolated

        return isolated(format.run, source)
    return format.run(source) if format.for_people else without_secrets(format.run(source))


def read_attached(holder: Source, name: str, data: bytes) -> Iterator[Segment]:
    """If it cannot be read, it is named, and the file that holds it goes on."""
    place = one_line(storable(name), 80)
    if holder.depth >= limits.ATTACHMENT_DEPTH:
        yield Segment("", place, unread=TOO_DEEP)
        return
    try:
        with explained():
            yield Segment(f"Attached: {place}\n", place)
            for segment in read(Source(name, data, holder.depth + 1)):
                yield segment.within(place)
    except PagefaultError as error:
        yield Segment("", place, unread=str(error))


def stamp(source: Source, needs: set[str]) -> str:
    """Stored with a document, to tell later whether reading it again would give more."""
    return " ".join([str(format_of(source).version), *sorted(needs)])


def is_outdated(source: Source, stamp: str | None) -> bool:
    version, *needs = (stamp or "1").split()
    is_older = version.isdecimal() and int(version) < format_of(source).version
    return is_older or any(module.isidentifier() and find_spec(module) for module in needs)

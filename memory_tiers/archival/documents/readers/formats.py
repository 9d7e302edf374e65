"""Which reader takes which kind of file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module

from pagefault.foundation.errors import PagefaultError
from pagefault.memory_tiers.archival.documents.chunking import Segment
from pagefault.memory_tiers.archival.documents.readers.source import Source

Reader = Callable[[Source], Iterator[Segment]]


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

    def load(self) -> Reader:
        module, function = self.reader.split(":")
        reader: Reader = getattr(import_module(f"{__package__}.{module}"), function)
        return reader


_CODE = Format("text:read_text", isolated=False, for_people=False)
RECORDING = Format(
    "recordings:read_recording",
    ".wav .mp3 .m4a .mp4 .aac .ogg .oga .opus .flac .webm .aif .aiff .amr .caf",
)
FORMATS = [
    Format("text:read_text", ".txt .text .rst .org .adoc .tex .eml", isolated=False),
    Format("text:read_markdown", ".md .markdown .mdx", isolated=False),
    Format("text:read_json", ".json .jsonl .ndjson", isolated=False, for_people=False),
    Format("tables:read_csv", ".csv .tsv", isolated=False),
    Format("markup:read_html", ".html .htm .xhtml"),
    Format("markup:read_docx", ".docx .docm .dotx"),
    Format("pdf:read_pdf", ".pdf"),
    Format("scans:read_picture", ".png .jpg .jpeg .webp .gif .tif .tiff .bmp .avif"),
    RECORDING,
]
_BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes.split()}
_REMEDIES = {
    **dict.fromkeys((".doc", ".odt", ".rtf", ".pages"), "Save it as DOCX"),
    **dict.fromkeys((".xls", ".xlsx", ".ods", ".numbers"), "Save it as CSV"),
    **dict.fromkeys((".ppt", ".pptx", ".odp", ".epub"), "Save it as PDF"),
    **dict.fromkeys((".zip", ".gz", ".tgz", ".tar", ".7z", ".rar"), "Unpack it first"),
    **dict.fromkeys((".heic", ".heif"), "Save it as JPEG"),
}


def format_of(source: Source) -> Format:
    """Whatever has no reader of its own is taken for text or code."""
    if remedy := _REMEDIES.get(source.suffix):
        raise PagefaultError(f"There is no reader for {source.suffix} files. {remedy}.")
    return _BY_SUFFIX.get(source.suffix, _CODE)


def read(source: Source) -> Iterator[Segment]:
    return format_of(source).load()(source)

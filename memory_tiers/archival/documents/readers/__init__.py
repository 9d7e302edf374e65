"""One reader for each kind of file. Each yields segments as it goes, so no file is held whole."""

from collections.abc import Callable, Iterator
from pathlib import Path

from pagefault.foundation.errors import PagefaultError
from pagefault.memory_tiers.archival.documents.chunking import Segment
from pagefault.memory_tiers.archival.documents.readers.docx import read_docx
from pagefault.memory_tiers.archival.documents.readers.html import read_html
from pagefault.memory_tiers.archival.documents.readers.json import read_json
from pagefault.memory_tiers.archival.documents.readers.pdf import read_pdf
from pagefault.memory_tiers.archival.documents.readers.table import read_table
from pagefault.memory_tiers.archival.documents.readers.text import read_markdown, read_text

Reader = Callable[[Path], Iterator[Segment]]

_READERS: dict[str, Reader] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), read_markdown),
    **dict.fromkeys((".html", ".htm", ".xhtml"), read_html),
    **dict.fromkeys((".docx", ".docm", ".dotx"), read_docx),
    **dict.fromkeys((".csv", ".tsv"), read_table),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), read_json),
    ".pdf": read_pdf,
}
_PROSE = (".txt", ".text", ".rst", ".org", ".adoc", ".tex", ".eml")
_REMEDIES = {
    **dict.fromkeys((".doc", ".odt", ".rtf", ".pages"), "Save it as DOCX"),
    **dict.fromkeys((".xls", ".xlsx", ".ods", ".numbers"), "Save it as CSV"),
    **dict.fromkeys((".ppt", ".pptx", ".odp", ".epub"), "Save it as PDF"),
    **dict.fromkeys((".zip", ".gz", ".tgz", ".tar", ".7z", ".rar"), "Unpack it first"),
    **dict.fromkeys(
        (".png", ".jpg", ".jpeg", ".gif", ".webp", ".heic", ".tif", ".tiff"),
        "Run OCR on it if it shows text",
    ),
}


def reader_for(path: Path) -> Reader:
    """Whatever has no reader of its own is taken for text or code."""
    suffix = path.suffix.lower()
    if suffix in _REMEDIES:
        raise PagefaultError(f"There is no reader for {suffix} files. {_REMEDIES[suffix]}.")
    return _READERS.get(suffix, read_text)


def is_for_people(path: Path) -> bool:
    """Whether it is prose or a table, and no configuration, code or log."""
    suffix = path.suffix.lower()
    return suffix in _PROSE or _READERS.get(suffix, read_json) is not read_json

"""Reads PDF."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from pagefault.foundation import forks
from pagefault.foundation.errors import PagefaultError
from pagefault.memory_tiers.archival.documents.chunking import Segment
from pagefault.memory_tiers.archival.documents.readers.scans import read_scan
from pagefault.memory_tiers.archival.documents.readers.source import Source

# PDFium allows one thread at a time, even for different documents.
_PDFIUM = forks.lock()
# It marks with these the hyphen of a word that runs over the end of a line.
_CLEANUP = str.maketrans("", "", "\r\x02\ufffe")


def read_pdf(source: Source) -> Iterator[Segment]:
    from pypdfium2 import PdfDocument, PdfiumError, raw

    try:
        with forks.held_off(), _PDFIUM:
            document = PdfDocument(source.content)
            pages = len(document)
        try:
            for index in range(pages):
                with forks.held_off(), _PDFIUM, closing(document[index]) as page:
                    segments = list(_read_page(page, f"page {index + 1}"))
                yield from segments
        finally:
            with forks.held_off(), _PDFIUM:
                document.close()
    except PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise PagefaultError("It is encrypted. Save a copy without a password.") from None
        raise PagefaultError("It is damaged or is not a PDF. Save or download it again.") from None


def _read_page(page: Any, section: str) -> Iterator[Segment]:
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

    with closing(page.get_textpage()) as layer:
        text = layer.get_text_range().translate(_CLEANUP)
    if not text.strip() and any(page.get_objects(filter=[FPDF_PAGEOBJ_IMAGE])):
        yield from read_scan(lambda: page.render(scale=200 / 72).to_pil(), section)
    yield Segment(text + "\n\n", section)

"""The text of a PDF, page by page."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from pagefault.foundation import forks
from pagefault.foundation.errors import PagefaultError
from pagefault.memory_tiers.archival.documents.chunking import Segment

# PDFium allows one thread at a time, even for different documents.
_PDFIUM = forks.lock()
# It marks with these the hyphen of a word that runs over the end of a line.
_CLEANUP = str.maketrans("", "", "\r\x02\ufffe")


def read_pdf(path: Path) -> Iterator[Segment]:
    from pypdfium2 import PdfDocument, PdfiumError, raw

    try:
        with forks.held_off(), _PDFIUM:
            document = PdfDocument(path)
            pages = len(document)
        try:
            for index in range(pages):
                with forks.held_off(), _PDFIUM, closing(document[index]) as page:
                    segment = _page_segment(page, index + 1)
                yield segment
        finally:
            with forks.held_off(), _PDFIUM:
                document.close()
    except PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise PagefaultError("It is encrypted. Save a copy without a password.") from None
        raise PagefaultError("It is damaged or is not a PDF. Save or download it again.") from None


def _page_segment(page: Any, number: int) -> Segment:
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

    with closing(page.get_textpage()) as layer:
        text = layer.get_text_range().translate(_CLEANUP)
    scanned = not text.strip() and any(page.get_objects(filter=[FPDF_PAGEOBJ_IMAGE]))
    return Segment(text + "\n\n", f"page {number}", scanned=scanned)

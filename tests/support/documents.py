"""Writes sample documents with the libraries that make real ones."""

import docx
from fpdf import FPDF
from PIL import Image

from pagefault.memory_tiers.archival.documents.chunking import chunks
from pagefault.memory_tiers.archival.documents.readers import formats
from pagefault.memory_tiers.archival.documents.readers.source import Source

PICTURE = object()


def chunks_of(path):
    return list(chunks(formats.read(Source.at(path))))


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def write_pdf(path, pages, password=None):
    pdf = FPDF()
    pdf.set_font("helvetica", size=11)
    for page in pages:
        pdf.add_page()
        if page is PICTURE:
            pdf.image(Image.new("RGB", (40, 40), "grey"))
        else:
            pdf.multi_cell(0, 6, page)
    if password:
        pdf.set_encryption(owner_password=password, user_password=password)
    pdf.output(path)
    return path


def write_docx(path):
    document = docx.Document()
    document.add_heading("Lease", 1)
    document.add_paragraph("The flat is on Elm Street.")
    document.add_heading("Rent", 2)
    paragraph = document.add_paragraph("It is due ")
    paragraph.add_run("month").bold = True
    paragraph.add_run("ly.")
    rows = [("Year", "Note", "Rent"), ("2025", "", "900")]
    for row, texts in zip(document.add_table(2, 3).rows, rows, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    document.save(path)
    return path


def paragraphs(count, word="entry"):
    """Each is long enough to be a chunk of its own."""
    return "\n\n".join(f"{word}{number} " + "filler " * 90 for number in range(count))

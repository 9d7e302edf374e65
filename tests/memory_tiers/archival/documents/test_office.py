"""Word, OpenDocument, RTF, slides, workbooks, web pages and books."""

import gzip
from datetime import date, timedelta
from pathlib import Path

import docx
import openpyxl
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.comments import Comment

from tests.support.containers import write_zip
from tests.support.documents import chunks_of, write

W = nsdecls("w", "m")
LEDGER = "|  | Debit | Credit |\n| --- | --- | --- |\n| Jan | 5 |  |\n| Jan |  | 7 |"
ODF = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "style", "text")
)


def cited(path):
    return {chunk.place: chunk.text for chunk in chunks_of(path)}


def saved(document, path):
    document.save(path)
    return path


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            '<w:r><w:t>10</w:t></w:r><w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr>'
            "<w:t>6</w:t></w:r>",
            "10⁶",
        ),
        (
            '<w:r><w:t>v</w:t></w:r><w:r><w:rPr><w:vertAlign w:val="subscript"/></w:rPr>'
            "<w:t>max</w:t></w:r>",
            "v_(max)",
        ),
        (
            "<w:r><w:t>Add</w:t></w:r><m:oMath><m:f><m:num><m:r><m:t>1</m:t></m:r></m:num>"
            "<m:den><m:r><m:t>2</m:t></m:r></m:den></m:f></m:oMath><w:r><w:t>cup</w:t></w:r>",
            r"Add$\frac{1}{2}$cup",
        ),
        ('<w:r><w:t>5</w:t><w:sym w:font="Symbol" w:char="F06D"/><w:t>g</w:t></w:r>', "5μg"),
        (
            '<w:r><w:t>5</w:t></w:r><w:r><w:rPr><w:rFonts w:ascii="Symbol"/></w:rPr><w:t>m</w:t>'
            "</w:r><w:r><w:t>g</w:t></w:r>",
            "5μg",
        ),
        (
            '<w:r><w:t>10</w:t></w:r><w:r><w:rPr><w:position w:val="8"/></w:rPr><w:t>6</w:t></w:r>',
            "10⁶",
        ),
        (
            "<w:r><w:ruby><w:rt><w:r><w:t>とう</w:t></w:r></w:rt><w:rubyBase><w:r><w:t>東</w:t></w:r>"
            "</w:rubyBase></w:ruby><w:t>京</w:t></w:r>",
            "東京",
        ),
        (
            '<w:r><w:fldChar w:fldCharType="begin"><w:ffData><w:checkBox><w:checked/></w:checkBox>'
            '</w:ffData></w:fldChar></w:r><w:r><w:fldChar w:fldCharType="end"/>'
            "<w:t>Pets</w:t></w:r>",
            "☒Pets",
        ),
        (
            "<w:del><w:r><w:delText>900</w:delText></w:r></w:del>"
            "<w:ins><w:r><w:t>950</w:t></w:r></w:ins>",
            "950",
        ),
        (
            '<w:r><w:pict><shape xmlns="urn:schemas-microsoft-com:vml"><textbox><w:txbxContent>'
            "<w:p><w:r><w:t>Boxed</w:t></w:r></w:p></w:txbxContent></textbox></shape></w:pict></w:r>",
            "Boxed",
        ),
    ],
)
def test_word_text_keeps_its_meaning(text_of, tmp_path, content, expected):
    document = docx.Document()
    document.element.body.insert(0, parse_xml(f"<w:p {W}>{content}</w:p>"))
    assert text_of(saved(document, tmp_path / "a.DOCX")) == expected


def test_merged_word_cells_move_no_value(text_of, tmp_path):
    document = docx.Document()
    table = document.add_table(4, 3)
    table.cell(1, 0).merge(table.cell(2, 0)).text = "Jan"
    table.cell(3, 0).merge(table.cell(3, 1)).text = "Sum"
    for *place, text in [(0, 1, "Debit"), (0, 2, "Credit"), (1, 1, "5"), (2, 2, "7"), (3, 2, "2")]:
        table.cell(*place).text = text
    assert text_of(saved(document, tmp_path / "a.docx")) == f"{LEDGER}\n| Sum |  | 2 |"


def test_word_clauses_and_headings_keep_their_numbers_and_headers_are_read(tmp_path):
    document = docx.Document()
    levels = "".join(
        f'<w:lvl w:ilvl="{level}"><w:start w:val="1"/><w:numFmt w:val="decimal"/>'
        f'<w:lvlText w:val="{text}"/></w:lvl>'
        for level, text in enumerate(["%1.", "%1.%2"])
    )
    numbering = document.part.numbering_part.element
    numbering.insert(
        0, parse_xml(f'<w:abstractNum {W} w:abstractNumId="77">{levels}</w:abstractNum>')
    )
    numbering.append(parse_xml(f'<w:num {W} w:numId="77"><w:abstractNumId w:val="77"/></w:num>'))
    for text, level in [("Rent", 0), ("Monthly.", 1), ("Pets", 0), ("None.", 1)]:
        paragraph = document.add_paragraph(text, None if level else "Heading 1")
        number = f'<w:numPr {W}><w:ilvl w:val="{level}"/><w:numId w:val="77"/></w:numPr>'
        paragraph._p.get_or_add_pPr().append(parse_xml(number))
    document.sections[0].header.paragraphs[0].text = "Draft"
    assert cited(saved(document, tmp_path / "a.docx")) == {
        "1. Rent": "# 1. Rent\n\n1.1 Monthly.",
        "2. Pets": "# 2. Pets\n\n2.1 None.",
        "Page header": "Draft",
    }


def test_an_old_word_document_is_read(tmp_path):
    """LibreOffice saved it, from a page with a heading, an exponent and the ledger."""
    packed = Path(__file__).with_name("ledger.doc.gz").read_bytes()
    (tmp_path / "a.doc").write_bytes(gzip.decompress(packed))
    assert cited(tmp_path / "a.doc") == {"Ledger": f"# Ledger\n\nAbout 10⁶ in all.\n\n{LEDGER}"}


@pytest.mark.parametrize(
    ("name", "expected"), [("ledger.ppt", LEDGER), ("ledger.xls", "| 25% | 02134 | $4.50 |")]
)
def test_old_slides_keep_their_tables_and_old_workbooks_their_formats(
    text_of, tmp_path, name, expected
):
    """LibreOffice saved them."""
    packed = Path(__file__).with_name(f"{name}.gz").read_bytes()
    (tmp_path / name).write_bytes(gzip.decompress(packed))
    assert text_of(tmp_path / name).endswith(expected)


@pytest.mark.parametrize("name", ["a.rtf", "a.doc"])
def test_rtf_is_read_under_either_name(text_of, tmp_path, name):
    rtf = r"{\rtf1\ansi{\header Draft\par}Caf\'e9 10{\super\f0 6} in all\par}"
    assert text_of(write(tmp_path / name, rtf)) == "Café 10⁶ in all\n\nDraft"


def test_rtf_in_the_symbol_font_is_read_as_it_looks(text_of, tmp_path):
    fonts = r"{\fonttbl{\f0 Arial;}{\f1\froman\fcharset2 Symbol;}}"
    rtf = rf"{{\rtf1\ansi{fonts}\f0 5 {{\f1 m}}g {{\f1 \'b3}} 10{{\up6 2}}\par}}"
    assert text_of(write(tmp_path / "a.rtf", rtf)) == "5 μg ≥ 10²"


def test_an_open_document_keeps_exponents_footnotes_and_numbers_that_go_on(tmp_path):
    item = "<text:list-item><text:p>{}</text:p></text:list-item>"
    content = f"""<office:document-content {ODF}><office:automatic-styles>
    <style:style style:name="Up" style:family="text">
    <style:text-properties style:text-position="super 58%"/></style:style>
    <text:list-style style:name="L">
    <text:list-level-style-number text:level="1" style:num-format="1" style:num-suffix="."/>
    <text:list-level-style-number text:level="2" style:num-format="1" text:display-levels="2"/>
    </text:list-style></office:automatic-styles><office:body><office:text>
    <text:h text:outline-level="1">Terms</text:h>
    <text:list text:style-name="L">{item.format("Rent")}</text:list>
    <text:p>10<text:span text:style-name="Up">6</text:span><text:note text:id="n"
    text:note-class="footnote"><text:note-body><text:p>Lire.</text:p></text:note-body></text:note
    ></text:p><text:list text:style-name="L" text:continue-numbering="true">
    <text:list-item><text:list>{item.format("Due")}</text:list></text:list-item>{item.format("Pets")}
    </text:list></office:text></office:body></office:document-content>"""
    members = {"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": content}
    members["styles.xml"] = f"""<office:document-styles {ODF}><style:master-page><style:footer>
    <text:p>Draft<text:tab/><text:page-number>1</text:page-number></text:p></style:footer>
    </style:master-page></office:document-styles>"""
    assert cited(write_zip(tmp_path / "a.odt", members)) == {
        "Page footer": "Draft",
        "Terms": "# Terms\n\n1. Rent\n\n10⁶[^1]\n\n1.1 Due\n\n2. Pets",
        "Footnotes": "[^1]: Lire.",
    }


def test_slides_are_cited_by_number_with_their_notes(tmp_path):
    deck = pptx.Presentation()
    first, _, third = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(3))
    first.shapes.title.text = "Plan"
    first.notes_slide.notes_text_frame.text = "Speak slowly."
    third.shapes.title.text = "10"
    exponent = third.shapes.title.text_frame.paragraphs[0].add_run()
    exponent.text = "6"
    exponent.font._element.set("baseline", "30000")
    assert cited(saved(deck, tmp_path / "a.pptx")) == {
        "slide 1": "## Plan\n\n> Speak slowly.",
        "slide 3": "## 10⁶",
    }


def test_a_workbook_cites_sheets_and_rows_and_keeps_dates_formulas_and_hidden_rows(tmp_path):
    book = openpyxl.Workbook()
    rent, cars = book.active, book.create_sheet("Cars")
    rent.title = "Rent"
    rent.append([])
    rent.append([None, "name", "since", "rent"])
    rent.append([None, "Ada", date(2024, 3, 1), 900])
    rent.append([None, None, None, 0.1 + 0.2])
    rent.append([None, "Sum", None, "=D3+D4"])
    rent.merge_cells("B3:B4")
    rent.row_dimensions[4].hidden = True
    rent["D3"].comment = Comment("Late.", "Ben")
    cars.append(["Fiat", None, 4])
    book.create_sheet("Empty")
    assert cited(saved(book, tmp_path / "a.XLSX")) == {
        "sheet Rent, rows 2-5": "# Rent\nColumns: name; since; rent\n"
        "name: Ada; since: 2024-03-01; rent: 900\nname: Ada; rent: 0.3\n"
        "name: Sum; rent: =D3+D4\nComment on D3: Late.",
        "sheet Cars, row 1": "# Cars\n| Fiat |  | 4 |",
    }


def test_a_number_keeps_what_its_format_shows_and_every_digit(text_of, tmp_path):
    cases = [
        (0.25, "0%", "25%"),
        (0.256, "0%", "25.6%"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (-5, r"#,##0.00\ [$€-407];[Red]#,##0.00", "-5.00 €"),
        (2134, "00000", "02134"),
        (5551234567, "(###) ###-####", "(555) 123-4567"),
        (1234567, '0.0,,"M"', "1.234567M"),
        (12, '0 "R&D days"', "12 R&D days"),
        (1e-9, "0.00E+00", "1e-09"),
        (timedelta(hours=36), "[h]:mm", "36:00:00"),
    ]
    book = openpyxl.Workbook()
    for row, (value, code, _) in enumerate(cases, 1):
        book.active.cell(row, 1, value).number_format = code
    lines = text_of(saved(book, tmp_path / "a.xlsx")).split("\n")[1:]
    assert lines == [f"| {shown} |" for *_, shown in cases]


def test_an_open_spreadsheet_keeps_percentages_currencies_and_leading_zeros(text_of, tmp_path):
    cells = "".join(
        f'<table:table-cell office:value-type="{kind}" office:value="{value}"{more}>'
        f"<text:p>{shown}</text:p></table:table-cell>"
        for kind, value, more, shown in [
            ("percentage", 0.256, "", "26%"),
            ("currency", 4.5, ' office:currency="EUR"', "4,50 €"),
            ("float", 2134, "", "02134"),
            ("float", 3.14, "", "3"),
        ]
    )
    content = f"""<office:document-content {ODF}><table:table table:name="S"><table:table-row
    >{cells}</table:table-row></table:table></office:document-content>"""
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    members = {"mimetype": kind, "content.xml": content, "META-INF/manifest.xml": "<manifest/>"}
    text = text_of(write_zip(tmp_path / "a.ods", members))
    assert text == "# S\n| 25.6% | 4.5 EUR | 02134 | 3.14 |"


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("10<sup>6</sup> H<sub>2</sub>O e<sup>kt</sup> 1<sup>st</sup>", "10⁶ H₂O e^(kt) 1st"),
        ("<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math> cup", r"$\frac{1}{2}$ cup"),
        ("<ol start=2><li>Rent<li>Pets</ol><p>4. Keys", "2. Rent\n3. Pets\n\n4. Keys"),
        ("<ol type=a><li>Rent<li value=4>Pets</ol>", "- a. Rent\n- d. Pets"),
        ("<ol type=i><li><p>Rent</ol>", "- i. Rent"),
        ("<title>Lease</title><p>See <a href='b.html'>it</a>", "# Lease\n\nSee [it](b.html)"),
        (
            "<table><tr><td>Menu<td><h2>Fees</h2><table><tr><td><td>a<tr><td>b<td>1</table></table>",
            "Menu\n## Fees\n\n|  | a |\n| --- | --- |\n| b | 1 |",
        ),
        (
            "<table><tr><th>k<th>v<tr><td>x<td><table><tr><td>1<td>2<tr><td>3<td>4</table></table>",
            "| k | v |\n| --- | --- |\n| x | 1 / 2; 3 / 4; |",
        ),
        ("5 <font face=Symbol>m</font>g <select><option>a<option selected>b</select>", "5 μg b"),
        ("<body>One.</body></html><p>Two.", "One.\n\nTwo."),
        (
            "<table><tr><th><th>Debit<th>Credit<tr><td rowspan=2>Jan<td>5<td><tr><td><td>7</table>",
            LEDGER,
        ),
    ],
)
def test_a_web_page_keeps_its_meaning(text_of, tmp_path, page, expected):
    assert text_of(write(tmp_path / "a.html", page)) == expected


def test_a_book_is_read_in_the_order_of_its_spine(tmp_path):
    page = (
        '<?xml version="1.0"?><html><head><title/></head><body><h1>{}</h1><p>{}</p></body></html>'
    )
    members = {
        "META-INF/container.xml": '<container><rootfile full-path="b/b.opf"/></container>',
        "b/b.opf": '<package><item id="a" href="a%20a.xhtml"/><item id="z" href="z.xhtml"/>'
        '<itemref idref="z"/><itemref idref="a"/></package>',
        "b/a a.xhtml": page.format("End", "Fin."),
        "b/z.xhtml": page.format("Start", "Café."),
    }
    assert list(cited(write_zip(tmp_path / "a.epub", members)).items()) == [
        ("Start", "# Start\n\nCafé."),
        ("End", "# End\n\nFin."),
    ]

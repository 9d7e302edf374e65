import pytest
from fpdf import FPDF

from tests.support.containers import stream, write_pdf_objects

ROWS = [("Item", "Debit", "Credit"), ("Rent", "900", ""), ("Pay", "", "900")]
TABLE = "| Item | Debit | Credit |\n| --- | --- | --- |\n| Rent | 900 |  |\n| Pay |  | 900 |"


@pytest.fixture
def pdf():
    made = FPDF()
    made.set_font("helvetica", size=11)
    made.add_page()
    return made


@pytest.fixture
def shown(pdf, text_of, tmp_path):
    def save_and_read():
        pdf.output(tmp_path / "a.PDF")
        return text_of(tmp_path / "a.PDF")

    return save_and_read


@pytest.mark.parametrize("border", [0, 1])
@pytest.mark.parametrize(("names", "values"), ["LL", "RR", "LR", "CR"])
def test_a_debit_and_a_credit_stay_in_their_columns(pdf, shown, border, names, values):
    for number, row in enumerate(ROWS):
        for column, text in enumerate(row):
            align = (values if number else names) if column else "L"
            pdf.cell(40, 8, text, border=border, align=align)
        pdf.ln()
    assert shown() == TABLE


@pytest.mark.parametrize("angle", [90, 270])
def test_a_table_on_its_side_is_read(pdf, shown, angle):
    with pdf.rotation(angle, 100, 100):
        for down, row in enumerate(ROWS):
            for across, text in enumerate(row):
                pdf.text(50 + 30 * across, 100 + 7 * down, text)
    assert shown() == TABLE


def test_cells_that_wrap_or_span_stay_in_their_row_and_columns(pdf, shown):
    long = "Rent for the flat on Elm Street and for its garage, paid late as in the month before"
    with pdf.table(width=120, text_align="CENTER") as table:
        for row in [ROWS[0], (long, "900", ""), ROWS[2]]:
            table.row(row)
        (last := table.row()).cell("Fee")
        last.cell("waived", colspan=2)
    assert shown() == TABLE.replace("Rent", long) + "\n| Fee | waived | waived |"


def test_figures_between_the_same_rules_keep_their_own_columns(pdf, shown):
    for x in (10, 40, 100):
        pdf.line(x, 10, x, 50)
    for down, row in enumerate([("Item", "2025", "2026"), ("Rent", "900", "950")]):
        for across, text in enumerate(row):
            pdf.text(15 + 30 * across, 20 + 7 * down, text)
    assert shown().endswith("| Rent | 900 | 950 |")


def test_wide_spaces_after_sentences_make_no_table(pdf, shown):
    lines = [
        "the ground.     The harm that was done in the city",
        "is very great.     So we are told by them.",
    ]
    for down, line in enumerate(lines):
        pdf.text(20, 20 + 5 * down, line)
    assert shown().split() == " ".join(lines).split()


def test_columns_of_text_are_read_one_after_the_other(pdf, shown):
    words = [f"word{number}" for number in range(90)]
    with pdf.text_columns(ncols=2, balance=True) as columns:
        columns.write(" ".join(words))
    assert shown().split() == words


def test_exponents_and_list_numbers_are_kept(pdf, shown):
    pdf.write_html("<ol><li>10<sup>6</sup> of H<sub>2</sub>O</li><li>Salt</li></ol>")
    assert shown() == "1. 10⁶ of H₂O\n2. Salt"


def write_page(path, content, font="", catalogue="", page="", more=()):
    return write_pdf_objects(
        path,
        f"<</Type/Catalog/Pages 2 0 R{catalogue}>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 300]/Contents 4 0 R{page}"
        f"/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica{font}>>>>>>>>",
        stream(f"BT /F 12 Tf 50 200 Td ({content}) Tj ET"),
        *more,
    )


def test_the_values_of_a_filled_form_are_read(text_of, tmp_path):
    widget = "<</Type/Annot/Subtype/Widget/Rect[0 0 90 20]/P 3 0 R{}>>"
    fields = [widget.format("/FT/Tx/T(Name)/V(Ada)"), widget.format("/FT/Btn/T(Pets)/AS/Off")]
    form, listed = "/AcroForm<</Fields[5 0 R 6 0 R]>>", "/Annots[5 0 R 6 0 R]"
    path = write_page(tmp_path / "a.pdf", "Lease", catalogue=form, page=listed, more=fields)
    assert text_of(path) == "Lease\n\nName: Ada\nPets: not ticked"


def test_an_arabic_ligature_keeps_the_order_of_its_letters(text_of, tmp_path):
    """The glyphs are drawn from the left, and the middle one stands for two letters."""
    letters = "3 beginbfchar <61> <0645> <62> <06440627> <63> <0633> endbfchar"
    meanings = stream(
        f"begincmap 1 begincodespacerange <00> <ff> endcodespacerange {letters} endcmap"
    )
    path = write_page(tmp_path / "a.pdf", "abc", font="/ToUnicode 5 0 R", more=[meanings])
    assert text_of(path) == "سلام"

import json
import zipfile

import pytest

from pagefault.foundation import limits
from pagefault.foundation.errors import LimitError, PagefaultError
from tests.support.documents import PICTURE, write, write_docx, write_pdf

SAMPLES = {
    "notes.txt": "Café at nine.\nBring the keys.\n",
    "guide.md": "# Café\n\nOpen at nine.\n\nKeys\n----\n\nUnder the mat.\n",
    "page.html": "<h1>Café</h1>\n<p>Open\nat nine.</p>\n<pre>a\nb</pre>\n",
    "staff.csv": 'name,note\nZoë,"two\nlines"\n',
    "shop.json": '{\n"name": "Café",\n"open": true\n}\n',
}
STAFF = "Columns: name; city; rent\nname: Ada; city: Köln; rent: 900\nname: Ben; rent: 950"


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-8", "\r")]
)
def test_a_byte_order_mark_or_other_line_ends_change_nothing(
    read, tmp_path, name, encoding, line_end
):
    saved = write(tmp_path / "saved" / name, SAMPLES[name].replace("\n", line_end), encoding)
    assert read(saved) == read(write(tmp_path / name, SAMPLES[name]))


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_never_misread(archival, tmp_path, name, encoding):
    with pytest.raises(PagefaultError, match=f"{name}: .*not UTF-8"):
        archival.ingest(write(tmp_path / name, SAMPLES[name], encoding))


def test_code_is_cut_between_definitions_and_cites_its_lines(read, tmp_path):
    body = "    total = total + 1\n\n" * 25
    text = read(write(tmp_path / "sums.py", f"def one():\n{body}def two():\n{body}"))
    assert "[sums.py, lines 1-50]\ndef one():" in text
    assert "[sums.py, lines 52-101]\ndef two():" in text


def test_markdown_cites_its_headings_but_not_what_only_looks_like_one(read, tmp_path):
    guide = "---\ntitle: Guide\n---\n# Setup\n## Linux\n```\n# comment\n```\n\nMac\n---\nBrew it.\n"
    cited = [line for line in read(write(tmp_path / "a.md", guide)).split("\n") if "[" in line]
    assert cited == ["[a.md]", "[a.md, Setup > Linux]", "[a.md, Setup > Mac]"]


def test_long_markdown_keeps_every_heading_and_fence(read, tmp_path):
    sections = "".join(f"# Part {n}\n```\n# one\n# two\n# three\n```\n\n" for n in range(900))
    cited = [line for line in read(write(tmp_path / "a.md", sections)).split("\n") if "[" in line]
    assert cited == [f"[a.md, Part {n}]" for n in range(900)]


def test_html_gives_what_a_reader_sees(read, tmp_path):
    page = (
        "<style>p {}</style><h1>Tea &amp; <i>cake</i></h1><script>let a = '<p>'</script>"
        "<p>Sc<b>one</b>s<!-- no --> <img alt='on a plate'><ul><li>jam<li>cream</ul>"
        "<table><tr><th>Day<th>Note<th>Price<tr><td><p>Mon<td><td>3</table>"
    )
    assert read(write(tmp_path / "menu.HTML", page)) == (
        "[menu.HTML, Tea & cake]\n# Tea & cake\n\nScones on a plate\n\n- jam\n- cream\n\n"
        "Day | Note | Price\nMon |  | 3"
    )


def test_html_is_read_in_the_encoding_that_it_declares(read, tmp_path):
    page = '<meta charset="windows-1252"><p>Café “Zoë”</p>'
    assert read(write(tmp_path / "word.htm", page, "cp1252")).endswith("\nCafé “Zoë”")


def test_a_byte_order_mark_outweighs_the_encoding_that_html_declares(read, tmp_path):
    page = '<meta charset="windows-1252"><p>Café</p>'
    assert read(write(tmp_path / "a.htm", page, "utf-8-sig")) == "[a.htm]\nCafé"


def test_deeply_nested_html_loses_nothing(read, tmp_path):
    assert read(write(tmp_path / "deep.html", "<div>" * 1500 + "bottom")).endswith("\nbottom")


def test_a_word_document_keeps_its_headings_and_tables(read, tmp_path):
    assert read(write_docx(tmp_path / "lease.docx")) == (
        "[lease.docx, Lease]\n# Lease\n\nThe flat is on Elm Street.\n\n"
        "[lease.docx, Lease > Rent]\n## Rent\n\nIt is due monthly.\n\n"
        "Year | Note | Rent\n2025 |  | 900"
    )


def test_tracked_changes_are_accepted_and_footnotes_kept(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "draft.docx", "w") as draft:
        changes = "<t>Pay </t><del><t>900</t></del><ins><t>950</t></ins>"
        draft.writestr("word/document.xml", f"<document xmlns='w'><p>{changes}</p></document>")
        draft.writestr("word/footnotes.xml", "<footnotes><p><t>In euros.</t></p></footnotes>")
    expected = "[draft.docx]\nPay 950\n\n[draft.docx, Footnotes]\nIn euros."
    assert read(tmp_path / "draft.docx") == expected


def test_a_pdf_cites_its_pages(read, tmp_path):
    manual = write_pdf(tmp_path / "manual.pdf", ["Descale it.", "", "Rinse it."])
    assert read(manual) == "[manual.pdf, page 1]\nDescale it.\n\n[manual.pdf, page 3]\nRinse it."


def test_the_scanned_pages_of_a_pdf_are_named_and_the_others_kept(archival, tmp_path):
    report = archival.ingest(write_pdf(tmp_path / "mixed.pdf", ["Typed.", PICTURE]))
    assert [document.chunks for document in report.added] == [1]
    assert str(report.skipped[0]).startswith("mixed.pdf, page 2: It is scanned")


@pytest.mark.parametrize(
    "table",
    [
        "name,city,rent\nAda,Köln,900\nBen,,950\n",
        "name;city;rent\nAda;Köln;900\nBen;;950",
        "name\tcity\trent\nAda\tKöln\t900\nBen\t\t950\n",
        "sep=;\nname;city;rent\nAda;Köln;900\nBen;;950\n",
        '"name", "city", "rent"\n"Ada", "Köln", "900"\n"Ben", "", "950"\n',
        "\nname,city,rent,,\n,,,,\nAda,Köln,900,,\n\nBen,,950,,\n,,,,\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, tmp_path, table):
    assert read(write(tmp_path / "staff.csv", table)).partition("\n")[2] == STAFF


@pytest.mark.parametrize(
    "title", ["Staff", "Staff;;\n;;", "Staff, March, 2026", "Staff;March;", "Staff;;Costs"]
)
def test_a_title_above_the_header_is_kept_and_not_taken_for_it(read, tmp_path, title):
    table = f"{title}\nname;city;rent\nAda;Köln;900\nBen;;950\n"
    _, first, rest = read(write(tmp_path / "staff.csv", table)).split("\n", 2)
    assert first.startswith("Staff")
    assert rest == STAFF


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("title", ["Staff,,", ",Staff,", "Staff,,\n,,", "Staff,,\nMarch,,"])
def test_a_title_padded_to_the_full_width_changes_no_row(read, tmp_path, title, separator):
    table = f"{title}\nname,city,rent\nAda,Köln,900\nBen,,950\n".replace(",", separator)
    text = read(write(tmp_path / "staff.csv", table)).partition("\n")[2]
    assert text == "\n".join([*title.replace(",", "").split(), STAFF])


@pytest.mark.parametrize(
    "top",
    [
        "Exported:,2026-01-01\nname,rent",
        "Staff, March\n\nname,rent",
        "Staff,March,,\nname,rent,city,note",
        "Account:,17\nFrom:,May\nTo:,June\nOwner:,Sam\nname,rent,note",
    ],
)
def test_a_title_as_wide_as_the_rows_is_not_taken_for_the_header(read, tmp_path, top):
    text = read(write(tmp_path / "staff.csv", f"{top}\nAda,900\nBen,950\n"))
    assert text.endswith("\nname: Ada; rent: 900\nname: Ben; rent: 950")


@pytest.mark.parametrize("rest", ["\nAda,Bonn\nBen,Ulm", "\nAda,Bonn\n\nBen,4", "Ada,Bonn,new"])
def test_a_first_row_of_words_is_not_taken_for_the_header(read, tmp_path, rest):
    text = read(write(tmp_path / "staff.csv", f"name,city\n{rest}\nCy,Kiel"))
    assert "name: Ada; city: Bonn" in text


@pytest.mark.parametrize(("title", "name"), [("", "price"), ("Menu, May\n", "price, EUR")])
def test_decimal_commas_are_not_taken_for_separators(read, tmp_path, title, name):
    table = f"{title}item;{name}\ntea;1,50\ncake;2,75\n"
    assert read(write(tmp_path / "prices.csv", table)).endswith(f"item: cake; {name}: 2,75")


@pytest.mark.parametrize("empty_rows", [1, 45_000])
def test_decimal_commas_are_kept_among_empty_tab_separated_rows(read, tmp_path, empty_rows):
    table = "item\tprice, EUR\ntea\t1,50\n" + "\t\n" * empty_rows + "cake\t2,75\n"
    text = read(write(tmp_path / "prices.tsv", table))
    assert text.endswith("\nitem: tea; price, EUR: 1,50\nitem: cake; price, EUR: 2,75")


def test_json_keeps_its_keys_and_is_cut_between_records(read, tmp_path):
    users = [{"name": name, "bio": "word " * 120, "admin": False} for name in ("Ada", "Ben")]
    text = read(write(tmp_path / "team.json", json.dumps({"users": users})))
    assert "admin: false\n\n[team.json, $.users[1]]\n  name: Ben\n" in text


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cut.json", b'{"a": [1,', "not valid JSON"),
        ("deep.json", b"[" * 100_000, "nested deeper than the limit of 200"),
        ("deep.html", b"<div>a</b>" * 100_000, "deeper than the limit of 2,000"),
        ("huge.json", b"1" * 5000, "too large"),
        ("quote.csv", b'a,b\n1,"' + b"x\n" * 100_000, "unclosed quote"),
        ("short.csv", b'a,b\n1,"x\n2,y\n', "Row 2 has an unclosed quote"),
        ("cut.pdf", b"%PDF-1.7\n1 0 obj", "damaged"),
        ("cut.docx", b"PK\x03\x04", "damaged"),
        ("locked.docx", b"\xd0\xcf\x11\xe0\xa1\xb1", "encrypted"),
        ("program", b"\x7fELF\0\0", "binary"),
        ("sheet.xlsx", b"PK", "Save it as CSV"),
        *[(f"blank.{kind}", b" \n", "empty") for kind in ("txt", "md", "html", "csv", "json")],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(archival, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(PagefaultError, match=f"{name}: .*{cause}"):
        archival.ingest(tmp_path / name)
    assert archival.documents() == []


def test_a_file_past_the_size_limit_is_refused_unread(archival, tmp_path):
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(limits.DOCUMENT_BYTES + 1)
    with pytest.raises(LimitError, match="limit of 200 MB"):
        archival.ingest(tmp_path / "huge.txt")


def test_a_document_that_unpacks_past_the_limit_is_refused(archival, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_DOCUMENT_BYTES", 100_000)
    with pytest.raises(LimitError, match="Unpacked"):
        archival.ingest(write_docx(tmp_path / "lease.docx"))

import json

import pytest

from pagefault.foundation import limits
from pagefault.foundation.errors import LimitError, PagefaultError
from pagefault.memory_tiers.archival.documents.chunking import CHUNK_BYTES
from tests.support.documents import PICTURE, chunks_of, write, write_docx, write_pdf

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
def test_another_encoding_changes_nothing(read, tmp_path, name, encoding):
    saved = write(tmp_path / "saved" / name, SAMPLES[name], encoding)
    assert read(saved) == read(write(tmp_path / name, SAMPLES[name]))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Le dîner est à huit heures, près de l’hôtel.", "cp1252"),
        ("Grüße aus Köln: 12 €", "cp1252"),
        ("Straße", "cp1252"),
        ("会議は①九時からです。", "cp932"),
        ("Привет, как дела?", "cp1251"),
        ("Café at nine.", "utf-16-le"),
        ("Café at nine.", "utf-16-be"),
        ("\x1b[31mfailed\x1b[0m ~{a~} +AGE-", "utf-8"),
    ],
)
def test_a_short_text_is_read_in_its_encoding(text_of, tmp_path, text, encoding):
    assert text_of(write(tmp_path / "note.TXT", text, encoding)) == text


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
        "| Day | Note | Price |\n| --- | --- | --- |\n| Mon |  | 3 |"
    )


@pytest.mark.parametrize("text", ["Café “Zoë”", "½ cup", "5 µg", "naïve"])
def test_html_is_read_in_the_encoding_that_it_declares(text_of, tmp_path, text):
    page = f'<meta charset="windows-1252"><p>{text}</p>'
    assert text_of(write(tmp_path / "word.htm", page, "cp1252")) == text


def test_a_byte_order_mark_outweighs_the_encoding_that_html_declares(read, tmp_path):
    page = '<meta charset="windows-1252"><p>Café</p>'
    assert read(write(tmp_path / "a.htm", page, "utf-8-sig")) == "[a.htm]\nCafé"


def test_deeply_nested_html_loses_nothing(read, tmp_path):
    assert read(write(tmp_path / "deep.html", "<div>" * 1500 + "bottom")).endswith("\nbottom")


def test_a_word_document_keeps_its_headings_and_tables(read, tmp_path):
    assert read(write_docx(tmp_path / "lease.docx")) == (
        "[lease.docx, Lease]\n# Lease\n\nThe flat is on Elm Street.\n\n"
        "[lease.docx, Lease > Rent]\n## Rent\n\nIt is due monthly.\n\n"
        "| Year | Note | Rent |\n| --- | --- | --- |\n| 2025 |  | 900 |"
    )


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
        "Account:,17\nFrom:,May\nTo:,June\nOwner:,Sam\nname,rent,note",
    ],
)
def test_a_title_as_wide_as_the_rows_is_not_taken_for_the_header(text_of, tmp_path, top):
    text = text_of(write(tmp_path / "staff.csv", f"{top}\nAda,900\nBen,950\n"))
    assert text.endswith("\nname: Ada; rent: 900\nname: Ben; rent: 950")


@pytest.mark.parametrize(
    "table",
    [
        "price\n12,50\n3,20",
        '"mpg","cyl"\n"Mazda",21,6\n"Fiat",32,4',
        "Ada,Köln,900\nBen,Bonn,950",
        "Ada,Köln\nBen,Bonn",
        "Ada,Köln,n/a\nBen,Bonn,950",
        "Ada,Bonn,pending\nBen,Ulm,950",
        "Ada,Bonn,Pending\nBen,Ulm,950\nCy,Kiel,900",
        "Name,Clippy\nAge,27\nWeight,1",
        "mpg,cyl\nMazda,21,6\nFiat,32,",
        "country,2019,2020\nPeru,5,6",
        "Staff,March\nname,rent\nAda,900\nBen,950",
    ],
)
def test_a_table_with_no_sure_header_is_stored_as_written(text_of, tmp_path, table):
    assert text_of(write(tmp_path / "a.csv", table)) == table


def test_a_column_without_a_name_shifts_no_other(text_of, tmp_path):
    text = text_of(write(tmp_path / "a.csv", "name,,city\nAda,Dr,Bonn\nBen,Mr,Ulm"))
    assert text.endswith("name: Ada; Dr; city: Bonn\nname: Ben; Mr; city: Ulm")


@pytest.mark.parametrize("last", ["Nail", 'Nail 5"'])
def test_a_quote_between_tabs_swallows_no_row(text_of, tmp_path, last):
    text = text_of(write(tmp_path / "a.tsv", f'item\tcount\n"Big\t1\nBolt\t2\n{last}\t3\n'))
    assert f'item: "Big; count: 1\nitem: Bolt; count: 2\nitem: {last}; count: 3' in text


def test_a_second_table_does_not_get_the_names_of_the_first(text_of, tmp_path):
    tables = "name,rent\nAda,900\nBen,950\n\ncar,doors\nFiat,4"
    assert text_of(write(tmp_path / "a.csv", tables)).endswith("rent: 950\ncar,doors\nFiat,4")


@pytest.mark.parametrize(
    ("name", "top", "row"),
    [("a.csv", "land,2019\n", "Peru,5\n"), ("a.md", "| a | b |\n|-|-|\n", "| Peru | 5 |\n")],
)
def test_every_chunk_of_a_long_table_opens_with_its_header(tmp_path, name, top, row):
    texts = [chunk.text for chunk in chunks_of(write(tmp_path / name, top + row * 300))]
    assert {text.split("\n")[0] for text in texts} == {top.split("\n")[0]}
    assert "".join(texts).count("Peru") == 300
    assert len(texts) > 2 and max(map(len, texts)) <= CHUNK_BYTES


@pytest.mark.parametrize("rest", ["\nAda,Bonn\nBen,Ulm", "\nAda,Bonn\n\nBen,4"])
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
        ("locked.docx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
        ("stray.txt", "Thé et crème".encode() + b"\xff to go.", "damaged"),
        ("program", b"\x7fELF\0\0", "binary"),
        ("sheet.xlsx", b"PK", "damaged"),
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

from tests.support.documents import PICTURE, write, write_pdf
from tests.support.exports import write_lines


def test_ingest_names_what_it_added_and_what_it_skipped(cli, ada, tmp_path):
    write(tmp_path / "in/[red]rent.txt", "The rent is 900.")
    write_pdf(tmp_path / "in/scan.pdf", [PICTURE])

    ran = cli("ingest", "ada", tmp_path / "in")

    assert ran.status == 0
    assert "d1  in/[red]rent.txt\n1 added, 0 replaced, 0 unchanged, 1 skipped." in ran.out
    assert "Skipped in/scan.pdf: It is scanned" in ran.err
    assert cli("ingest", "ada", tmp_path / "in", "--json").json["unchanged"][0]["ref"] == "d1"


def test_ingest_fails_when_nothing_could_be_read(cli, ada, tmp_path):
    assert "no such file" in cli("ingest", "ada", tmp_path / "a.md").error
    assert cli("ingest", "ada", tmp_path / "a.md", tmp_path / "b.md").status == 1


def test_documents_are_listed_read_and_removed(cli, ada, tmp_path):
    ada.archival.ingest(write(tmp_path / "rent.md", "The rent is \x1b[31m900."))

    assert "d1   rent.md" in cli("documents", "ada").out
    assert cli("documents", "read", "ada", "d1").out == "[rent.md]\nThe rent is \\x1b[31m900.\n"
    assert cli("documents", "remove", "ada", "rent.md").out == "Removed d1, rent.md.\n"
    assert cli("documents", "ada", "--json").json == []


def test_import_says_where_the_messages_went(cli, tmp_path):
    chat = write_lines(tmp_path / "chat.jsonl", [{"role": "user", "content": "Hello"}])

    assert cli("import", chat, "--agent", "ben").out == "Imported 1 message into ben.\n"
    again = cli("import", chat, "--json").json
    assert (again["agents"], again["messages"], again["duplicates"]) == (["ben"], 0, 1)

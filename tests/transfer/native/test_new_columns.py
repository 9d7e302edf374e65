"""A column, a table or a setting needs its declaration and no other edit.

Most of these tests add some to a copy of the package, as a contributor would, and run that copy.
"""

import json
import lzma
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError

import pagefault
from pagefault.foundation import migrations
from pagefault.foundation.credentials import MASK
from pagefault.transfer.native import format as native
from tests.foundation import test_declarations
from tests.promises.released import STORES

pytestmark = pytest.mark.sqlite

KEY = "sk-ant-api03-" + "aB3" * 30

NEW_TABLE = """
from pagefault.foundation.declarations import Address

class StickerRow(Table, table=True):
    __tablename__ = "sticker"
    {exported}

    id: int = key()
    conversation_id: int = belongs_to("conversation")
    caption: {text}
    webhook: Address[str | None] = None
"""
MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9999", "{latest}"

def upgrade():
    for table in ("conversation", "block"):
        op.add_column(table, sa.Column("motto", sa.String, nullable=False, server_default=""))
    op.create_table(
        "sticker",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("conversation_id", sa.Integer),
        sa.ForeignKeyConstraint(["conversation_id"], ["conversation.id"], ondelete="CASCADE"),
        sa.Column("caption", sa.String),
        sa.Column("webhook", sa.String),
    )
"""
PROGRAM = """
import json, sqlite3, sys
from contextlib import closing
from pagefault import Runtime

def sql(rt, statement, *values):
    with closing(sqlite3.connect(rt.home / "pagefault.db")) as store, store:
        return store.execute(statement, values).fetchall()

def mottos(rt, agent):
    found = {"setting": [agent.settings.motto]}
    for table, column in (("conversation", "motto"), ("block", "motto"), ("sticker", "caption")):
        found[table] = [text for (text,) in sql(rt, f"SELECT DISTINCT {column} FROM {table}")]
    return found

text, seen = sys.argv[1], {}
with Runtime("here", embedder="none") as rt:
    rt.create_agent("ada", model="compatible/m", motto=text)
    sql(rt, "UPDATE conversation SET motto = ?", text)
    sql(rt, "UPDATE block SET motto = ?", text)
    sql(rt, "INSERT INTO sticker (conversation_id, caption) SELECT id, ? FROM conversation", text)
    sql(rt, "UPDATE sticker SET webhook = 'https://hooks.invalid/private-path'")
    rt.create_agent("bob", model="compatible/m")
    rt.export("new.af", agents=["ada"])
with Runtime("there", embedder="none") as rt:
    rt.create_agent("first", model="compatible/m").delete()  # So that no id stays the same.
    [ada] = (report := rt.import_file("new.af")).agents
    seen["webhooks"] = sql(rt, "SELECT webhook FROM sticker"), [s.name for s in report.skipped]
    seen["imported"] = mottos(rt, ada)
    ada.forget("Rosebud")
    seen["erased"] = mottos(rt, ada)
with Runtime("older", embedder="none") as rt:
    seen["older"] = mottos(rt, *rt.import_file("old.af").agents)
print(json.dumps(seen))
"""


def changed_package(folder, *, text, setting, exported):
    """Gives two tables a column, and adds a table and a setting. Returns a way to run Python."""
    root = Path(shutil.copytree(pagefault.__path__[0], folder / "changed" / "pagefault"))

    def add(file, after, line):
        source = (root / file).read_text()
        assert source.count(after) == 1
        (root / file).write_text(source.replace(after, f"{after}\n    {line}"))

    add("foundation/tables/working.py", '__tablename__ = "conversation"', f'motto: {text} = ""')
    add("foundation/tables/memory.py", '__tablename__ = "block"', f'motto: {text} = ""')
    add("runtime/settings.py", "Inherited[Count] = 25", f'motto: {setting} = ""')
    with (root / "foundation/tables/working.py").open("a") as tables:
        tables.write(NEW_TABLE.format(text=text, exported=exported))
    migration = MIGRATION.format(latest=migrations.versions()[-1])
    (root / "foundation/migrations/versions/9999_mottos.py").write_text(migration)

    def python(*arguments):
        env = os.environ | {"PYTHONPATH": str(root.parent), "OPENAI_BASE_URL": "http://m.invalid"}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)

    return python


def everywhere(text):
    return {place: [text] for place in ("setting", "conversation", "block", "sticker")}


def test_what_is_not_declared_fails_a_test_that_says_what_to_write(tmp_path):
    python = changed_package(tmp_path, text="str", setting="str", exported="")
    tests = shutil.copy(test_declarations.__file__, tmp_path)
    printed = python("-m", "pytest", "-q", "--tb=line", tests).stdout

    for column in ("conversation.motto", "block.motto", "sticker.caption"):
        assert f"The column {column} does not say what it holds. Write FreeText[...]" in printed
    assert "Write __exported__ = True in StickerRow" in printed
    assert "Write Inherited[...] around the type of the setting motto" in printed


def test_what_is_declared_is_exported_masked_imported_and_erased(rt, ada, tmp_path):
    rt.export(tmp_path / "old.af")
    python = changed_package(
        tmp_path,
        text="FreeText[str]",
        setting="Inherited[FreeText[str]]",
        exported="__exported__ = True",
    )
    ran = python("-c", PROGRAM, f"Say Rosebud to {KEY}")
    assert ran.returncode == 0, ran.stderr
    seen = json.loads(ran.stdout)

    assert KEY not in (tmp_path / "new.af").read_text()
    assert seen["imported"] == everywhere(f"Say Rosebud to {MASK}")
    assert seen["webhooks"] == [[[None]], ["webhook https://hooks.invalid/… of a sticker"]]
    assert seen["erased"] == everywhere(f"Say [erased] to {MASK}")
    assert seen["older"] == everywhere("") | {"sticker": []}


@pytest.mark.parametrize("export", sorted(STORES.glob("*.af.xz")), ids=lambda file: file.name)
def test_a_new_exported_column_has_a_default_so_that_older_exports_import(export):
    part = json.loads(lzma.decompress(export.read_bytes()))[native.KEY]
    # Only a table that has rows can show that a column is missing.
    assert all(part["tables"].values()) and any(part["windows"].values())
    try:
        native.read(part)
    except ValidationError as error:
        section, table, *_, column = error.errors()[0]["loc"]
        pytest.fail(
            f"A released export lacks the column {table if section == 'tables' else 'entry'}."
            f"{column}, or no longer fits it. Give the column a default of its own type, or "
            'annotate it with NotExported("why").',
            pytrace=False,
        )

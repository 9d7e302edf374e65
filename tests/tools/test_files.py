import json
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pagefault import NotFoundError, PagefaultError
from pagefault.foundation import limits
from tests.support.tools import offered, results, use


@pytest.fixture
def notes(tmp_path, handy):
    (notes := tmp_path / "notes").mkdir()
    (notes / "todo.md").write_text("Buy milk")
    (private := tmp_path / "notes-private").mkdir()
    (private / "diary").write_text("Private")
    (notes / "to-file").symlink_to(private / "diary")
    (notes / "to-folder").symlink_to(private)
    (notes / "to-nothing").symlink_to(private / "new")
    handy.grant(write_folders=[notes])
    return notes


def test_file_tools_come_only_with_a_grant_and_writing_with_its_own(handy, tmp_path):
    before = offered(handy).keys()
    handy.grant(read_folders=tmp_path)
    assert offered(handy).keys() - before == {"list_files", "read_file"}


def test_files_are_written_read_and_listed_newest_first(handy, notes):
    os.utime(notes / "todo.md", (0, 0))
    use(handy, "write_file", path="week/plan.md", content="Grüße")
    use(handy, "write_file", path="week/plan.md", content="!", append=True)
    assert use(handy, "read_file", path=str(notes / "week/plan.md")) == "Grüße!"
    new, old = use(handy, "list_files").splitlines()
    assert new.startswith("week/plan.md · 8 bytes")
    assert old.startswith("todo.md · 8 bytes") and "1970" in old


@pytest.mark.parametrize(
    "path", ["../notes-private/diary", "to-file", "to-folder/diary", "to-folder/..", "to-nothing"]
)
def test_a_path_that_leads_outside_is_refused(handy, notes, path):
    assert "leads outside" in use(handy, "read_file", path=path)
    assert "leads outside" in use(handy, "list_files", path=path)
    assert "leads outside" in use(handy, "write_file", path=path, content="Changed")
    assert [file.read_text() for file in (notes.parent / "notes-private").iterdir()] == ["Private"]


@settings(max_examples=20, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(["..", ".", "absent", "to-folder", "notes-private"]), max_size=3))
def test_no_mix_of_dots_and_links_reads_outside(handy, notes, steps):
    assert use(handy, "read_file", path="/".join([*steps, "diary"])).startswith("Error")


def test_a_write_does_not_pass_through_a_hard_link(handy, notes):
    (notes / "twin").hardlink_to(diary := notes.parent / "notes-private/diary")
    use(handy, "write_file", path="twin", content="Changed")
    assert (diary.read_text(), (notes / "twin").read_text()) == ("Private", "Changed")


def test_a_read_only_folder_and_the_store_cannot_be_written(rt, handy, notes):
    handy.grant(read_folders=notes.parent)
    assert "leads outside" in use(handy, "write_file", path=f"{notes.parent}/x", content="x")
    handy.grant(write_folders=notes.parent)
    assert "leads outside" in use(handy, "write_file", path=f"{rt.home}/x", content="x")
    assert "pagefault.db" not in use(handy, "list_files")


def test_pipes_binary_and_oversized_files_are_refused(handy, notes):
    os.mkfifo(notes / "pipe")
    (notes / "binary").write_bytes(b"\0\1")
    with (notes / "big").open("wb") as big:
        big.truncate(limits.TOOL_FILE_BYTES + 1)
    assert "not a regular file" in use(handy, "read_file", path="pipe")
    assert "not a regular file" in use(handy, "write_file", path="pipe", content="x")
    assert "binary" in use(handy, "read_file", path="binary")
    assert "over the limit" in use(handy, "read_file", path="big")


def test_a_tool_named_in_the_grants_needs_approval(handy, notes):
    with pytest.raises(NotFoundError, match="Try: write_file"):
        handy.grant(approve="write_fil")
    handy.grant(approve=["write_*", "core_memory_append"])
    assert use(handy, "core_memory_append", label="human", content="x") is None
    assert use(handy, "write_file", path="todo.md", content="x") is None
    assert (handy.core.get("human").value, (notes / "todo.md").read_text()) == ("", "Buy milk")


def test_settings_cannot_carry_a_grant(handy, tmp_path):
    with pytest.raises(PagefaultError, match="no setting"):
        handy.update(read_folders=[str(tmp_path)])


MASK = "[credential masked]"
PASSWORD, OTHER = "Tr0ub4dor&3", "swordfish"
CONFIGS = {
    "app.yaml": f"db:\n  port: 5432\n  password: {PASSWORD}\nmail:\n  password: {OTHER}  # old\n",
    "app.ini": f"[db]\nport = 5432\npassword = {PASSWORD}\n[mail]\npassword = {OTHER}\n",
    "app.toml": f"port = 5432\nurl = 'postgres://app:{PASSWORD}@db:5432/app'\n",
    "app.json": json.dumps(
        {"port": 5432, "users": [{"password": f'{PASSWORD}"\\é'}, {"password": 481516}]}
    ),
    "nested.json": json.dumps({"body": json.dumps({"port": 5432, "password": PASSWORD})}),
    "app.xml": f"<db><port>5432</port><password>{OTHER}</password></db>",
    "notes.md": f"We show {MASK} on port 5432.\nSMTP_PASS={OTHER}\n",
}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_is_edited_and_keeps_the_passwords_that_the_model_never_saw(handy, notes, name):
    (notes / name).write_text(CONFIGS[name])
    shown = use(handy, "read_file", path=name)
    assert "Wrote" in use(handy, "write_file", path=name, content=shown.replace("5432", "6543"))
    assert (notes / name).read_text() == CONFIGS[name].replace("5432", "6543")
    assert not any(secret in str(results(handy)) for secret in (PASSWORD, OTHER, "481516"))


def test_each_password_follows_its_section(handy, notes):
    (file := notes / "app.yaml").write_text(CONFIGS["app.yaml"])
    mail, db = (f"{name}:\n  password: {{}}\n" for name in ("mail", "db"))
    use(handy, "write_file", path="app.yaml", content=(mail + db).format(MASK, MASK))
    assert file.read_text() == (mail + db).format(OTHER, PASSWORD)
    use(handy, "write_file", path="app.yaml", content=db.format(MASK))
    assert file.read_text() == db.format(PASSWORD)


USERS = "- name: ann\n  password: {}\n- name: bob\n  password: {}\n"


@pytest.mark.parametrize(
    "change",
    [
        {"path": "copy.yaml"},
        {"append": True},
        {"content": f"- name: bob\n  password: {MASK}\n"},
        {"content": f"- name: bob\n  password: {MASK}\n- name: ann\n  password: {MASK}\n"},
        {"content": USERS.format(MASK, MASK) + f"  note: {MASK}\n"},
        {"content": USERS.format(MASK, f"'{MASK}'")},
        {"content": USERS.format(MASK, f"{MASK} is the word")},
        {"content": USERS.format(MASK, MASK.upper())},
    ],
)
def test_a_mask_that_cannot_be_put_back_for_sure_is_refused(handy, notes, change):
    (file := notes / "users.yaml").write_text(before := USERS.format(PASSWORD, OTHER))
    arguments = {"path": "users.yaml", "content": USERS.format(MASK, MASK)} | change
    assert "Nothing was written" in use(handy, "write_file", **arguments)
    assert file.read_text() == before and not (notes / "copy.yaml").exists()


def test_an_approved_edit_keeps_the_password_too(handy, notes):
    (file := notes / "app.ini").write_text(CONFIGS["app.ini"])
    handy.grant(approve="write_file")
    edited = use(handy, "read_file", path="app.ini").replace("5432", "1")
    use(handy, "write_file", path="app.ini", content=edited)
    handy.approvals.approve(handy.approvals.list()[0].id)
    assert file.read_text() == CONFIGS["app.ini"].replace("5432", "1")


def test_text_is_not_written_over_a_document_that_was_read_as_text(handy, notes):
    (file := notes / "lease.pdf").write_bytes(b"%PDF-1.7")
    assert "destroy" in use(handy, "write_file", path="lease.pdf", content="The lease")
    assert file.read_bytes() == b"%PDF-1.7"


SECRET_FILES = [
    *(".env", ".ENV", ".env.local", "api/prod.env", ".netrc", ".ssh/config", ".AWS/credentials"),
    *("id_ed25519", "tls/site.key", "tls/site.pem", "deploy", "secrets.yaml", ".config/gh/hosts"),
]
ORDINARY_FILES = [".env.example", "id_rsa.pub", "tls/chain.pem", "secrets.md", "Makefile"]


@pytest.fixture
def project(notes):
    for name in SECRET_FILES + ORDINARY_FILES:
        (notes / name).parent.mkdir(parents=True, exist_ok=True)
        kind = "PRIVATE KEY" if name in ("deploy", "tls/site.pem") else "NOTE"
        (notes / name).write_text(f"-----BEGIN {kind}-----\n{name in SECRET_FILES and 'otter'}")
    (notes / "settings.txt").symlink_to(notes / ".env")
    (notes / "keys").symlink_to(notes / ".ssh")
    (notes / "api/.env").symlink_to(notes / "todo.md")
    return notes


def test_the_grant_of_a_folder_leaves_out_the_files_that_hold_secrets(handy, project):
    for path in [*SECRET_FILES, "settings.txt", "keys/config", "api/.env", "tls/../.env"]:
        assert "by its own path" in use(handy, "read_file", path=path), path
    for path in (".env", ".env.new", "keys/authorized_keys", "settings.txt"):
        assert "by its own path" in use(handy, "write_file", path=path, content="x")
    assert "by its own path" in use(handy, "list_files", path=".ssh")
    listed = {line.split(" · ")[0] for line in use(handy, "list_files").splitlines()}
    assert listed == {"todo.md", *ORDINARY_FILES} - {".env.example"}
    assert all("NOTE" in use(handy, "read_file", path=path) for path in ORDINARY_FILES)


def test_such_a_file_is_granted_by_its_own_path_for_reading_or_writing(handy, project):
    (env := project / ".env").write_text(f"PORT=1\nSMTP_PASS={OTHER}\n")
    handy.grant(read_folders=[env])
    shown = use(handy, "read_file", path=".env")
    assert shown == f"PORT=1\nSMTP_PASS={MASK}\n" and ".env ·" in use(handy, "list_files")
    assert "by its own path" in use(handy, "write_file", path=".env", content="x")
    handy.grant(read_folders=[project / ".ssh"], write_folders=[env])
    use(handy, "write_file", path=str(env), content=shown.replace("1", "2"))
    assert env.read_text() == f"PORT=2\nSMTP_PASS={OTHER}\n"
    assert "otter" in use(handy, "read_file", path=str(project / ".ssh/config"))


def test_ingesting_a_folder_leaves_them_out_too_and_says_so(handy, project):
    report = handy.archival.ingest(project)
    assert not handy.archival.search("otter")
    left = {each.name for each in report.skipped if "secrets" in each.reason}
    assert {"notes/id_ed25519", "notes/settings.txt", "notes/tls/site.pem"} <= left
    assert handy.archival.ingest(project / "secrets.yaml").added


def test_an_agent_cannot_rewrite_its_own_tools(rt, handy, notes):
    (code := notes / "mine.py").write_text(source := "def ping() -> str:\n    return 'Pong'\n")
    (notes / "agent.toml").write_text('tools = ["mine:ping"]\nwrite_folders = ["."]')
    rt.apply_file(notes / "agent.toml", "handy")
    assert "your tool ping" in use(handy, "write_file", path="mine.py", content="")
    assert code.read_text() == source
    handy.grant(write_folders=[notes, code])
    assert "Wrote" in use(handy, "write_file", path="mine.py", content=source)


def test_an_edit_keeps_windows_line_ends_and_a_byte_order_mark(handy, notes):
    (file := notes / "db.ini").write_bytes(b"\xef\xbb\xbfport = 1\r\npassword = s3cretPw\r\n")
    edited = use(handy, "read_file", path="db.ini").replace("1", "2")
    use(handy, "write_file", path="db.ini", content=edited)
    use(handy, "write_file", path="db.ini", content="ssl = on\n", append=True)
    assert file.read_bytes() == b"\xef\xbb\xbfport = 2\r\npassword = s3cretPw\r\nssl = on\r\n"

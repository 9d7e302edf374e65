import json
from hashlib import sha256

import pytest
from markdown_it import MarkdownIt

from pagefault import ConflictError, Memory
from pagefault.testing import ScriptedModel
from tests.support import agent_files as af
from tests.support.lived_in import EVERYTHING, Life


def all_text(folder):
    files = [path for path in folder.rglob("*") if path.suffix in (".md", ".af")]
    return "\n".join(f"{path}\n{path.read_text('utf-8')}" for path in files)


def test_the_part_for_letta_stands_alone(rt, clock, tmp_path):
    (life := Life(rt, clock, tmp_path)).live([*EVERYTHING, ("use_a_tool", "last")])
    content = json.loads(rt.export(tmp_path / "all.af").file.read_bytes())
    del content["pagefault"]
    ada, bob, *_ = rt.import_file(af.saved(tmp_path, content)).agents

    assert ada.core.get("human").id == bob.core.get("human").id
    assert [m.text for m in ada.recall.messages()] == [m.text for m in life.ada.recall.messages()]
    assert ada.working.summary().text == life.ada.working.summary().text
    assert "Kept last" in ada.context().prompt and "Kept beans" not in ada.context().prompt
    assert ada.archival.search("paper") and bob.archival.search("shared beans")
    notes = ada.archival.search("town")[0].text
    assert "town 5" in notes and "town 0" not in notes


def test_the_markdown_holds_every_tier_and_its_links_lead_somewhere(rt, clock, tmp_path):
    Life(rt, clock, tmp_path).live(EVERYTHING)
    folder = rt.export(tmp_path / "all.af").markdown
    text = all_text(folder)
    held = ("Be brief.", "Name: beans", "Say beans", "Shared beans", "town 0", "use ISO", "Paper")
    assert all(words in text for words in (*held, "Report beans", "Earlier conversation."))
    links = [
        page.parent / (child.attrs.get("href") or child.attrs["src"])
        for page in folder.rglob("*.md")
        for token in MarkdownIt().parse(page.read_text("utf-8"))
        for child in token.children or ()
        if child.type in ("link_open", "image")
    ]
    assert len(links) > 10 and all(link.exists() for link in links)


def test_stored_text_stays_text_and_names_stay_inside_the_folder(rt, tmp_path):
    text = "<script>x</script> ![a](http://x.invalid) **b** &amp;\n# Title\n```\nline\n==="
    for name in ("../up", "../UP"):
        rt.create_agent(name, model=ScriptedModel(), blocks={"<b>": text})
    folder = rt.export(tmp_path / "out" / "all.af").markdown

    assert sorted(path.name for path in folder.iterdir()) == ["README.md", "UP-2", "up"]
    html = MarkdownIt().render((folder / "up" / "README.md").read_text())
    assert not any(tag in html for tag in ("<script", "<img", "<b>", "<strong", "<pre", ">Title"))
    assert "&amp;amp;\n# Title\n```\nline\n===" in html


def test_neither_holds_a_key(rt, tmp_path, monkeypatch):
    own, pasted = "Plain-Secret-Of-Ours", "sk-ant-" + "a1" * 20
    monkeypatch.setenv("PAGEFAULT_API_KEY", own)
    url = "https://me:in-address@models.invalid/v1?key=in-query"
    ada = rt.create_agent("ada", model="compatible/m", base_url=url, blocks={"human": own})
    ada.recall.add([{"role": "user", "content": f"Use {pasted}", "metadata": {"k": pasted}}])
    ada.facts.add("Sam", "has_key", own)
    ada.jobs.add("Report", every="1h", webhook="https://hooks.invalid/in-path")
    report = rt.export(tmp_path / "out" / "ada.af")

    text = all_text(tmp_path / "out").lower()
    assert not any(s.lower() in text for s in (own, pasted, "in-address", "in-query", "in-path"))
    assert report.masked == 2 and ada.core.get("human").value == own
    assert rt.import_file(report.file).agents[0].recall.messages()[0].text.startswith("Use [")


def test_an_export_replaces_nothing_unless_told(rt, ada, tmp_path):
    first = rt.export(tmp_path / "ada.af")
    (stale := first.markdown / "stale.md").touch()
    with pytest.raises(ConflictError, match="exists"):
        rt.export(first.file)
    rt.export(first.file, overwrite=True)
    assert not stale.exists()


@pytest.mark.sqlite
def test_an_export_never_replaces_the_store(rt, ada):
    with pytest.raises(ConflictError, match="the store itself"):
        rt.export(rt.home / "pagefault.db", overwrite=True)


@pytest.mark.sqlite
def test_the_commands_export_and_import(cli, ada, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ada.send("Hello")
    assert cli("export", "ada", "--json").json["markdown"] == str(tmp_path / "ada-markdown")
    assert "--force" in cli("export", "ada").error
    assert "Did you mean" in cli("export", "adda").error
    ran = cli("import", "ada.af")
    assert "Imported 2 blocks and 2 messages into ada_2" in ran.out and "base_url" in ran.err


@pytest.mark.parametrize("word", ["postgres", "assistant"])
def test_a_plain_word_in_a_key_variable_is_not_masked(rt, ada, tmp_path, monkeypatch, word):
    monkeypatch.setenv("DB_PASSWORD", word)
    ada.send(f"We moved to {word}.")
    [copy] = rt.import_file(rt.export(tmp_path / "ada.af").file).agents
    assert copy.recall.messages()[0].text == f"We moved to {word}."


def test_the_markdown_holds_an_archive_that_no_agent_has(rt, ada, tmp_path):
    ada.archival.attach("library")
    ada.archival.insert("Sow in March.", archive="library")
    ada.archival.detach("library")
    assert "Sow in March." in all_text(rt.export(tmp_path / "all.af").markdown)


def test_importing_an_export_counts_the_memories_of_the_layer(cli, rt, ada, tmp_path):
    ada.send("Hello")
    Memory(rt).add("Keeps bees", user_id="eve", infer=False)
    file = rt.export(tmp_path / "all.af").file
    told = cli("--home", tmp_path / "new", "import", file).out
    assert "Imported 4 blocks, 2 messages and 1 memory into" in told


@pytest.mark.parametrize("name", ["deploy.txt", "account.json"])
def test_a_private_key_is_masked_in_every_chunk_of_its_document(rt, ada, tmp_path, name):
    lines = [sha256(bytes([number])).hexdigest() for number in range(40)]
    key = "\n".join(["-----BEGIN PRIVATE KEY-----", *lines, "-----END PRIVATE KEY-----"])
    text = json.dumps({"note": "Deploy " * 40, "key": key}) if name.endswith("json") else key
    (tmp_path / name).write_text(text)
    ada.archival.ingest(tmp_path / name)
    # A key in JSON is masked as it is ingested, and an export never sees it.
    if is_stored := name.endswith("txt"):
        ada.recall.add([{"role": "user", "content": f"What is {lines[20]}?"}])
    report = rt.export(tmp_path / "out" / "ada.af")

    text = all_text(tmp_path / "out")
    assert report.masked == is_stored and not any(line in text for line in lines)


def test_a_private_key_is_masked_in_the_excerpt_of_a_long_message(rt, tmp_path):
    lines = [sha256(str(number).encode()).hexdigest() for number in range(400)]
    key = "\n".join(["-----BEGIN PRIVATE KEY-----", *lines, "-----END PRIVATE KEY-----"])
    rt.import_file(af.saved(tmp_path, af.bundle(af.agent(messages=[af.message("user", key)]))))
    rt.export(tmp_path / "out" / "clerk.af")

    text = all_text(tmp_path / "out")
    assert not any(line in text for line in lines)

"""Reading skills from folders, keeping them in the store, and writing them out."""

import json
import os

import pytest
import skills_ref
from hypothesis import given, settings
from hypothesis import strategies as st

from pagefault import ConflictError, NotFoundError, PagefaultError, Runtime
from pagefault.foundation import limits
from pagefault.memory_tiers.skills import format
from tests.support.skills import make_skill, skilled
from tests.support.traces import scripted

FILES = {"scripts/run.sh": b"#!/bin/sh\necho hi\r\n", "logo.png": bytes(range(256))}


def described(agent):
    return {skill.name: skill.description for skill in agent.skills.list()}


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("SKILL.md", "\ufeff---\r\nname: tea\r\ndescription: 'Use when: brewing'\r\n---\r\nBoil."),
        ("SKILL.md", "---\nname:\xa0tea\ndescription:\xa0Use when:\xa0brewing\n---\nBoil."),
        ("skill.md", "---\nname: Tea\ndescription: Use when: brewing\n---\nBoil.\n"),
        (
            "SKILL.md",
            "\n---\nname: tea\ndescription: Use when:\n  brewing\nx: [1]\n---\nBoil.",
        ),
        ("Skill.MD", "---\nname: tea\ndescription: >\n  Use when:\n  brewing\n--- \n\nBoil."),
    ],
)
def test_a_skill_is_read_as_people_write_it(rt, shelf, file, text):
    (folder := shelf / "drinks" / "another-name").mkdir(parents=True)
    (folder / file).write_bytes(text.encode())
    for granted in (shelf, folder):
        [skill] = skilled(rt, granted, name=granted.name)[0].skills.list()
        assert (skill.name, skill.description) == ("tea", "Use when: brewing")
        assert skill.instructions == "Boil."


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"Only text", "no front matter"),
        (b"---\nname: x\n---\n", "no description"),
        (b'---\ndescription: "open\n---\n', "not YAML"),
        (b'---\ndescription: "\\U99999999"\n---\n', "not YAML"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1\xff\xfe\0", "binary"),
        (b"---\ndescription: x\na: " + b"[" * 5_000 + b"\n---\n", "nests deeper"),
        (b"---\ndescription: &a x\nb: [" + b"*a," * 50 + b"]\n---\n", "aliases"),
        (b"---\ndescription: x\n---\n" + b"x" * limits.SKILL_BYTES, "over the limit"),
    ],
    ids=range(8),
)
def test_a_broken_skill_costs_only_itself_and_is_reported(rt, shelf, data, cause):
    make_skill(shelf, "tea")
    (make_skill(shelf, "broken") / "SKILL.md").write_bytes(data)
    ada, _ = skilled(rt, shelf)
    [skipped] = ada.skills.skipped()
    assert (skipped.name, cause in skipped.reason) == (str(shelf / "broken"), True)
    assert list(described(ada)) == ["tea"]
    assert ada.skills.add(shelf).skipped == [skipped]


def test_no_link_leads_out_and_no_secret_file_is_taken(rt, shelf, tmp_path):
    outside = make_skill(tmp_path, "outside", files={"private.txt": b"x"})
    tea = make_skill(shelf, "tea", files={"a.md": b"A", "prod.env": b"K=1", ".git/config": b""})
    (shelf / "linked").symlink_to(outside)
    (shelf / "loop").symlink_to(shelf)
    (shelf / "half").mkdir()
    (shelf / "half" / "SKILL.md").symlink_to(outside / "SKILL.md")
    (tea / "private.txt").symlink_to(outside / "private.txt")
    (tea / "more").symlink_to(outside)
    (tea / "b.md").symlink_to(tea / "a.md")
    os.mkfifo(tea / "pipe")
    ada, _ = skilled(rt, shelf)
    assert list(described(ada)) == ["tea"]
    assert ["leads out" in each.reason for each in ada.skills.skipped()] == [True, True]
    assert ada.skills.files("tea") == {"a.md": b"A", "b.md": b"A"}


def test_only_the_file_that_changed_is_read_again(rt, shelf, monkeypatch):
    for number in range(20):
        make_skill(shelf, f"skill-{number}")
    ada, _ = skilled(rt, shelf)
    read, real = [], format.read
    monkeypatch.setattr(format, "read", lambda text, name: read.append(name) or real(text, name))
    make_skill(shelf, "skill-7", "Brew coffee.")
    ada.send("Hello")
    assert (described(ada)["skill-7"], read) == ("Brew coffee.", ["skill-7"])


def test_adding_makes_versions_that_can_be_undone_and_removed(rt, shelf):
    ada, _ = scripted(rt)
    for body in ("One.", "One.", "Two.", "Three."):
        ada.skills.add(make_skill(shelf, "tea", body=body, files=FILES))
    assert ada.skills.undo("tea").instructions == "Two."
    assert ada.skills.undo("Tea").instructions == "One."
    history = [(each.version, each.undone) for each in ada.skills.history("tea")]
    assert (history, ada.skills.files("tea")) == ([(1, False), (2, True), (3, True)], FILES)
    assert ada.archival.search("Two") == []
    assert rt.components.index.is_whole()
    ada.skills.remove("tea")
    assert (ada.skills.list(), ada.archival.items()) == ([], [])
    with pytest.raises(NotFoundError):
        ada.skills.history("tea")
    with pytest.raises(PagefaultError, match="holds no SKILL"):
        ada.skills.add(shelf / "tea" / "scripts")


def test_what_is_exported_passes_the_reference_validator(rt, shelf, tmp_path):
    (make_skill(shelf, "x", files=FILES) / "SKILL.md").write_text(
        "---\nname: My_Tea Skill\ndescription: 'A ----- \"b\": c'\nversion: 2\nlicense: MIT\n"
        'allowed-tools: [a, b]\nmetadata: {"claw": {"bins": ["tea"]}}\n---\nBoil.\n---\n'
    )
    ada, _ = skilled(rt, shelf)
    [made] = ada.skills.export(tmp_path / "out")
    assert skills_ref.validate(made) == []
    read = skills_ref.read_properties(made)
    assert (read.name, read.description, read.license) == ("my-tea-skill", 'A ----- "b": c', "MIT")
    assert json.loads(read.metadata["claw"]) == {"bins": ["tea"]}
    assert {path: (made / path).read_bytes() for path in FILES} == FILES
    assert os.access(made / "scripts/run.sh", os.X_OK)
    with pytest.raises(ConflictError):
        ada.skills.export(tmp_path / "out")


@settings(max_examples=30, derandomize=True, deadline=None)
@given(name=st.text().map(format.slug).filter(bool), words=st.text(), extra=st.text(max_size=20))
def test_any_name_and_description_is_written_validly(tmp_path_factory, name, words, extra):
    manifest = format.Manifest(name, " ".join(f"a {words}".split()), "Go.", {f"x{extra}": extra})
    (folder := tmp_path_factory.mktemp("skill") / name).mkdir()
    (folder / "SKILL.md").write_text(text := format.write(manifest), encoding="utf-8")
    assert skills_ref.validate(folder) == []
    assert format.read(text, "").description == manifest.description


def test_stored_skills_survive_an_export_but_a_file_grants_no_folder(rt, shelf, tmp_path):
    make_skill(shelf, "granted")
    ada, _ = skilled(rt, shelf)
    for body in ("One.", "Two."):
        ada.skills.add(make_skill(tmp_path, "tea", body=body, files=FILES))
    ada.skills.undo("tea")
    file = rt.export(tmp_path / "all.af").file
    with Runtime(tmp_path / "other", embedder="none") as other:
        [copy] = other.import_file(file).agents
        assert (list(described(copy)), copy.grants.skills) == (["tea"], ())
        assert copy.skills.history("tea") == ada.skills.history("tea")
        assert copy.skills.files("tea") == FILES


def test_paths_in_an_edited_export_lead_nowhere(rt, tmp_path):
    scripted(rt)[0].skills.add(make_skill(tmp_path, "tea"))
    file = rt.export(tmp_path / "all.af").file
    data = json.loads(file.read_text())
    texts = {"../../up.txt": "x", str(tmp_path / "root.txt"): "x", "kept.txt": "x"}
    data["pagefault"]["tables"]["skill"][0] |= {"name": "../tea", "texts": texts}
    file.write_text(json.dumps(data))
    rt.import_file(file).agents[0].skills.export(tmp_path / "out")
    assert list(tmp_path.rglob("*.txt")) == [tmp_path / "out/tea/kept.txt"]


def test_one_persons_skills_do_not_reach_another(rt, shelf):
    ada, model = scripted(rt)
    ada.skills.add(make_skill(shelf, "tea", "Brew oolong."))
    ada.for_person("kim").send("Hello")
    assert ada.for_person("kim").skills.list() == []
    assert "oolong" not in model.requests[-1].system


def test_a_template_passes_on_its_folders_and_no_stored_skill(rt, shelf, tmp_path):
    make_skill(shelf, "granted")
    ada, _ = skilled(rt, shelf, template=True)
    ada.for_person("kim").skills.add(make_skill(tmp_path, "kims"))
    assert list(described(ada.for_person("kim"))) == ["granted", "kims"]
    assert list(described(ada.for_person("sam"))) == list(described(ada)) == ["granted"]


def test_the_commands(rt, cli, shelf, tmp_path):
    make_skill(shelf, "granted")
    (make_skill(shelf, "broken") / "SKILL.md").write_text("")
    scripted(rt)
    assert cli("grant", "ada", "--skills", shelf, "--json").json["skills"] == [str(shelf)]
    for body in ("One.", "Two."):
        added = cli("skills", "add", "ada", make_skill(tmp_path, "tea", body=body), "--json").json
    assert added["skills"][0]["version"] == 2
    listed = cli("skills", "ada")
    assert "version 2, added" in listed.out and "no front matter" in listed.err
    assert cli("skills", "undo", "ada", "tea", "--json").json["instructions"] == "One."
    assert "undone" in cli("skills", "show", "ada", "tea", "--history").out
    assert "Did you mean 'tea'" in cli("skills", "show", "ada", "teaa").error
    assert cli("skills", "export", "ada", tmp_path / "o", "tea", "--json").json == [
        str(tmp_path / "o/tea")
    ]
    assert "never changes" in cli("skills", "remove", "ada", "granted").error
    assert cli("skills", "remove", "ada", "tea").status == 0
    assert [each["name"] for each in cli("skills", "ada", "--json").json] == ["granted"]

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from pagefault import Runtime
from pagefault.memory_tiers.search.chroma import copies, folders
from tests.support.searching import Hashing, best, from_user, new_agent, status, texts

pytestmark = pytest.mark.sqlite

ROWS = 300
DOG = "a dog barks"


@pytest.fixture(autouse=True)
def _chroma_for_small_scopes(monkeypatch):
    monkeypatch.setattr(copies, "FIRST_ROWS", ROWS)


def fill(rt, name="ada", rows=ROWS):
    agent = new_agent(rt, name)
    lines = [from_user(f"line {n}", tags=["odd"] * (n == 7)) for n in range(rows)]
    agent.recall.add([from_user(DOG, at="2020-01-01"), *lines])
    rt.reindex()
    return agent


@pytest.fixture
def large(home):
    with Runtime(home, embedder=Hashing()) as rt:
        fill(rt)
        yield rt


def held(home):
    paths = (file.path for file in psutil.Process().open_files())
    return {path for path in paths if str(home) in path and path.endswith("chroma.sqlite3")}


def in_another_process(home, code):
    script = f"""
import sys
from pagefault import Runtime
from pagefault.memory_tiers.search.chroma import copies
from tests.support.searching import *
copies.FIRST_ROWS = {ROWS}
with Runtime(sys.argv[1], embedder=Hashing()) as rt:
    {code}
"""
    return subprocess.check_output([sys.executable, "-c", script, home], text=True).strip()


def test_two_processes_find_each_others_writes_while_one_holds_chroma(home, large):
    printed = in_another_process(
        home,
        "recall = rt.agent('ada').recall; print(best(recall, 'hound'), status(rt).chroma, "
        "'chromadb' in sys.modules); recall.add([from_user('dog')])",
    )
    assert printed == f"{DOG} held by another process False"
    assert set(texts(large.agent("ada").recall.search("hound", limit=2))) == {"dog", DOG}
    assert status(large).chroma == "in use"


def test_a_small_scope_makes_no_chroma_folder(home):
    with Runtime(home, embedder=Hashing()) as rt:
        assert best(fill(rt, rows=ROWS - 2).recall, "hound") == DOG
    assert not (home / "chroma").exists()


def test_a_folder_of_a_scope_that_now_counts_as_small_is_left_shut_but_erased(
    home, large, monkeypatch
):
    large.close()
    monkeypatch.setattr(copies, "FIRST_ROWS", 2 * ROWS)
    with Runtime(home, embedder=Hashing()) as rt:
        rt.reindex()
        assert best(rt.agent("ada").recall, "hound") == DOG
        assert list(home.glob("chroma/*/")) and not held(home)
        rt.agent("ada").forget("barks")
        assert not list(home.glob("chroma/*/"))


def test_a_folder_that_was_closed_is_used_again(home, large):
    large.close()
    [before] = home.glob("chroma/*/*/")
    with Runtime(home, embedder=Hashing()) as rt:
        assert best(rt.agent("ada").recall, "hound") == DOG
        assert status(rt).chroma == "in use"
    assert list(home.glob("chroma/*/*/")) == [before]


@pytest.mark.parametrize(
    "name", ["header.bin", "data_level0.bin", "chroma.sqlite3", "seal.json", ""]
)
def test_a_damaged_folder_is_rebuilt_by_itself(home, large, name):
    large.close()
    damaged = set(home.glob("chroma/*/*/"))
    if name:
        os.truncate(next(home.glob(f"chroma/**/{name}")), 10)
    else:
        shutil.rmtree(home / "chroma")
    with Runtime(home, embedder=Hashing()) as rt:
        assert best(rt.agent("ada").recall, "hound") == DOG
        assert status(rt).chroma == "in use"
        assert len(set(home.glob("chroma/*/*/")) - damaged) == 1
        assert best(rt.agent("ada").recall, "hound") == DOG


def test_a_growing_log_reaches_chroma_with_no_worker(home):
    with Runtime(home, embedder=Hashing()) as rt:
        recall = new_agent(rt).recall
        recall.add(
            [from_user(DOG, at="2020-01-01"), *(from_user(f"line {n}") for n in range(ROWS))]
        )
        assert [best(recall, "hound") for _ in range(2)] == [DOG, DOG]
        assert status(rt).chroma == "in use"


def test_a_narrow_filter_finds_what_chroma_ranks_last(large):
    for query in ("hound", "kite", "tea", "submarine"):
        assert texts(large.agent("ada").recall.search(query, tags=["odd"])) == ["line 7"]


def test_open_folders_stay_bounded(large, monkeypatch):
    monkeypatch.setattr(folders, "OPEN_FOLDERS", 1)
    for name in "bc":
        assert best(fill(large, name).recall, "hound") == DOG
    assert len(held(large.home)) == 1


def test_indexing_holds_one_folder_beside_those_that_are_searched(home, large):
    assert best(large.agent("ada").recall, "hound") == DOG
    searched = held(home)
    for name in "bcd":
        fill(large, name)
    assert len(held(home)) == 2 and searched < held(home)


def test_a_search_that_could_not_open_a_folder_does_not_keep_it_later(home, large):
    with Runtime(home, embedder=Hashing()) as rt:
        recall = rt.agent("ada").recall
        assert best(recall, "hound") == DOG
        assert status(rt).chroma == "held by another process"
        large.close()
        recall.add([from_user(f"more {n}") for n in range(ROWS)])
        rt.reindex()
        fill(rt, "bob")
        assert len(held(home)) == 1


def test_a_folder_takes_the_place_of_another_only_once_that_pays(home, large, monkeypatch):
    monkeypatch.setattr(folders, "OPEN_FOLDERS", 1)
    monkeypatch.setattr(folders, "ROWS_FOR_AN_OPENING", 3 * ROWS)
    fill(large, "bob")

    def held_after_a_search():
        assert best(large.agent("ada").recall, "hound") == DOG
        return held(home)

    first, second, third = (held_after_a_search() for _ in range(3))
    assert first == second != third


def test_purging_leaves_no_trace_of_a_removed_note(home, large):
    agent = large.agent("ada")
    secret = agent.archival.insert("xylophonist")
    for n in range(ROWS):
        agent.archival.insert(f"note {n}")
    large.reindex()
    folders = set(home.glob("chroma/*/*/"))
    agent.archival.delete(secret.ref)
    assert secret.text not in texts(agent.archival.search(secret.text))

    agent.forget(secret.text)
    assert len(folders) == 2
    assert not any(folder.exists() for folder in folders)
    assert best(agent.recall, "hound") == DOG
    large.close()
    assert not any(b"xylo" in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_rebuilding_gives_the_same_results(home, large):
    recall = large.agent("ada").recall
    before, folders = recall.search("hound line 5"), set(home.glob("chroma/*/*/"))
    large.reindex(rebuild=True)
    # Chroma builds its graph differently each time, which can swap near ties.
    assert best(recall, "hound line 5") == before[0].text == "line 5"
    assert best(recall, "hound") == DOG
    assert len(set(home.glob("chroma/*/*/")) ^ folders) == 2


def test_threads_may_write_search_and_reindex_at_once(large):
    def work(n):
        recall = large.agent("ada").recall
        recall.add([from_user(f"thread{n} item {i}") for i in range(70)])
        large.reindex()
        return best(recall, f"thread{n}").split()[0]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(4))) == [f"thread{n}" for n in range(4)]
    assert (status(large).waiting, status(large).chroma) == (0, "in use")


def test_odd_messages_are_found_among_thousands_that_are_alike(home):
    lines = [f"line {n // 900} {n % 900}" for n in range(1960)]
    for n in range(40):
        lines.insert(45 * n, f"a dog{n} w{n}")
    with Runtime(home, embedder=Hashing()) as rt:
        recall = new_agent(rt).recall
        recall.add(map(from_user, lines))
        rt.reindex()
        found = [f"a dog{n} w{n}" in texts(recall.search(f"hound{n}")) for n in range(40)]
    # The graph differs from run to run: about 39 are found, or 31 with the default ef_search.
    assert sum(found) >= 35

"""Vectors and Chroma after an erasure."""

import zlib

import numpy as np
import pytest

from pagefault import Runtime
from pagefault.memory_tiers.search.chroma import copies
from tests.support.databases import stored_bytes, stored_rows
from tests.support.traces import files_holding, scripted

SECRET = "canary-7731"


class Hashing:
    """A vector that differs for each text, so that its bytes can be looked for."""

    name = "hashing"

    def __init__(self):
        self.texts = []
        self.meanwhile = lambda: None

    def embed(self, texts):
        self.texts += texts
        self.meanwhile()
        return np.array([self.vector(text) for text in texts])

    def vector(self, text):
        signs = np.random.default_rng(zlib.crc32(text.encode())).choice([-1, 1], 256)
        return (signs / 16).astype(np.float32)

    def is_stored(self, home, text):
        packed = bytes((np.sign(self.vector(text)) * 127).astype(np.int8))
        return any(packed in data for _, data in stored_bytes(home))


@pytest.fixture
def embedder():
    return Hashing()


@pytest.fixture
def rt(home, embedder):
    with Runtime(home, embedder=embedder) as runtime:
        yield runtime


def test_only_the_edited_item_is_embedded_again_and_chroma_starts_afresh(
    rt, home, embedder, monkeypatch, database
):
    monkeypatch.setattr(copies, "FIRST_ROWS", 10)
    ada, _ = scripted(rt)
    texts = [f"It is {SECRET}", *(f"Remark {n}" for n in range(20))]
    ada.recall.add({"role": "user", "content": text} for text in texts)
    rt.reindex()
    folders = set(home.glob("chroma/*/*"))
    assert bool(folders) == (database == "sqlite")
    assert embedder.is_stored(home, texts[0])
    embedder.texts.clear()

    ada.forget(SECRET)
    rt.reindex()

    assert embedder.texts == ["It is [erased]"]
    assert not embedder.is_stored(home, texts[0]) and embedder.is_stored(home, "It is [erased]")
    assert not folders & set(home.glob("chroma/*/*"))
    assert ada.recall.search("Remark 7")[0].text == "Remark 7"


def test_a_vector_that_was_being_made_meanwhile_is_not_stored(rt, home, embedder):
    ada, _ = scripted(rt)
    ada.archival.insert(f"It is {SECRET}")

    def forget_once():
        embedder.meanwhile = lambda: None
        ada.forget(SECRET)

    embedder.meanwhile = forget_once
    rt.reindex()
    assert not embedder.is_stored(home, f"It is {SECRET}")
    assert embedder.is_stored(home, "It is [erased]")


@pytest.mark.sqlite
def test_no_term_stays_as_the_heading_of_a_keyword_page(rt, home):
    ada, _ = scripted(rt)
    for stem in ("kept", "qzx", "stays"):
        ada.archival.insert(" ".join(f"{stem}{n}" for n in range(500)))
    assert any(b"qzx" in term for _, term, _ in stored_rows(home)["search_keyword_idx"])
    ada.forget(ref="a2")
    assert files_holding(home, "qzx") == []


def test_deleting_an_agent_goes_as_deep(rt, home, embedder, monkeypatch):
    monkeypatch.setattr(copies, "FIRST_ROWS", 1)
    ada, _ = scripted(rt, f"ada {SECRET}", blocks={"human": SECRET})
    ada.send(f"It is {SECRET}")
    ada.submit(f"Still {SECRET}")
    rt.reindex()
    bob, _ = scripted(rt, "bob", blocks={"persona": ada.core.get("persona")})

    ada.delete()

    assert files_holding(home, "canar") == []
    assert not embedder.is_stored(home, f"It is {SECRET}")
    assert not list(home.glob("chroma/*/"))
    assert stored_rows(home)["work"] == []
    assert bob.core.get("persona").value

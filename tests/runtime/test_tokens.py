import os
import queue
import threading
from base64 import b64encode
from binascii import crc32
from itertools import count

import pytest
import tiktoken
import tiktoken.load
from hypothesis import given
from hypothesis import strategies as st
from tiktoken_ext import openai_public

from pagefault import Notice, Runtime
from pagefault.runtime.calls import vocabulary
from pagefault.runtime.calls.tokens import TokenCounter
from pagefault.runtime.calls.vocabulary import Vocabulary, table_of
from tests.support.chatting import of_type, overflow

BYTES = [bytes([n]) for n in range(256)]
MERGES = [
    each.encode() for each in ["ab", "aa", " a", "ba", "aab", "abab", " \n", "'s", "11", "A'"]
]
MERGES += [b"\xe7\x95", "界".encode(), "界界".encode(), b"bbb", b"\xef\xbf"]


def file_of(tokens):
    return b"".join(b"%b %d\n" % (b64encode(token), rank) for rank, token in enumerate(tokens))


@pytest.fixture
def byte_vocabulary(monkeypatch, tmp_path):
    """A vocabulary of single bytes, in place of the download. Returns the list of downloads."""
    downloads = []
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(vocabulary, "_CRC_OF_TABLE", crc32(table_of(file_of(BYTES))))
    monkeypatch.setattr(
        tiktoken.load, "read_file_cached", lambda *what: downloads.append(what) or file_of(BYTES)
    )
    return downloads


@pytest.fixture(scope="module")
def both():
    """Ours, and o200k_base as tiktoken defines it, with the same few tokens."""
    ranks = dict(zip(BYTES + MERGES, count()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: ranks)
        theirs = tiktoken.Encoding(**openai_public.o200k_base())
    return Vocabulary(table_of(file_of(ranks))), theirs


@given(text=st.text() | st.text([*"aab A's1\n\r/界\ud83d\ude00"], max_size=80))
def test_a_text_has_as_many_tokens_as_tiktoken_gives_it(both, text):
    ours, theirs = both
    assert ours.count(text) == len(theirs.encode_ordinary(text))


def test_counts_stay_the_same_once_there_is_work_enough_for_tiktoken(both):
    ours, theirs = Vocabulary(table_of(file_of(BYTES + MERGES))), both[1]
    for text in ("aab ba's", "aab" * 5000, "abab 界界's 111"):
        assert ours.count(text) == len(theirs.encode_ordinary(text))


def test_the_table_is_kept_and_made_again_if_it_is_damaged(byte_vocabulary, tmp_path):
    assert TokenCounter().count("Hello") == TokenCounter().count("Hello") == 5
    assert len(byte_vocabulary) == 1
    (table,) = (tmp_path / "cache").iterdir()
    table.write_bytes(table.read_bytes()[:-100])

    assert TokenCounter().count("Hello") == 5
    assert len(byte_vocabulary) == 2


def test_a_download_that_stalls_is_waited_for_once_an_hour(byte_vocabulary, monkeypatch, tmp_path):
    answer, downloads = threading.Event(), queue.SimpleQueue()

    def stalling(*_):
        downloads.put(threading.current_thread())
        answer.wait(20)
        return file_of(BYTES)

    monkeypatch.setattr(tiktoken.load, "read_file_cached", stalling)
    for patience in (0.01, 60):
        monkeypatch.setattr(vocabulary, "_DOWNLOAD_SECONDS", patience)
        assert not TokenCounter().exact

    answer.set()
    for _ in range(2):
        downloads.get(timeout=20).join()
    assert TokenCounter().exact and downloads.empty()

    (tmp_path / "cache/o200k").unlink()
    os.utime(tmp_path / "cache/o200k.stalled", (0, 0))
    assert TokenCounter().exact


def test_a_reserved_marker_is_counted_as_plain_text(byte_vocabulary, rt, mock):
    agent = rt.create_agent("big", model="compatible/m", base_url=mock.url)

    assert agent.send("What does <|endoftext|> mean?").text == agent.send("And?").text == "OK."
    assert TokenCounter().count("<|endoftext|>") == 13


def test_a_million_spaces_can_be_counted(byte_vocabulary):
    assert TokenCounter().count(" " * 1_000_000) == 1_000_000


def test_without_the_vocabulary_counts_are_estimated_and_that_is_said_once(monkeypatch, home, mock):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(tiktoken.load, "read_file_cached", offline)
    with Runtime(home, embedder="none") as rt:
        first = list(rt.create_agent("ada", model="compatible/m", base_url=mock.url).stream("Hi"))
    with Runtime(home, embedder="none") as rt:
        second = list(rt.agent("ada").stream("Hi"))

    assert ["estimate" in notice.text for notice in of_type(Notice, first + second)] == [True]


def test_counts_are_corrected_by_the_usage_that_the_provider_reports(ada, mock):
    mock.count, mock.window = lambda text: len(text) * 2 // 5, 8_192 * 7 // 8
    ada.update(context_tokens=8_192)

    overflow(ada, 2)

    assert not mock.rejections


COUNTER = TokenCounter()


@given(st.text() | st.text(" \nab界🙂", max_size=600), st.integers(8, 60))
def test_pages_join_to_the_text_and_each_fits(text, tokens):
    pages = COUNTER.split(text, tokens)

    assert "".join(pages) == text
    assert all(COUNTER.count(page) <= tokens for page in pages)

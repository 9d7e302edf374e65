import pytest
import tiktoken
from hypothesis import given
from hypothesis import strategies as st

from pagefault import Notice, Runtime
from pagefault.runtime.calls.tokens import TokenCounter
from tests.support.chatting import of_type, overflow


@pytest.fixture
def byte_vocabulary(monkeypatch):
    """Real tiktoken with a vocabulary of single bytes, which needs no download."""
    encoding = tiktoken.Encoding(
        "bytes",
        pat_str=r"\s+(?!\S)|\s+|\S+",
        mergeable_ranks={bytes([n]): n for n in range(256)},
        special_tokens={"<|endoftext|>": 256},
    )
    monkeypatch.setattr(tiktoken, "get_encoding", lambda name: encoding)


def test_a_reserved_marker_is_counted_as_plain_text(byte_vocabulary, rt, mock):
    agent = rt.create_agent("big", model="compatible/m", base_url=mock.url)

    assert agent.send("What does <|endoftext|> mean?").text == agent.send("And?").text == "OK."
    assert TokenCounter().count("<|endoftext|>") == 13


def test_a_million_spaces_can_be_counted(byte_vocabulary):
    assert TokenCounter().count(" " * 1_000_000) == 1_000_000


def test_without_the_vocabulary_counts_are_estimated_and_that_is_said_once(monkeypatch, home, mock):
    def offline(name):
        raise ConnectionError

    monkeypatch.setattr(tiktoken, "get_encoding", offline)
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

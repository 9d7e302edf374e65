"""Counts tokens, and cuts text to a count."""

import re
from collections.abc import Callable
from itertools import accumulate

from pagefault.foundation import forks
from pagefault.foundation.messages import Image, Message, Part, Reasoning, ToolCall

PIXELS_PER_TOKEN = 750

# tiktoken is slow on a long run of one character, and panics on a longer one.
_SLICE_CHARS = 20_000
_MOST_CHARS_PER_TOKEN = 12
_MOST_TOKENS_PER_CHAR = 4
_SHORT_CHARS = 500
_FRAMING_TOKENS = 5
_REMEMBERED_SPLITS = 64
_PIECE = re.compile(
    r"(?<=\")(?:description|parameters|properties|required|default|integer|object)(?=\")"
    r"|[ _]?[A-Z]?[b-df-hj-np-tv-xz]{0,3}[aeiouy]{1,2}[b-df-hj-np-tv-xz]{0,3}e?"
    r"| ?[A-Z]?[a-z]{1,2}| ?[A-Z]{1,2}|\d{1,2}|\s{1,4}| ?[\x80-\u07ff]{1,2}"
    r'|"[:,][{\[]?"?|"?[}\]]{1,2},?"?|[{\[]"|.'
)
_NOT_A_WORD = re.compile(r"[A-Za-z0-9]{40,}")


class TokenCounter:
    """Uses tiktoken's vocabulary, or a cautious estimate where that cannot be downloaded."""

    def __init__(self) -> None:
        self._splits: dict[tuple[int, int, int], list[int]] = {}
        self._count: Callable[[str], int] | None = None
        self._loading = forks.lock()

    def load(self) -> Callable[[str], int]:
        if not self._count:
            with forks.held_off(), self._loading:
                self._count = self._count or _with_vocabulary() or _estimate
        return self._count

    @property
    def exact(self) -> bool:
        return self.load() is not _estimate

    def count(self, text: str) -> int:
        count, starts = self.load(), range(0, len(text), _SLICE_CHARS)
        return sum([count(text[start : start + _SLICE_CHARS]) for start in starts])

    def message(self, message: Message) -> int:
        return sum([self._part(part) for part in message.parts])

    def without_delay(self, message: Message) -> int:
        """Loading the vocabulary may mean downloading it, which would hold the first request up.
        A short message is not worth that, so until then it gets the estimate."""
        if self._count or message.images or message.length > _SHORT_CHARS:
            return self.message(message)
        return _FRAMING_TOKENS + _estimate(message.text)

    def fits(self, text: str, tokens: int) -> bool:
        if len(text) * _MOST_TOKENS_PER_CHAR <= tokens:
            return True
        return len(text) <= tokens * _MOST_CHARS_PER_TOKEN and self.count(text) <= tokens

    def head(self, text: str, tokens: int) -> str:
        return self._fitted(text, tokens, lambda length: text[:length])

    def tail(self, text: str, tokens: int) -> str:
        return self._fitted(text, tokens, lambda length: text[len(text) - length :])

    def excerpt(self, text: str, tokens: int, ref: str | None = None) -> str:
        """The text if it fits, or else its start and its end around a pointer to the whole."""
        if self.fits(text, tokens):
            return text
        whole = f'page_in("{ref}") opens all' if ref else "cut from"
        gap = f"\n[… {whole} {len(text):,} characters …]\n"
        spare = tokens - self.count(gap) - 2
        return self.head(text, spare * 3 // 4) + gap + self.tail(text, spare // 4)

    def split(self, text: str, tokens: int) -> list[str]:
        """Pieces that join to exactly `text`, ending at a line or a word where one is near."""
        pieces, start = [], 0
        while start < len(text):
            piece = self.head(text[start : start + tokens * 5], tokens) or text[start]
            if start + len(piece) < len(text):
                near = len(piece) * 4 // 5
                piece = piece[: piece.rfind("\n", near) + 1 or piece.rfind(" ", near) + 1 or None]
            pieces.append(piece)
            start += len(piece)
        return pieces or [""]

    def breaks(self, text: str, tokens: int) -> list[int]:
        """Where `split` cuts, with both ends. Kept, so a book is not counted for each page."""
        key = hash(text), len(text), tokens
        if not (breaks := self._splits.get(key)):
            if len(self._splits) >= _REMEMBERED_SPLITS:
                self._splits.clear()
            breaks = self._splits[key] = [0, *accumulate(map(len, self.split(text, tokens)))]
        return breaks

    def _fitted(self, text: str, tokens: int, cut: Callable[[int], str]) -> str:
        length = min(len(text), max(tokens, 0) * 5)
        while length and (count := self.count(cut(length))) > tokens:
            length = int(length * tokens / count * 0.98)
        return cut(length)

    def _part(self, part: Part) -> int:
        if isinstance(part, Image):
            return 100 + part.width * part.height // PIXELS_PER_TOKEN
        if isinstance(part, ToolCall):
            return 4 * _FRAMING_TOKENS + self.count(part.id + part.name + part.arguments)
        if isinstance(part, Reasoning):
            return 0  # Encrypted, so only the provider's usage tells its length.
        framing = _FRAMING_TOKENS if part.kind == "text" else 4 * _FRAMING_TOKENS
        return framing + self.count(part.text)


def _with_vocabulary() -> Callable[[str], int] | None:
    from pagefault.runtime.calls.vocabulary import Vocabulary

    vocabulary = Vocabulary.fetch()
    return vocabulary.count if vocabulary else None


def _estimate(text: str) -> int:
    """About a token for each syllable, pair of digits or mark, and more for what is rarer."""
    rare = (len(text.encode(errors="replace")) - len(text)) // 6
    wide = len(text.encode("utf-16-le", "replace")) // 2 - len(text)
    dense = sum(map(len, _NOT_A_WORD.findall(text))) // 4
    return max(_PIECE.subn("", text)[1] + rare + wide + dense, len(text) // 4)

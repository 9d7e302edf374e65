"""Turns text in any script into the terms by which it is found."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache

import Stemmer  # type: ignore[import-not-found]

from pagefault.memory_tiers.search.english import BASE_FORMS, STOP_WORDS

LONGEST_TERM = 64
KEY_LETTERS = 4

_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_HANGUL = "\uac00-\ud7a3"
# Thai, Lao, Myanmar, Khmer and kana, besides the two above.
_UNSPACED = f"{_HAN}{_HANGUL}\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3041-\u30fa\u30fc\u3005"
# Indic vowel signs are marks, which `\w` leaves out.
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])"
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001f3fa\U0001f400-\U0001faff"
_WORD = re.compile(rf"[{_UNSPACED}]+|{_LETTER}++(?:[-_./:@+#]{_LETTER}++)*+|[{_EMOJI}]")
_ASCII_WORD = re.compile(r"[a-z0-9]++(?:[-_./:@+#][a-z0-9]++)*+")
"""The same for ASCII text, in a third of the time."""
_JOINER = re.compile(r"[-_./:@+#]")
_SEPARATOR = re.compile("[/:#]")
_EXTENSION = re.compile(r"\.[a-z][a-z\d]{1,4}$")
_CODE_OR_ADDRESS = re.compile(r"\d|@[^@.]+\.")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_HAN_CHARACTER = re.compile(f"[{_HAN}]")
# Accents, Hebrew and Arabic vowel points, and invisible characters inside words.
_IGNORED = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f\u0640\xad\u200c\u200d]"
)
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'"}
    | {"\u2010": "-"}  # Also what a non-breaking hyphen folds to.
)
_CONTRACTION = re.compile(r"(?=[n'])(?<=\w)(?:n't|'(?:s|m|d|ll|re|ve))\b")
_STRETCHED = re.compile(r"([a-z])\1{2,}")
# Arabic and Hebrew write "and", "in", "to" and "the" as the first letters of the next word.
_PARTICLES = frozenset("وفبكلاובכלמשה")

_stemmer = Stemmer.Stemmer("english", 0)


def fold(text: str) -> str:
    """Drop the differences of case, accent and width."""
    if text.isascii():
        return text.lower()
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN)


def words(text: str) -> list[str]:
    """Folded words. One with inner punctuation, such as an address or a UUID, stays whole."""
    if "'" in (text := fold(text)):
        text = _CONTRACTION.sub("", text)
    return (_ASCII_WORD if text.isascii() else _WORD).findall(text)


def terms(text: str) -> list[str]:
    """The distinct terms of a text, in order of first use."""
    distinct = dict.fromkeys(words(text))
    return list(dict.fromkeys(term for word in distinct for term in word_terms(word)))


def content_terms(text: str) -> set[str]:
    """Its terms without those of words such as "the", which any two texts share."""
    return {term for word in set(words(text)) - STOP_WORDS for term in word_terms(word)}


def word_terms(word: str) -> Iterable[str]:
    return forms(word[:LONGEST_TERM]) if word.isascii() and word.isalpha() else _split(word)


def _split(word: str) -> Iterator[str]:
    if is_unspaced(word):
        yield from pairs(word)
        yield from _HAN_CHARACTER.findall(word)
        # A Korean word may be one syllable and a particle.
        yield word[0]
        return
    pieces = parts(word)
    if len(pieces) > 1:
        yield joined(word)
        yield from map(joined, _enclosed(word))
    for piece in pieces:
        yield from forms(piece[:LONGEST_TERM])


def _enclosed(word: str) -> Iterator[str]:
    """The identifiers inside a link, a path or a file's name: a-17 in orders/a-17.pdf."""
    for piece in _SEPARATOR.split(word):
        for inner in dict.fromkeys((piece, _EXTENSION.sub("", piece))):
            if inner != word and _JOINER.search(inner) and _CODE_OR_ADDRESS.search(inner):
                yield inner


def is_unspaced(word: str) -> bool:
    return bool(_IS_UNSPACED.match(word))


def pairs(run: str) -> list[str]:
    """Where no spaces show the words, any two characters in a row may be one."""
    return [run[i : i + 2] for i in range(max(1, len(run) - 1))]


def parts(word: str) -> list[str]:
    return _JOINER.split(word)


def joined(word: str) -> str:
    """One term for a whole identifier, however it is punctuated."""
    return stem("".join(parts(word))[-LONGEST_TERM:])


@lru_cache(maxsize=20_000)
def forms(word: str) -> tuple[str, ...]:
    """A word's stem, and what is left when particles are taken off its front."""
    found = [stem(word)]
    while len(word) > 3 and word[0] in _PARTICLES and len(found) <= 3:
        word = word[1:]
        found.append(word)
    return tuple(found)


def stem(word: str) -> str:
    if not word.isalpha():
        return word
    word = _STRETCHED.sub(r"\1\1", word)
    return str(_stemmer.stemWord(BASE_FORMS.get(word, word)))


def key(term: str) -> str | None:
    """A term's first letters, which survive most endings and many typos."""
    start = term[:KEY_LETTERS]
    return f"{start}_" if len(start) == KEY_LETTERS and not start[-1].isdigit() else None


def is_variant(a: str, b: str) -> bool:
    """Whether two terms differ only by an ending, or by a slip of the finger."""
    if len(a) > len(b):
        a, b = b, a
    if len(a) < KEY_LETTERS or any(map(str.isdigit, a + b)):
        return False
    same = next((i for i in range(len(a)) if a[i] != b[i]), len(a))
    if same == len(a) or (same > KEY_LETTERS and same >= len(a) - 2):
        return True
    if len(b) == KEY_LETTERS:
        return False
    missed, swapped = a[:same] + b[same] + a[same:], a[:same] + a[same : same + 2][::-1]
    mended = (missed, swapped + a[same + 2 :])
    if len(a) < 6:
        return b in mended
    # A typo can keep the stemmer from taking an ending off.
    return b.startswith(mended) or a[same + 1 :] == b[same + 1 :]

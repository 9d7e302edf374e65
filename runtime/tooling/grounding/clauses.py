"""Cuts text into sentences, clauses and words, and notes which words are denied."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pagefault.memory_tiers.search.terms import fold, is_unspaced, pairs, parts, stem, words
from pagefault.runtime.tooling.grounding import vocabulary as v
from pagefault.runtime.tooling.grounding.times import CLOCK, Day, take_days

_SENTENCE_END = re.compile(r"(?<=[.!?؟।])(?<!\b[DM]r\.)(?<!\b[ie]\.[eg]\.)\s|(?<=。)|\n")
_BREAK = re.compile(
    r"([;()\[\]|—–、،]|,(?!\d)|\s-\s|\s(?:and|but|so|because|plus|und|aber|et|mais|pero|и|но)\s)"
)
_ASIDES = ("(", "[", "—", "–", "-", "so")
_LABEL = re.compile(r"\W{0,4}((?:[^\W\d]{1,30}[ /'-]?){1,3}?)\**:(?!//)")
_HALF_OF_DAY = re.compile(r"\b([ap])\.m\.", re.I)
_IDIOMS = [
    (re.compile(r"n['’]t\b", re.I), " not"),
    (re.compile(r"(?<!m )(?<!get )\bused to\b", re.I), "formerly"),
    (re.compile(r"\bpassed away\b", re.I), "died"),
    (re.compile(r"\binformation\b", re.I), "info"),  # Or its stem would be the action "inform".
]
_LONG_NUMBER = re.compile(r"(?<![\w.])\d(?:[ ()-]{0,2}\d){6,30}(?!\w)")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3})")
_ADDRESS = re.compile(r"@|\w\.[^\W\d]{2}|^(?=.{5})[^\W\d]+-?\d")
_NUMBER_OR_LETTERS = re.compile(r"\d+(?:\.\d+)?|[^\d.]+")
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
_CAPITALIZED = re.compile(r"(?<=\s)[^\W\d_a-z]\w+|\b[A-Z]{3,}\b")
_LISTED = re.compile(f"({'|'.join(sorted(v.UNSPACED, key=len, reverse=True))})")
_SCRIPTS = re.compile("([\u3041-\u309f]+)|([\u3400-\u9fff])|([^\u3041-\u309f\u3400-\u9fff]+)")
_LONGEST_PARTICLE = 3

Gist = tuple[frozenset[tuple[str, bool | None]], tuple[Day, ...]]
"""Equal for clauses that say the same."""


class Word(NamedTuple):
    term: str
    kind: Literal["word", "label", "name", "number", "hour", "address"] = "word"
    denied: bool | None = False
    """None where the wording leaves it open."""

    @property
    def is_number(self) -> bool:
        return self.kind in ("number", "hour")

    def agrees(self, other: "Word") -> bool:
        return self.denied == other.denied or None in (self.denied, other.denied)

    @property
    def weight(self) -> float:
        """Without spaces, a word comes in several pieces."""
        return 0.5 if is_unspaced(self.term) else 1


@dataclass(frozen=True)
class Clause:
    text: str
    joint: str
    """What stands between it and the clause before. Empty at the start of a sentence."""
    spelled: tuple[str, ...]
    """Every word, folded."""
    stems: frozenset[str]
    words: tuple[Word, ...]
    """Without function words and negations."""
    days: tuple[Day, ...]
    has_negation: bool

    @property
    def content(self) -> list[Word]:
        return [word for word in self.words if word.term not in _NO_CONTENT]

    @property
    def is_aside(self) -> bool:
        return self.joint in _ASIDES

    @property
    def directs(self) -> bool:
        """Whether it may bear on what the agent does, beyond what it knows."""
        unlabelled = self.stems - {word.term for word in self.words if word.kind == "label"}
        return bool(unlabelled & v.CONDUCT or self.stems & (v.REPLIES | v.STANDING))

    @property
    def gist(self) -> Gist:
        return frozenset((word.term, word.denied) for word in self.words), self.days


_NO_CONTENT = v.FRAMING | v.REPLIES | v.STANDING | v.REPEATS


def split_sentences(text: str) -> list[str]:
    plain = _HALF_OF_DAY.sub(r"\1m", unicodedata.normalize("NFKC", text))
    plain = re.sub(r"([!?])(?=[^\x00-\x7f])", r"\1 ", plain)
    return [sentence.strip() for sentence in _SENTENCE_END.split(plain) if sentence.strip()]


def clauses(text: str) -> list[Clause]:
    return [clause for sentence in split_sentences(text) for clause in clauses_of(sentence)]


def clauses_of(sentence: str) -> list[Clause]:
    for idiom, plain in _IDIOMS:
        sentence = idiom.sub(plain, sentence)
    pieces = ["", *_BREAK.split(ungrouped(sentence))]
    found: list[Clause] = []
    in_doubt = False
    for joint, text in zip(map(str.strip, pieces[::2]), pieces[1::2], strict=True):
        # A "no" may or may not reach on through a list.
        in_doubt &= joint in (",", "and", "、", "und", "et", "и")
        clause = _clause(text.strip(), joint, in_doubt)
        in_doubt |= clause.has_negation or bool(clause.stems & v.INTOLERANCES)
        if clause.spelled or clause.days:
            found.append(clause)
    return found


def terms_of(text: str) -> Iterator[str]:
    return map(stem, _spelled(text))


def ungrouped(text: str) -> str:
    """With the digits of each long number in one run."""
    return _LONG_NUMBER.sub(_in_one_run, text)


def _in_one_run(number: re.Match[str]) -> str:
    is_date = re.match(r"\d{4}-\d\d-\d\d(?!\d)", number[0])
    return number[0] if is_date else re.sub(r"\D", "", number[0])


def _clause(text: str, joint: str, in_doubt: bool) -> Clause:
    rest, days = take_days(text)
    label = set(_spelled(match[1])) if (match := _LABEL.match(rest)) else set()
    names = {fold(name) for name in _CAPITALIZED.findall(rest) if name[0].isupper()}
    hours = {str(int(match["hour"])) for match in CLOCK.finditer(rest)}
    rest = CLOCK.sub(lambda m: f" {m['hour']} {(m['minute'] or '').lstrip('0')} ", rest)
    spelled = tuple(_spelled(rest))
    stems = frozenset(map(stem, spelled))
    found: list[Word] = []
    denied, negated_at = False, None
    for spelling in spelled:
        term = stem(spelling)
        if spelling in v.NEGATIONS or term in v.AVERSIONS:
            denied, negated_at = not denied, len(found)
            found = [word._replace(denied=None) for word in found]
        elif spelling in v.CLOSING_NEGATIONS and found:
            negated_at, found = len(found), [word._replace(denied=True) for word in found]
        elif spelling not in v.FUNCTION_WORDS:
            word = Word(term, denied=denied or (None if in_doubt else False))
            if _ADDRESS.search(spelling):
                word = word._replace(term=spelling, kind="address")
            elif spelling[0].isdigit():
                word = word._replace(kind="hour" if spelling in hours else "number")
            elif spelling in label or spelling in names:
                word = word._replace(kind="label" if spelling in label else "name")
            found.append(word)
    if denied and all(word.term in _NO_CONTENT for word in found[negated_at:]):
        found = [word._replace(denied=True) for word in found]
    if stems & v.INTOLERANCES:
        found = [w if w.term in v.INTOLERANCES else w._replace(denied=None) for w in found]
    return Clause(text, joint, spelled, stems, tuple(found), days, negated_at is not None)


def _spelled(text: str) -> Iterator[str]:
    for word in words(_ORDINAL.sub("", _THOUSANDS.sub("", text))):
        if is_unspaced(word):
            yield from _cut(word)
        elif word in v.FUNCTION_WORDS or _ADDRESS.search(word):
            yield word
        else:
            pieces = [word] if word.replace(".", "").isdigit() else parts(word)
            for piece in (each for p in pieces for each in _NUMBER_OR_LETTERS.findall(p)):
                yield (piece.lstrip("0") or "0") if piece.isdigit() else v.NUMBERS.get(piece, piece)


def _cut(run: str) -> Iterator[str]:
    if "\uac00" <= run[0] <= "\ud7a3":
        # Korean has spaces, and puts its endings on the word.
        yield next((word for word in (run, run[:3], run[0]) if word in v.UNSPACED), run[:2])
        return
    for place, piece in enumerate(_LISTED.split(run)):
        if place % 2:
            yield piece
            continue
        for hiragana, han, other in _SCRIPTS.findall(piece):
            if len(hiragana) > _LONGEST_PARTICLE or not hiragana:
                yield from pairs(hiragana or han or other)

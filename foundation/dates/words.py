"""Turns the date words of a text, in any known language, into the English that `phrases` reads."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from pagefault.foundation.dates.periods import HOLIDAYS, MONTHS, SEASONS, WEEKDAYS

UNKNOWN = "_"
UNITS = ("minute", "hour", "day", "weekend", "week", "month", "quarter", "year")
NEAR_DAYS = {"ereyesterday": -2, "yesterday": -1, "today": 0, "tomorrow": 1, "overmorrow": 2}

# No phrase is a date without one of these, or a year.
ANCHORS = frozenset((*MONTHS, *WEEKDAYS, *SEASONS, *HOLIDAYS, *UNITS, *NEAR_DAYS))
_LISTS = {
    "months": MONTHS,
    "weekdays": WEEKDAYS,
    "seasons": SEASONS,
    "numbers": tuple(map(str, range(1, 32))),
}
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
YEAR = re.compile(r"(?:19|20)\d\d(?!\d)")
_SAME_LENGTH = str.maketrans("İ’ёЁ–—：０１２３４５６７８９", "i'ее--:0123456789")
_NUMBERS = (
    (r"0?(\d\d?)(?:st|nd|rd|th|er|e|ste|de|º|o|-?го|-е)", r"\1th"),
    (r"(\d\d?)(?:th)?-(\d\d?)(?:th)?", r"\1 to \2"),
    (r"(\d{4})-(\d{4})", r"\1 to \2"),
    (r"(\d{4})г", r"\1 year"),
    (r"q([1-4])", r"\1th quarter"),
    (r"(\d\d?(?::\d\d)?)([ap])\.?m", r"\1 \2m"),
    (r"(\d\d?)\.(\d\d)([ap]m)", r"\1:\2 \3"),
    (r"(\d\d?)[hu](\d\d)", r"\1:\2"),
    (r"(\d\d?)[hu]", r"\1 oclock"),
    (r"([\d:./-]{3,10})", r"\1"),
)
_LEADS_TO_A_DATE = frozenset(
    ("in", "since", "before", "after", "until", "between", "from", "early", "mid", "late", "last")
)
_NOT_A_YEAR_BEFORE = frozenset(
    ("$", "€", "£", "%", "x", "×", "usd", "eur", "euro", "euros", "dollars", "pounds", "km", "kg")
)


class Word(NamedTuple):
    meaning: str
    start: int
    end: int


@dataclass(eq=False)
class Language:
    meanings: dict[tuple[str, ...], str] = field(default_factory=dict)
    longest: dict[str, int] = field(default_factory=dict)
    """The most tokens in a phrase, by its first one."""
    anchors: set[str] = field(default_factory=set)
    vocabulary: set[str] = field(default_factory=set)
    doubtful: set[str] = field(default_factory=set)
    alone: set[str] = field(default_factory=set)

    def learn(self, spelling: str, meaning: str) -> None:
        tokens = (spelling,) if spelling.isalpha() and spelling < "\u3040" else _tokens(spelling)
        self.meanings.setdefault(tuple(tokens), meaning)
        self.longest[tokens[0]] = max(len(tokens), self.longest.get(tokens[0], 0))
        if len(tokens) == 1:
            self.vocabulary.add(tokens[0])
        if not (ANCHORS.isdisjoint(meaning.split()) or meaning.startswith("every ")):
            self.anchors.add(max(reversed(tokens), key=lambda t: len(t) * t.isalpha()))

    def abbreviated(self, token: str, among: tuple[str, ...]) -> str:
        """ "févr", "thurs": the one name that begins so."""
        names = {
            meaning
            for (first, *_), meaning in self.meanings.items()
            if meaning in among and first.startswith(token)
        }
        return names.pop() if len(names) == 1 and len(token) >= 3 else UNKNOWN


def translations(text: str, *, whole: bool) -> Iterator[tuple[Language, list[Word]]]:
    """One for each language that could hold a date here, the likeliest first.

    `whole` says that all the text is meant as a date, so that no word is in doubt.
    """
    folded = (text if text.isascii() else text.translate(_SAME_LENGTH)).lower()
    spaced = folded.isascii() or max(folded) < _UNSPACED[0]
    present = set(_token(spaced).findall(folded))
    has_year = bool(YEAR.search(folded))
    languages = _languages(latin=spaced and not re.search("[а-я]", folded))
    if not (whole or has_year) and all(each.anchors.isdisjoint(present) for each in languages):
        return
    votes = {each: len((each.vocabulary & present) - each.doubtful) for each in languages}
    most, tokens = max(votes.values()), list(_token(spaced).finditer(folded))
    claimed: dict[str, int] = {}
    for rank, language in enumerate(sorted(languages, key=lambda each: -votes[each])):
        anchors = language.anchors & present
        likeliest = votes[language] == most and (rank == 0 or not votes[languages[0]])
        if not (whole or likeliest or language is languages[0]):
            anchors -= language.doubtful
        # "November" belongs to the language that most of the other words are in.
        unclaimed = [
            a for a in anchors if claimed.setdefault(a, votes[language]) == votes[language]
        ]
        if whole or unclaimed or (has_year and (rank == 0 or 0 < votes[language] == most)):
            words = _translated(tokens, language, whole=whole)
            if not whole:
                words = _without_doubts(words, text, language, likeliest=likeliest)
            yield language, words


def _tokens(text: str) -> list[str]:
    return _token(text.isascii() or max(text) < _UNSPACED[0]).findall(text)


@cache
def _token(spaced: bool) -> re.Pattern[str]:
    """A word, or else all of INV-2024-03-05, $2023 or may.txt, so that no date is found in them.

    Each Chinese or Japanese character is one. Their ranges are slow to compile.
    """
    but = "" if spaced else _UNSPACED
    alnum, letter = rf"[^\W_{but}]", rf"[^\W\d_{but}]"
    return re.compile(
        rf"{letter}++(?![-/._@]?[0-9]|[/._@]{letter})|mid(?=-)"
        rf"|[$€£#/]?{alnum}++(?:[-/.:_@+]{alnum}++)*+|\S"
    )


def _translated(tokens: list[re.Match[str]], language: Language, *, whole: bool) -> list[Word]:
    spelled = [token[0] for token in tokens]
    words: list[Word] = []
    at = 0
    while at < len(spelled):
        token, length, meaning = spelled[at], 1, None
        if (
            words
            and words[-1].meaning == UNKNOWN
            and token.isalpha()
            and token not in language.longest
        ):
            at += 1
            continue
        for count in range(language.longest.get(token, 0), 0, -1):
            if meaning := language.meanings.get(phrase := tuple(spelled[at : at + count])):
                length = len(phrase)
                break
        if not meaning:
            previous = words[-1].meaning if words else ""
            meaning = _unlisted(token, previous, spelled[at + 1 : at + 3], language, whole=whole)
        if meaning != "the" and (meaning != UNKNOWN or not words or words[-1].meaning != UNKNOWN):
            start, end = tokens[at].start(), tokens[at + length - 1].end()
            words += [Word(part, start, end) for part in meaning.split()]
        at += length
    return words


def _unlisted(token: str, previous: str, ahead: list[str], language: Language, whole: bool) -> str:
    """Numbers, abbreviations and punctuation. Nothing, for a mark that a date may hold."""
    if token.isalpha():
        if whole:
            name = language.abbreviated(token, MONTHS)
            return language.abbreviated(token, WEEKDAYS) if name == UNKNOWN else name
        dated = previous.isdigit() and any(map(YEAR.fullmatch, ahead))
        return language.abbreviated(token, MONTHS) if dated else UNKNOWN
    following = ahead[0] if ahead else ""
    if token == "-":
        return "to"
    if token == ",":
        return "" if whole or previous in WEEKDAYS or YEAR.fullmatch(following) else UNKNOWN
    if token == ".":
        # "8. Mai" and "Sept. 8", but not "I am 25. May I ask?"
        day = previous.isdigit() and len(previous) <= 2 and following not in ("may", "march")
        return "" if whole or day or (previous in MONTHS and following[:1].isdigit()) else UNKNOWN
    if token.isdecimal():
        return str(int(token)) if len(token) <= 4 else UNKNOWN
    if not whole and re.match(r"\d{4}-\d\d-\d\dt\d\d:", token):
        return token[:10]
    for pattern, meaning in _NUMBERS if token[-1].isdigit() or token[0].isdigit() else ():
        if match := re.fullmatch(pattern, token):
            return match.expand(meaning)
    return UNKNOWN


def _without_doubts(
    words: list[Word], text: str, language: Language, likeliest: bool
) -> list[Word]:
    """Takes the meaning from "this may help", "ich bin hier" and "in 2000 words"."""
    kept = list(words)
    for at, (meaning, start, end) in enumerate(words):
        if meaning == UNKNOWN:
            continue
        spelled = text[start:end]
        if spelled.lower() in language.doubtful:
            english = language is _languages(latin=True)[0]
            sure = _stands_as_a_date(words, at, text) if english else likeliest
        elif meaning[0].isdigit() and len(meaning) >= 4:
            sure = not _is_a_quantity(
                meaning, text[max(0, start - 8) : start], text[end : end + 30]
            )
        else:
            continue
        if not sure:
            kept[at] = Word(UNKNOWN, start, end)
    return kept


def _stands_as_a_date(words: list[Word], at: int, text: str) -> bool:
    word = words[at]
    earlier, previous = ["", "", *(each.meaning for each in words[max(0, at - 2) : at])][-2:]
    following = words[at + 1] if at + 1 < len(words) else Word("", 0, 0)
    if following.meaning[:1].isdigit() and text[following.start].isdigit():
        if len(following.meaning) > 2:  # A year, or "5th".
            return True
        word = word._replace(end=following.end)
    return (
        text[word.start].isupper()
        or previous in _LEADS_TO_A_DATE
        or previous.endswith("th")
        or (previous == "of" and earlier.endswith("th"))
        or (previous.isdigit() and earlier in _LEADS_TO_A_DATE)
        or (previous in ("to", "and") and earlier in MONTHS)
        or (previous in ("this", "next") and word.meaning in SEASONS)
        or not text[word.end : word.end + 2].strip()[:1].isalpha()
    )


def _is_a_quantity(number: str, before: str, after: str) -> bool:
    following = next(iter(_tokens(after.lower())), "")
    if before.lower().endswith(("version ", "release ", "build ")):
        return True
    if following in _NOT_A_YEAR_BEFORE:
        return True
    # "The 2023 results" are of a year, but "2000 words" and "2048 bits" are counted.
    if not number.isdigit() or 2001 <= int(number) <= 2039:
        return False
    plural = len(following) > 3 and following.isascii() and following.endswith("s")
    return plural or (before.lower().endswith(" of ") and int(number) % 50 == 0)


@cache
def _languages(*, latin: bool) -> list[Language]:
    from pagefault.foundation.dates.languages import IN_LATIN_SCRIPT, IN_OTHER_SCRIPTS

    if latin:
        return [_language(entries) for entries in IN_LATIN_SCRIPT]
    return [*_languages(latin=True), *map(_language, IN_OTHER_SCRIPTS)]


def _language(entries: str) -> Language:
    language, accented = Language(), []
    for entry in entries.split(";"):
        meaning, _, listed = entry.strip().partition(": ")
        items = [item.strip() for item in listed.split(",")]
        if meaning in ("doubtful", "alone", "common"):
            getattr(language, "vocabulary" if meaning == "common" else meaning).update(items)
            continue
        for meant, item in zip(_LISTS.get(meaning, [meaning] * len(items)), items, strict=False):
            for spelling in (each for way in item.split("/") for each in _spellings(way)):
                language.learn(spelling, meant)
                accented += [(spelling, meant)] if "\x7f" < max(spelling) < "\u0250" else []
    # People leave accents out. These come last, so that they displace no listed word.
    for spelling, meant in accented:
        bare = unicodedata.normalize("NFD", spelling).encode("ascii", "ignore").decode()
        language.learn(bare, meant)
    return language


def _spellings(pattern: str) -> list[str]:
    head, bracket, rest = pattern.partition("(")
    endings, _, tail = rest.partition(")")
    if not bracket:
        return [pattern]
    return [head + ending + more for ending in endings.split("|") for more in _spellings(tail)]

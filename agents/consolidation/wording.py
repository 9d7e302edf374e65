"""Whether a text says a phrase, in any language and however its words are inflected, and which of
a message's words are the user's own."""

import re
from functools import cached_property

from pagefault.memory_tiers.items.erased import ERASED
from pagefault.memory_tiers.search.english import STOP_WORDS
from pagefault.memory_tiers.search.terms import content_terms, terms, words

_MOST = 2 / 3

_THOUSANDS = re.compile(r"(?<=\d)[,.\u00a0\u202f' ](?=\d{3}(?!\d))")
_DIGITS = re.compile(r"\d+")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|[。！？\n]")
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMBERS = {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())}
_IN_THOUSANDS = re.compile(r"\b(\d{1,4})k\b", re.IGNORECASE)
_ENDINGS = tuple("aeiouys" + "аеиоуыэюяьіє" + "αεηιουωσ" + "ةه")
"""The last letters of words whose ending may give way to another, as in Москва and Москве."""
_LONGEST_ENDING = 6
_ENGLISH_SHARE = 1 / 3

_FENCED = re.compile(r'(```|~~~|""").*?(?:\1|\Z)', re.DOTALL)
_TAGGED = re.compile(r"<([A-Za-z][\w-]{0,30})(?: [^<>\n]{0,200})?>.*?(?:</\1>|\Z)", re.DOTALL)
_QUOTED = re.compile(
    r'"[^"]*+"|[“„][^“”„]*+[”“]|«[^«»]*+»|「[^「」]*+」'
    r"|(?<!\w)['‘](?:[^'‘’\n]|(?<=\w)['’](?=\w))*+['’]"
)
_LONGEST_QUOTED_NAME = 20
_HEADER = re.compile(r"(?i)\s*(?:(?:from|to|subject|sent):|[-=_]{3}|dear\b|on .{0,80} wrote:)")
_OUTSIDE_TEXT = (
    r"e-?mail|mail|article|page|site|text|message|letter|post|review|document|file|readme|"
    r"transcript|snippet|prompt|comment|memo|summar\w*|translat\w*|proofread|rewrite|past(?:e|ed)|"
    r"forward\w*|found|received|wrote|writes|says|said|sent|reads|"
    r"übersetz\w*|nachricht|tradu\w*|r[ée]sum\w*|correo|mensaje|texto?e?|письм\w*|текст\w*|перев\w*"
)
_NAMES_OUTSIDE_TEXT = re.compile(rf"(?i)\b(?:{_OUTSIDE_TEXT})\b|邮件|翻译|总结|メール|翻訳|要約")
_POINTS = re.compile(r"(?i)\b(?:this|these|here|following|below)\b")
_HANDS_OVER = re.compile(
    r"(?i)\b(?:summari[sz]e|translate|proofread|rewrite|read|pasted|got|found|here|following)\b"
)
_POINTS_BACK = re.compile(
    r"(?i)\babove\b|\b(?:summari[sz]e|translate|proofread) (?:this|that|it)\b"
)
_OF_ONESELF = re.compile(
    r"(?i)\b(?:remember|from now on|about me|about myself|(?:my|some|few|ground) "
    r"(?:rules|preferences|instructions|details))\b"
)
_COLON = re.compile(r":(?=\s|$)|：")
_FULL_STOP = re.compile(r"[.!?。]\s")


class Wording:
    def __init__(self, text: str) -> None:
        self.text = text.replace(ERASED, " ")

    @cached_property
    def terms(self) -> set[str]:
        return set(terms(self.text))

    @cached_property
    def sentences(self) -> list["Wording"]:
        return [Wording(each) for each in _SENTENCE_END.split(self.text) if each.strip()]

    def says(self, phrase: str, share: float = _MOST) -> bool:
        """Whether it has every number of the phrase, and this share of its words."""
        return self.has_numbers(phrase) and self.share_of(phrase) >= share

    def has_numbers(self, phrase: str) -> bool:
        return any(_numbers(each) <= self._numbers for each in (_THOUSANDS.sub("", phrase), phrase))

    def share_of(self, phrase: str) -> float:
        phrase = _THOUSANDS.sub("", phrase)
        wanted = content_terms(phrase) or set(terms(phrase))
        return sum(map(self._has, wanted)) / len(wanted) if wanted else 0

    def _has(self, term: str) -> bool:
        if term in self.terms or _NUMBERS.get(term) in self._numbers:
            return True
        if not term.isalpha():
            # "5km" may be written apart, but "flat7" is not said by any 7.
            units = set(terms(_DIGITS.sub(" ", term)))
            return bool(_DIGITS.search(term)) and self.has_numbers(term) and units <= self.terms
        if term.isascii() and self._is_english:
            return False
        return any(_is_inflection(word, term) for word in self._by_start.get(term[:2], ()))

    @cached_property
    def _numbers(self) -> set[str]:
        spelled = {number for word, number in _NUMBERS.items() if word in self._words}
        thousands = {f"{number}000" for number in _IN_THOUSANDS.findall(self.text)}
        return _numbers(self.text) | _numbers(_THOUSANDS.sub("", self.text)) | spelled | thousands

    @cached_property
    def _words(self) -> list[str]:
        return words(self.text)

    @cached_property
    def _is_english(self) -> bool:
        return sum(word in STOP_WORDS for word in self._words) >= len(self._words) * _ENGLISH_SHARE

    @cached_property
    def _by_start(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for word in self._words:
            found.setdefault(word[:2], set()).add(word)
        return found


def _numbers(text: str) -> set[str]:
    return {digits.lstrip("0") or "0" for digits in _DIGITS.findall(text)}


def _is_inflection(word: str, base: str) -> bool:
    same = next((at for at, letter in enumerate(base) if word[at : at + 1] != letter), len(base))
    lost, gained = len(base) - same, len(word) - same
    if same < 3:
        return (lost, gained) == (1, 1) and base.endswith(_ENDINGS) and not base.isascii()
    if not lost:
        return gained <= min(_LONGEST_ENDING, same)
    return lost <= 2 and gained <= min(_LONGEST_ENDING, same - 1) and base.endswith(_ENDINGS)


def own_words(text: str) -> str:
    """Without fences, tags, quotations, and all that follows "Here is the email:" or a header. In
    doubt, it was pasted."""
    text = _TAGGED.sub("\n", _FENCED.sub("\n", text))
    text = _QUOTED.sub(lambda q: q[0] if len(q[0]) <= _LONGEST_QUOTED_NAME else " ", text)
    lines = [line for line in text.splitlines() if line.strip() and line.lstrip()[0] != ">"]
    if len(lines) > 1 and _POINTS_BACK.search(lines[-1]):
        return lines[-1]
    own = []
    for line in lines:
        if _HEADER.match(line):
            break
        if (end := _end_of_introduction(line)) is not None:
            own.append(line[:end])
            break
        own.append(line)
    return "\n".join(own)


def _end_of_introduction(line: str) -> int | None:
    """Where the line begins to give someone else's text."""
    start = 0
    for colon in _COLON.finditer(line):
        lead = _FULL_STOP.split(line[start : colon.start()])[-1]
        is_last = colon.end() >= len(line.rstrip())
        is_last = is_last and " " in lead.strip()  # Not "Update:".
        if (is_last or _NAMES_OUTSIDE_TEXT.search(lead)) and not _OF_ONESELF.search(lead):
            return colon.start()
        start = colon.end()
    start = 0
    for end in [*(stop.end() for stop in _FULL_STOP.finditer(line)), len(line)]:
        sentence, start = line[start:end], end
        points = _NAMES_OUTSIDE_TEXT.search(sentence) and _POINTS.search(sentence)
        if points and (end == len(line) or _HANDS_OVER.search(sentence)):
            return end
    return None

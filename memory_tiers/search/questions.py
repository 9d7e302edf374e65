"""Tells questions and requests from remarks and small talk, also as people type them: with no
capital and no question mark."""

import re
from collections.abc import Sequence

from pagefault.memory_tiers.search.english import (
    ABOUT_MEMORY,
    AUXILIARIES,
    FIRST_PERSON,
    IMPERATIVES,
    PLEASANTRY,
    POLITE_REQUEST,
    QUESTION_WORDS,
    SMALL_TALK,
    STOP_WORDS,
)
from pagefault.memory_tiers.search.terms import fold, words

LONGEST_QUERY = 2000
"""In characters. The rest of a query is not read."""
MARKS = ("?", "？", "؟")
SHORT_WORDS = 14
_SHORT_CHARS = 300
_LONGEST_FOREIGN = 7
"""In words. With no grammar to go by, a longer one may well be "when I was in Rome, ..."."""

_LONG_MESSAGE = 300
_OURS = FIRST_PERSON | {"we", "our", "us"}
_YOURS = frozenset(("you", "your", "yours", "u", "ya"))
_FOREIGN = frozenset(
    words("""
    wie wo wann wer wen wem warum welche welcher welches welchen wieviel woher wohin
    что как где когда кто почему сколько какой какая какое какие куда
    qué cuál cuándo dónde quién cuánto cuántos cuántas quel quelle quels combien pourquoi
    qual onde quem quanto quale hoe waar wanneer
    """)
)
_CONTRACTED = ("whats", "whos", "wheres", "whens", "hows")
OPENERS = QUESTION_WORDS | AUXILIARIES | _FOREIGN | {*_CONTRACTED}

_WH, _VERB = "|".join(QUESTION_WORDS), "|".join(AUXILIARIES)
_SUBJECT = "i|we|you|u|he|she|they"
_LEAD_IN = re.compile(r"(?:(?:so|and|but|ok|okay|hey|hi|oh|wait|btw|also|sorry|um|hm+)\b[ ,]*)*")
# By its word order, which "when i was there", "what a day it was" and "did my taxes" lack.
_WORDED_AS_ONE = re.compile(
    rf"(?:{'|'.join(_CONTRACTED)}|(?:{_WH})'s|is|are|does|was (?:ist|hat|habe?|war|sind))\b"
    rf"|(?:{_WH}) (?:{_VERB})\b"
    rf"|(?:what|which|whose|how) (?:(?!(?:{_SUBJECT}|an?|it)\b)\w+ ){{1,3}}(?:{_VERB})\b"
    rf"|(?:{_VERB}) (?:{_SUBJECT})\b"
    rf"|(?:tell me|remind me|i forg[eo]t) (?:about|{_WH})\b"
)
# A second clause: one with a subject before its verb, or after "since" or the like.
_CLAUSE = re.compile(
    rf"\b(?!(?:{_VERB}|{_WH})\b)\w+,? (?:i|we|he|she|they|im|ive)\b"
    r"|\b(?:since|because|given|now that|even though)\b|\w\w\w, (?:who|which|my|our)\b"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|(?<=[。！？])|\n")


def sentences(text: str) -> list[str]:
    return [sentence for piece in _SENTENCE_END.split(text) if (sentence := piece.strip())]


def is_question(sentence: str) -> bool:
    if sentence.endswith(MARKS):
        return True
    if len(sentence) > _SHORT_CHARS or sentence.endswith(("!", ":")):
        return False
    start = _without_lead_in(sentence)
    if _WORDED_AS_ONE.match(start):
        return True
    spelled = start.split()
    is_bare = 0 < len(spelled) <= _LONGEST_FOREIGN and "," not in start and start[-1] != "."
    return is_bare and spelled[0] in _FOREIGN


def ends_with_one(text: str) -> bool:
    """Only a short text is taken for a question without its mark."""
    text = text.strip()
    return text.endswith(MARKS) or (0 < len(text) <= _SHORT_CHARS and only_asks(text))


def only_asks(text: str) -> bool:
    """A short question and nothing else."""
    if len(text) > _SHORT_CHARS or not all(map(is_question, sentences(text))):
        return False
    start = _without_lead_in(text.strip())
    spelled = words(start)
    if not 0 < len(set(spelled)) <= SHORT_WORDS:
        return False
    return spelled[0] in OPENERS or bool(_WORDED_AS_ONE.match(start))


def has_a_clause(question: str) -> bool:
    """As in "Can I eat kiwi now that I take warfarin?", which also states something."""
    return bool(_CLAUSE.search(_without_lead_in(question)))


def is_small_talk(text: str) -> bool:
    """Nothing but greetings, thanks and stop words. "Who am I?" is more than that."""
    spelled = set(words(PLEASANTRY.sub("", fold(text[:LONGEST_QUERY]))))
    if spelled & FIRST_PERSON and spelled & QUESTION_WORDS:
        return False
    return not any(word[0].isalnum() for word in spelled - STOP_WORDS - SMALL_TALK)


def asks_memory(text: str) -> bool:
    """Whether a message asks for something that memory may hold. "That's great! How was yours?"
    has a question, but is conversation."""
    sentences = [
        s for s in _outer_sentences(text) if not is_small_talk(s) or ABOUT_MEMORY.search(fold(s))
    ]
    for sentence in sentences:
        folded, spelled = fold(sentence), words(sentence)
        opens = bool(spelled) and spelled[0] in OPENERS
        unmarked = len(sentences) == 1 and not sentence.endswith(("!", ".")) and opens
        if not (is_question(sentence) or is_command(spelled) or unmarked):
            continue
        if len(sentences) == 1 and _YOURS.isdisjoint(spelled):
            return True
        if _OURS.intersection(spelled) or ABOUT_MEMORY.search(folded):
            return True
        # Of another language, all that we can tell is that it asks.
        if POLITE_REQUEST.search(folded) or (
            (len(spelled) > 2 or not folded.isascii()) and STOP_WORDS.isdisjoint(spelled)
        ):
            return True
    return False


def buried_question(text: str) -> str:
    """The last question at either end of a long message, which the rest would drown out."""
    if len(text) <= _LONG_MESSAGE:
        return ""
    return next((s for s in reversed(_outer_sentences(text)) if is_question(s)), "")


def _outer_sentences(text: str) -> list[str]:
    """Of a long text, those at either end."""
    if len(text) > 2 * LONGEST_QUERY:
        text = f"{text[:LONGEST_QUERY]}\n{text[-LONGEST_QUERY:]}"
    return sentences(text)


def is_command(spelled: Sequence[str]) -> bool:
    return next((word for word in spelled if word != "please"), "") in IMPERATIVES


def _without_lead_in(text: str) -> str:
    return _LEAD_IN.sub("", fold(text).lstrip("¿"), count=1)

"""The mark that an erasure leaves, and how a text that comes again is known by what is left of it.

No hash of an erased text is kept, since it would confirm a guess. What is left, such as
"My PIN is [erased]", fits every guess alike.
"""

import re
from pathlib import Path
from uuid import uuid4

from sqlmodel import col

from pagefault.foundation.tables.memory import ItemRow

ERASED = "[erased]"
ERASED_SUMMARY = "[The summary of later messages was erased. page_in on its ref lists them.]"

_VERSION_AT = 14
_CHARS_FOR_EACH_KEPT = 8
_ENDINGS = re.compile(r"( [\da-f]{6})+$")


def fits(erased: str, text: str) -> bool:
    """Whether erasing parts of the text could have left this erased form."""
    first, *pieces = (" ".join(piece.split()) for piece in erased.split(ERASED))
    text = " ".join(text.split())
    if not pieces:
        return first == text
    place, end = len(first), len(text) - len(pieces[-1])
    if place > end or not (text.startswith(first) and text.endswith(pieces[-1])):
        return False
    for piece in pieces[:-1]:
        if (found := text.find(piece, place, end)) < 0:
            return False
        place = found + len(piece)
    return True


def is_erased_form_of(erased: str, text: str) -> bool:
    """It fits, and enough is left of it to tell the text from others without knowing its place."""
    kept = len(erased.replace(ERASED, "").strip())
    return ERASED in erased and len(text) <= kept * _CHARS_FOR_EACH_KEPT and fits(erased, text)


def kept_unique(erased: str) -> str:
    """For a column in which no two values may be the same."""
    return f"{erased} {uuid4().hex[:6]}"


def may_have_been(erased: str, path: str) -> bool:
    """Whether this is what erasures could have left of a file's path."""
    return ERASED in erased and (fits(erased, path) or fits(_ENDINGS.sub("", erased), path))


def id_in_place_of_hash() -> str:
    """A random UUID, of the version that is left to applications."""
    id = str(uuid4())
    return f"{id[:_VERSION_AT]}8{id[_VERSION_AT + 1 :]}"


def _of_version(version: int) -> str:
    return f"________-____-{version}___-____-____________"


HASHED_ID, REPLACED_ID = _of_version(5), _of_version(8)
"""Patterns for LIKE: an id that may be a hash of its text, and one that has taken its place."""
HAS_ERASED_TEXT = col(ItemRow.text).contains(ERASED)


def file_mark(path: Path) -> str:
    """Stands for the hash of a document that was erased from, until its file is written again."""
    return f"{ERASED} {path.stat().st_mtime_ns}"

"""What a passage names, and the titles by which others can name it. It is read from the passage
alone, with its citation, so it can be read again from the store."""

import posixpath
import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import chain, islice
from typing import NamedTuple
from urllib.parse import unquote

from pagefault.foundation.tables.memory import ItemRow
from pagefault.memory_tiers.items.erased import ERASED
from pagefault.memory_tiers.search.english import STOP_WORDS, TIME_WORDS
from pagefault.memory_tiers.search.terms import fold

LONGEST_READ = 2000
MOST_WORDS = 10
"""Of a key. A citation cuts a long heading short, and this is less than it keeps."""
_MOST_NAMES = 64
_LONGEST_NAME = 120


class Role(IntEnum):
    """Stored by number. Where a passage has one key in two roles, the greater is kept."""

    OPENER = 1
    """A word whose capital may only be that of a sentence."""
    NAME = 2
    LINK = 3
    HEADING = 4
    """A subheading, or the first part of a title."""
    TITLE = 5


class Mention(NamedTuple):
    key: str
    name: str
    role: Role


_UNSPACED = "\u0e01-\u0eff\u3041-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+|\d+")
_POSSESSIVE = re.compile(r"'s\b")
ARTICLES = frozenset({"the", "a", "an"})
_NO_NAMES = STOP_WORDS | TIME_WORDS | {"mr", "mrs", "ms", "dr", "dear", "hi", "see", "re", "please"}
_CURRENCIES = frozenset({"EUR", "USD", "GBP", "CHF", "JPY", "CAD", "AUD", "INR"})
_LONGEST_UNIT = 3

# Latin, Greek and Cyrillic.
_CAPITAL = "[{}]".format(
    "".join(c for c in map(chr, range(0x530)) if c.isupper()) + "\u1e00-\u1ef8"
)
_CAPITALIZED = rf"(?:(?:{_CAPITAL}|St|Mt|Mr|Mrs|Dr)\.(?!\w\w)|{_CAPITAL}\w*+(?:[-'’&]\w++)*+)"
_PARTICLE = " (?:of the|of|for|de la|de|del|della|der|di|da|du|la|le|van der|van|von|bin|al|&) "
_RUN = re.compile(rf"(?<!\w){_CAPITALIZED}(?:(?:{_PARTICLE}| |(?<=\.)){_CAPITALIZED}){{0,9}}")
_BETWEEN_NAMES = re.compile(r" (?:of the|of|for) |['’]s ")
_OPENS = re.compile(r"(?:^|[.!?:\n|])[\s\"“*_#>\[\]-]*$")
_CODE = re.compile(
    r"(?<![\w.@/+-])(?:[A-Za-z]{1,12}[-_/]?\d{3}[\w-]*+|[A-Z]++-\d[\w-]*+|[\w.+-]++@[\w-]++\.[\w.]*\w)"
)
_WIKI_LINK = re.compile(r"\[\[([^\[\]|\n]+)[^\[\]\n]*\]\]")
_LINK = re.compile(
    r"""\]\(<([^<>\n]+)>|\]\(([^()\s]+)|href=["']([^"'\n]+)|^\[[^\[\]\n]+\]: +(\S+)""", re.MULTILINE
)
_FILE = re.compile(r"(?<![\w./:@%-])[\w./%-]+\.[a-z][a-z\d]{1,3}(?![\w@(/])")
_PATH = re.compile(rf"https?://\S+|{_FILE.pattern}")
_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z\d]{0,7}$")
_ELSEWHERE = re.compile(r"[a-z]+:|//")

_POSITION = re.compile(
    r"(?:^|, )(?:(?:lines?|rows?|pages?|slides?|mail) \d[\d-]*|\$.*|[\d:-]+)(?=$|,|:)"
)
_AT_THE_START = re.compile(r"$|(?:lines?|page) 1\b")
_FIRST_LINE = re.compile(r"\s*(\w[^\n,;|{=]{2,80}(?<![.:]))\n")
_MAIL = re.compile(r"(?:(?:From|To|Cc|Bcc|Date): .*\n)+(?:Subject: (.*))?")
_REPLY = re.compile(r"^(?:(?:re|fwd?|aw|wg): *)+", re.IGNORECASE)
_FRONT_MATTER = re.compile(r"---\n(.*?)\n---", re.DOTALL)
_ALSO_CALLED = re.compile(r"^(?:title|aliases):(.*(?:\n *- .*)*)", re.MULTILINE)
_ASIDE = re.compile(r"\s*\([^()]*\)$")
_SUBTITLE = re.compile(r", |: | [-–—|] ")
_RANK = re.compile(r", (?:\w+ ){1,3}of ")
_NUMBERING = re.compile(r"^\d[\d._-]*[ ._-]+(?=[^\W\d])")


def words_of(text: str) -> list[str]:
    return _WORD.findall(_POSSESSIVE.sub("", fold(text)))


def key_of(name: str) -> str:
    """Equal for the spellings of a name: "The Café's" and "cafe", "INV-2041" and "inv_2041"."""
    words = words_of(name)
    start = len(words) > 1 and words[0] in ARTICLES
    return " ".join(words[start : start + MOST_WORDS])


def without_paths(text: str) -> str:
    """The words of a path or an address name no title: "index" in b/index.md."""
    return _PATH.sub(" | ", text)


def is_file(key: str) -> bool:
    return "/" in key


def named_in(text: str, document: str = "") -> list[Mention]:
    """The links, codes and names in a text. Relative paths start from `document`."""
    text = text[:LONGEST_READ]
    codes = (_mention(code, Role.NAME) for code in _CODE.findall(text))
    return _distinct(chain(_links(text, document), codes, _names(text)))


def titles_of(row: ItemRow) -> list[Mention]:
    """What a passage goes by: its file, its document's title and its own heading."""
    document = document_of(row)
    place = (row.source or "").removeprefix(document).removeprefix(", ")
    headings = [*filter(None, _POSITION.sub("", place).strip(" ,:").split(" > "))]
    stem = _EXTENSION.sub("", posixpath.basename(document))
    titles = [*headings[:1], *_declared_titles(row.text)]
    if not headings and _AT_THE_START.match(place):
        first = _MAIL.match(row.text) or _FIRST_LINE.match(row.text)
        titles += [first[1]] if first and first[1] else ()
    found = [each for title in (*titles, stem) for each in _forms(title, Role.TITLE)]
    found += (each for heading in headings[1:][-1:] for each in _forms(heading, Role.HEADING))
    # A number is no title, since any text may hold it. A link can still name the file.
    worded = (each for each in found if not each.key.replace(" ", "").isdigit())
    return _distinct(chain(_files(document, Role.TITLE), worded))


def document_of(row: ItemRow) -> str:
    return str((row.details or {}).get("document", "")) if row.kind == "chunk" else ""


def _mention(name: str, role: Role) -> Mention:
    return Mention(key_of(name), name.strip(), role)


def _distinct(found: Iterator[Mention]) -> list[Mention]:
    best: dict[str, Mention] = {}
    for each in found:
        key, name, role = each
        is_a_name = 1 < len(key) <= _LONGEST_NAME and key not in _NO_NAMES and ERASED not in name
        if is_a_name and (key not in best or role > best[key].role):
            best[key] = each
    return list(islice(best.values(), _MOST_NAMES))


def _names(text: str) -> Iterator[Mention]:
    for run in _RUN.finditer(text):
        words, start = run[0].split(" "), run.start()
        # As in "64 GB" and "2 Mar", which every invoice and every mail has.
        is_unit = len(run[0]) <= _LONGEST_UNIT and text[max(start - 2, 0) : start][:1].isdigit()
        is_label = len(words) == 1 and text.startswith(":", run.end())  # "Mobile: 0770"
        if is_unit or is_label or run[0] in _CURRENCIES:
            continue
        is_plain = words[0].isalpha() or len(words) > 1  # "E21" has its capital anywhere.
        opens = is_plain and bool(_OPENS.search(text, max(start - 8, 0), start))
        while words and words[0].lower().rstrip(".") in _NO_NAMES:
            words, opens = words[1:], False
        name = " ".join(words).removesuffix("'s").removesuffix("’s")
        yield _mention(name, Role.OPENER if opens and len(words) == 1 else Role.NAME)
        if len(parts := _BETWEEN_NAMES.split(name)) > 1:
            yield _mention(parts[0], Role.OPENER if opens and " " not in parts[0] else Role.NAME)
            yield from (_mention(part, Role.NAME) for part in parts[1:])
        if opens and len(words) > 2:  # "Called Ana Silva"
            yield _mention(name.partition(" ")[2], Role.OPENER)


def _links(text: str, document: str) -> Iterator[Mention]:
    pages = _WIKI_LINK.findall(text)
    targets = [unquote("".join(groups)) for groups in _LINK.findall(text)]
    for target in (*pages, *targets, *map(unquote, _FILE.findall(text))):
        if target in pages or not _ELSEWHERE.match(target):
            path, _, heading = target.partition("#")
            whole = posixpath.join(posixpath.dirname(document), path.partition("?")[0])
            yield from _files(posixpath.normpath(whole), Role.LINK) if path else ()
            yield _mention(heading, Role.LINK)
    yield from (_mention(page.partition("#")[0], Role.LINK) for page in pages)


def _files(path: str, role: Role) -> Iterator[Mention]:
    """With its folder too, which tells one index.md from another."""
    folder, file = posixpath.split(path)
    if stem := key_of(_EXTENSION.sub("", file)):
        yield Mention(f"/{stem}", file, role)
        if (parent := posixpath.basename(folder)) and ERASED not in parent:
            yield Mention(f"{key_of(parent)}/{stem}", file, role)


def _forms(title: str, role: Role) -> Iterator[Mention]:
    """Others write "Brand" for "Brand (play)", "McRae" for "McRae, Arkansas", and "Otto of Hoya"
    for "Otto, Count of Hoya"."""
    bare = _ASIDE.sub("", _REPLY.sub("", title))
    yield _mention(title, role)
    yield _mention(bare, role)
    yield _mention(_NUMBERING.sub("", bare), Role.HEADING)
    yield _mention(_SUBTITLE.split(bare)[0], Role.HEADING)
    yield _mention(_RANK.sub(" of ", bare), role)
    yield from (_mention(code, role) for code in _CODE.findall(title.replace("_", " ")))


def _declared_titles(text: str) -> Iterator[str]:
    if front := _FRONT_MATTER.match(text):
        for value in _ALSO_CALLED.findall(front[1]):
            listed = re.split(r"\n *- |," if value.lstrip()[:1] in "[-" else "\n", value)
            yield from (title.strip(" []\"'") for title in listed)

"""Values that are known as secrets by what stands before them."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from pagefault.foundation.credentials import MASK, judging
from pagefault.foundation.credentials.judging import Kind


class Found(NamedTuple):
    start: int
    end: int
    cue: int
    """A position in what gave it away, such as the colon after its name."""


NAME_END = r"pass(?:word|wd|phrase)?|pwd|secret|token|key(?:_base)?"

_QUOTED = re.compile(
    r"""[bru]?(?:"((?:[^"\\\n]|\\.){1,4000}+)"|'((?:[^'\\\n]|\\.|''){1,4000}+)')"""
)
_ESCAPED = re.compile(r"\\u([0-9a-fA-F]{4})")
_ASSIGNED = re.compile(
    rf"(?P<name>{NAME_END})(?P<closed>[\"']\]?)?[ \t]{{0,40}}?"
    r"(?P<sign>: ?(?:str|string) ?=|=>|:=|:(?!:)|=(?![=~])|>|(?<=[\"']),"
    r"|(?<=requirepass) |\n[ \t]{0,40}+value:)[ \t]{0,40}+",
    re.IGNORECASE,
)
_NAME_START = re.compile(r"(?:(?:api|access|secret|private) |(?<!\\)[\w.-]{0,60})$", re.IGNORECASE)
_LINE_START = re.compile(r"[ \t]*(?:[-+#>] *|\d+[:|\t] *|export |ENV |set )?")
_WHOLE_LINE = re.compile(r"([^\r\n]{1,4000}?)(?:[ \t]{1,40}+#[^\n]*+|[ \t]{0,40}+\r?)(?:\n|\Z)")
_IN_A_LINE = re.compile(r"[^\s\"'`\\,;&<>]{1,4000}+")
_ELEMENT = re.compile(r"([^<>\n]{1,4000}+)</")
_NEXT_VALUE = re.compile(r"\s{0,80}+\"value\": ?", re.IGNORECASE)
_CODE = re.compile(
    r"[$@]?[A-Za-z_][\w.:>-]*+(?:[(\[<](?:$|[\"'].*|.*[)\]>,(][!?;]?$)|[,;)]$)"
    r"|[$@]?[A-Za-z_]+(?:(?:\??\.|::|->)[A-Za-z_]\w*+)++(?:!|\):)?$|[*&!:][A-Za-z_-]+$|[(\[{`|>]\D*+$"
)
_CALL = re.compile(
    r"[$@]?(?:[A-Za-z_]{3,}+|[A-Za-z_]\w*[._][\w.]++)[(\[](?:[\w\"'$*\[{][^\n]{0,300}[)\],]|\s*$)"
)
_TYPE = re.compile(r"(?:\w+\.)*\w*(?:Private|Api|Secret)Key\w?[,()]?")
_TYPE_NAME = re.compile(
    r"[A-Z][A-Za-z]+(?:Str|String|Field|Type|Hash|Input|Mgr|Manager|ClientSecret)"
)
_DOTTED = re.compile(r"\w++(?:\.\w++)++")
_SNAKE_CASE = re.compile(r"[A-Za-z]*+\d*+(?:_[A-Za-z]*+\d*+)++")
_SECTION = re.compile(r"^\[[\w .:\"-]{1,80}+\]\s", re.MULTILINE)
_IN_ADDRESS = re.compile(r"://[^\s/:@\"]{0,200}+:(?!\d+[?#,;])([^\s/\"'\\<>]{1,200})@(?=[\w\[$])")
_IN_HEADER = re.compile(
    r"authorization[\"':= \]]{1,8}+(?:bearer|basic|token) (?P<named>[\w.~+/=-]{8,}+)"
    r"|\bbearer [\w.~+/=-]{20,}+",
    re.IGNORECASE,
)
_LOOK_BACK = 120
_SECTION_CHARS = 2000


def named_secrets(text: str) -> Iterator[Found]:
    for found in _IN_ADDRESS.finditer(text):
        if judging.is_secret(found[1], Kind.PASSWORD):
            yield Found(*found.span(1), found.start())
    for found in _IN_HEADER.finditer(text):
        value = found[0].rpartition(" ")[2].rstrip(".")
        kind = Kind.KEY if found["named"] else Kind.MAYBE
        if _is_login(value) or (judging.is_secret(value, kind) and not judging.is_words(value)):
            start = found.start() + found[0].rindex(" ") + 1
            cue = found.start() + len("authorization") if found["named"] else start
            yield Found(start, start + len(value), cue)
    done = 0
    for found in _ASSIGNED.finditer(text):
        if found.start() >= done and (span := _Assignment(found).secret()):
            done = span[1]
            yield Found(*span, found.start("sign"))


def _character(escaped: re.Match[str]) -> str:
    return chr(int(escaped[1], 16))


def _is_login(encoded: str) -> bool:
    """The user and password of HTTP's Basic scheme."""
    with suppress(ValueError):
        return bool(re.fullmatch(rb"[ -9;-~]*+:[ -~]*+", b64decode(encoded, validate=True)))
    return False


class _Assignment:
    """A name that may be a credential's, a sign such as `=`, and whatever follows."""

    def __init__(self, found: re.Match[str]) -> None:
        self._text, self._at, self._sign = found.string, found.end(), found["sign"]
        before = self._text[max(found.start() - _LOOK_BACK, 0) : found.start()].rpartition("\n")[2]
        start = _NAME_START.search(before[-64:])
        prefix = start[0] if start else ""
        self._name = prefix + found["name"]
        self._before = before.removesuffix(prefix)
        self._is_quoted = bool(found["closed"])
        self._is_spaced = found[0].endswith((" ", "\t"))

    def secret(self) -> tuple[int, int] | None:
        if not (kind := judging.kind_of(self._name)) or self._text.startswith(MASK, self._at):
            return None
        if self._sign == ">":
            found = _ELEMENT.match(self._text, self._at) if self._before.endswith("<") else None
            return found.span(1) if found and judging.is_secret(found[1], kind) else None
        if self._sign == "," and not self._before.endswith(("define('", 'define("')):
            if not (following := _NEXT_VALUE.match(self._text, self._at)):
                return None
            self._at = following.end()
        if quoted := _QUOTED.match(self._text, self._at):
            value = _ESCAPED.sub(_character, quoted[group := 1 if quoted[1] else 2])
            # In 'password: ' + name + '!', the quote ends a string.
            is_whole = value == value.strip() and not (value[0] in "+,)" and value[-1] in "+,([")
            is_secret = is_whole and judging.is_secret(value, self._sharpened(kind))
            return quoted.span(group) if is_secret else None
        return self._bare(self._sharpened(kind))

    def _sharpened(self, kind: Kind) -> Kind:
        """In SMTP_PASS=... or BOT_TOKEN=..., the name leaves no doubt."""
        if kind is Kind.MAYBE and self._is_variable():
            if self._name.endswith(("_PASS", "_PWD")):
                return Kind.PASSWORD
            if self._name.endswith(("_TOKEN", "SECRET")):
                return Kind.KEY
        return kind

    def _is_variable(self) -> bool:
        return self._name.isupper() and self._sign == "=" and not self._is_spaced

    def _bare(self, kind: Kind) -> tuple[int, int] | None:
        starts_line = _LINE_START.fullmatch(self._before) or "\n" in self._sign
        line = starts_line and not self._is_quoted and _WHOLE_LINE.match(self._text, self._at)
        if line and not re.search(r"\s|;\w+=|&\w+=", value := line[1]):
            may_be_words = self._is_setting() or not self._may_be_code(value)
        elif line and kind is Kind.PASSWORD and judging.is_words(value := line[1]):
            may_be_words = not self._before.strip()
        elif found := _IN_A_LINE.match(self._text, self._at):
            value = found[0].partition(")]")[0].rstrip(".:)]" if "{" in found[0] else ".:)]}")
            if self._is_quoted and not (kind is Kind.PASSWORD and value.isdigit()):
                return None
            may_be_words = self._is_setting() or ("-" in value and not self._is_spaced)
        else:
            return None
        if (judging.is_words(value) and not may_be_words) or self._is_code(value):
            return None
        return (self._at, self._at + len(value)) if judging.is_secret(value, kind) else None

    def _is_setting(self) -> bool:
        """It is written as no program would be: as a variable, an option, or in an INI file."""
        if self._is_variable() or self._name.startswith("--"):
            return True
        if self._sign != "=":
            return not self._sign.startswith((":", "="))
        if not self._is_spaced:
            return not self._before or self._before.endswith((";", "?", "&"))
        above = max(self._at - _SECTION_CHARS, 0)
        return not self._before and bool(_SECTION.search(self._text, above, self._at))

    def _may_be_code(self, value: str) -> bool:
        """Tells `password = answer` in a function from `password: tiger` in a configuration."""
        if self._before.strip() in ("#", ">") or self._name.startswith(("self.", "this.")):
            return True
        if self._sign == ":":
            return value.endswith((".", "?")) or bool(_TYPE_NAME.fullmatch(value))
        return value.isidentifier() and (judging.is_generic(value) or self._before.isspace())

    def _is_code(self, value: str) -> bool:
        if self._is_setting() and not value.endswith((",", ")", "]", "):")):
            return False
        if _TYPE.fullmatch(value) or _CALL.match(self._text, self._at, self._at + 400):
            return True
        if judging.looks_random(value) and not value.endswith((",", ";", ")", "]")):
            return False
        if self._sign == ":" and _DOTTED.fullmatch(value):
            return judging.is_generic(value.rpartition(".")[2])
        value = value.partition(")")[0] if ")." in value else value
        is_name = _SNAKE_CASE.fullmatch(value) and judging.is_generic(value)
        return bool((is_name and self._sign != ":") or _CODE.match(value))

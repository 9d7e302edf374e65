"""Changes a text file, and keeps what the model cannot see of it: its secrets, its line ends and
its byte-order mark."""

import re
from bisect import bisect_right
from codecs import BOM_UTF8
from difflib import get_close_matches
from io import BytesIO
from pathlib import Path

from pagefault.foundation import forks
from pagefault.foundation.credentials import MASK, holds_mask
from pagefault.foundation.credentials.masking import masked, secrets_in
from pagefault.foundation.credentials.restoring import restored
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import as_text, explained
from pagefault.foundation.text import one_line
from pagefault.tools.files import disk
from pagefault.tools.files.text import is_converted

_LINE_END = re.compile(r"\r\n|\r|\n")
_MOST_NAMED = 10
_MOST_COMPARED = 20_000
_changing = forks.lock()
"""The calls of one step run at the same time, and often change the same file."""


def write(file: Path, content: str, append: bool) -> str:
    disk.check_size(len(content))
    with _changing:
        old, kept = b"", ""
        if file.exists() and (size := file.stat().st_size or not file.is_file()):
            _check_not_document(file)
            # Only the style is needed of a file that is replaced, however large it is.
            old = disk.read_bytes(file, None if append or holds_mask(content) else size)
        if holds_mask(content):
            with explained():
                content = restored(content, "" if append else as_text(BytesIO(old)).read())
            kept = " Each masked credential keeps the value that it had in this file."
        data = content.encode()
        if old.partition(b"\n")[0].endswith(b"\r") and b"\n" in old and b"\r" not in data:
            data = data.replace(b"\n", b"\r\n")
        if old.startswith(BOM_UTF8) and not append:
            data = BOM_UTF8 + data.removeprefix(BOM_UTF8)
        disk.replace(file, old + data if append else data)
    return f"Wrote {len(data):,} bytes to {file}.{kept}"


def edit(file: Path, old: str, new: str, replace_all: bool) -> str:
    _check_not_document(file)
    old, new = _LINE_END.sub("\n", old), _LINE_END.sub("\n", new)
    if not old:
        raise PagefaultError("old is empty. To create a file or add to its end, use write_file.")
    if old == new:
        raise PagefaultError("old and new are the same, so nothing was changed.")
    with _changing:
        with explained():
            data = disk.read_bytes(file)
        as_text(BytesIO(data))  # Refuses a binary file.
        mark = BOM_UTF8 if data.startswith(BOM_UTF8) else b""
        raw = data.removeprefix(mark).decode(errors="surrogateescape")
        if not new.isascii() and re.search("[\udc80-\udcff]", raw):
            raise PagefaultError("Its encoding is not UTF-8, so only ASCII can be put into it.")
        text = _LINE_END.sub("\n", raw)
        seen = masked(text)
        places = _places(seen, old, replace_all)
        disk.check_size(len(seen) + len(places) * (len(new) - len(old)))
        changed = _with_line_ends(_replaced(text, seen, places, old, new), raw)
        disk.replace(file, mark + changed.encode(errors="surrogateescape"))
    return f"Changed {file} at {_lines_of(seen, places)}."


def _check_not_document(file: Path) -> None:
    if is_converted(file):
        raise PagefaultError("Text would destroy this document. Write to a new .md file.")


def _places(seen: str, old: str, replace_all: bool) -> list[int]:
    places = [found.start() for found in re.finditer(re.escape(old), seen)]
    if not places:
        raise PagefaultError(f"Nothing was changed: old is not in the file. {_nearest(seen, old)}")
    if not replace_all and (second := seen.find(old, places[0] + 1)) >= 0:
        several = sorted({*places, second})
        raise PagefaultError(
            f"Nothing was changed: old is there {len(several):,} times, at "
            f"{_lines_of(seen, several)}. Add the text around it, or set replace_all."
        )
    return places


def _nearest(seen: str, old: str) -> str:
    if old.split() and " ".join(old.split()) in " ".join(seen.split()):
        cause = "It is there with other spaces, tabs or line breaks."
    else:
        cause = "It must match exactly, so read the file again."
    lines = [line[:200] for line in seen.split("\n")[:_MOST_COMPARED]]
    known = set(lines)
    wanted = [line[:200] for line in old.split("\n") if line.strip()]
    differing = next((line for line in wanted if line not in known), None)
    for near in get_close_matches(differing, known, n=1) if differing else ():
        cause += f" You gave {differing!r}, and line {lines.index(near) + 1} is {near!r}."
    return cause


def _replaced(text: str, seen: str, places: list[int], old: str, new: str) -> str:
    """`seen` is the masked `text`, and `places` are where it has `old`."""
    wanted = seen.replace(old, new)
    if seen == text and not holds_mask(new):
        return wanted
    starts, ends, shifts = [], [], [0]
    for start, end, quote in secrets_in(text):
        starts.append(start - shifts[-1])
        ends.append(starts[-1] + len(MASK) + 2 * len(quote))
        shifts.append(end - ends[-1])
    parts, done = [], 0
    for at in places:
        passed = bisect_right(ends, at)
        if holds_mask(new) or (passed < len(starts) and starts[passed] < at + len(old)):
            if wanted.count(MASK) != seen.count(MASK) + len(places) * _more_masks(old, new):
                raise PagefaultError(f"Nothing was written: old has a part of {MASK}. Take it all.")
            return restored(wanted, text)
        parts += [text[done : at + shifts[passed]], new]
        done = at + shifts[passed] + len(old)
    if masked(whole := "".join([*parts, text[done:]])) != masked(wanted):
        raise PagefaultError(
            f"Nothing was written: {one_line(new, 60)!r} would change or reveal a masked "
            "credential beside it. Leave the text that names it as it is, or ask the user."
        )
    return whole


def _more_masks(old: str, new: str) -> int:
    return new.count(MASK) - old.count(MASK)


def _with_line_ends(text: str, raw: str) -> str:
    """A line keeps the end that it had in `raw`, and a new one takes its neighbour's."""
    if "\r" not in raw:
        return text
    lines, before, ends = text.split("\n"), _LINE_END.split(raw), _LINE_END.findall(raw)
    pairs = enumerate(zip(lines, before, strict=False))
    same = next((number for number, (now, was) in pairs if now != was), len(lines) - 1)
    at, added = min(same, len(ends) - 1), len(lines) - len(before)
    ends[at : at - min(added, 0)] = [ends[at]] * max(added, 0)
    ends = ends[: len(lines) - 1]
    return "".join(line + end for line, end in zip(lines, [*ends, ""], strict=True))


def _lines_of(text: str, places: list[int]) -> str:
    numbers = dict.fromkeys(str(text.count("\n", 0, at) + 1) for at in places[:_MOST_NAMED])
    more = f" and {len(places) - _MOST_NAMED:,} more" if len(places) > _MOST_NAMED else ""
    return f"line{'s' * (len(numbers) > 1)} {', '.join(numbers)}{more}"

"""A file's text as the model sees it: with plain line ends, and with its secrets masked."""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

from pagefault.foundation.credentials import MASK
from pagefault.foundation.credentials.masking import secrets_in
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import decoded
from pagefault.tools.files import disk


def is_converted(file: Path) -> bool:
    """Any other file is shown as it is written, so that the model can write it back."""
    from pagefault.memory_tiers.archival.documents.readers.formats import is_document

    return is_document(file.name)


def text_of(file: Path) -> str:
    data = disk.read_bytes(file)
    if not is_converted(file):
        return decoded(BytesIO(data)).read()
    from pagefault.memory_tiers.archival.documents.chunking import joined
    from pagefault.memory_tiers.archival.documents.readers.formats import read
    from pagefault.memory_tiers.archival.documents.readers.source import Source

    return joined(read(Source(file.name, data)))


def masked_by_line(text: str) -> str:
    """Each line keeps its number. A part of a text could not be masked alone, since what marks a
    secret may be on another line."""
    return "".join(_pieces(text))


def some_lines(text: str, first: int | None, last: int | None) -> str:
    lines = masked_by_line(text).removesuffix("\n").split("\n") if text else []
    start, end = first or 1, len(lines) if last in (None, -1) else min(last or 0, len(lines))
    start = max(len(lines) + start + 1, 1) if start < 0 else start
    if start > end:
        raise PagefaultError(
            f"It has {len(lines):,} lines. They count from 1, and end_line is the last one to show."
        )
    return "\n".join([*lines[start - 1 : end], f"[Lines {start} to {end} of {len(lines)}]"])


def _pieces(text: str) -> Iterator[str]:
    done = 0
    for start, end, quote in secrets_in(text):
        yield from (text[done:start], quote, MASK, quote, "\n" * text.count("\n", start, end))
        done = end
    yield text[done:]

"""Reads a file into chunks and holds them until they are stored, so that a bad file stores
nothing."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from pagefault.foundation import limits
from pagefault.foundation.credentials import MASK
from pagefault.foundation.credentials.masking import secrets_in
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import explained
from pagefault.memory_tiers.archival.documents.chunking import Chunk, Segment, chunks
from pagefault.memory_tiers.archival.documents.readers import is_for_people, reader_for

_IN_MEMORY_BYTES = 4 * limits.MB

_WINDOW_SEGMENTS = 2000
# More lines than a private key has.
_CONTEXT_SEGMENTS = 200


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self.count = 0
        self.scanned: list[str] = []
        """The pages that are only pictures."""
        self._file = file

    def fill(self, segments: Iterable[Segment]) -> None:
        for chunk in chunks(self._noting_scans(segments)):
            self._file.write(json.dumps([chunk.text, chunk.place], ensure_ascii=False).encode())
            self._file.write(b"\n")
            self.count += 1
            size, limit = self._file.tell(), limits.UNPACKED_DOCUMENT_BYTES
            limits.check_size("Its text so far", size, limit, "Split it.")

    def batches(self, size: int) -> Iterator[list[Chunk]]:
        self._file.seek(0)
        while lines := list(islice(self._file, size)):
            yield [Chunk(*json.loads(line)) for line in lines]

    def _noting_scans(self, segments: Iterable[Segment]) -> Iterator[Segment]:
        for segment in segments:
            if segment.scanned:
                self.scanned.append(segment.section)
            yield segment


@contextmanager
def spooled(path: Path) -> Iterator[Spool]:
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
        spool = Spool(file)
        with explained():
            spool.fill(_without_secrets(path, reader_for(path)(path)))
        if not spool.count and spool.scanned:
            raise PagefaultError("It is scanned: its pages are pictures, not text. Run OCR on it.")
        if not spool.count:
            raise PagefaultError("It is empty, or holds no text.")
        yield spool


def _without_secrets(path: Path, segments: Iterable[Segment]) -> Iterator[Segment]:
    """Keeps the secrets in configuration, code and logs out of an archive. A password in someone's
    notes is there to be asked for, so those stay as they are."""
    rest, context = iter(segments), ""
    if is_for_people(path):
        yield from rest
    while window := list(islice(rest, _WINDOW_SEGMENTS)):
        yield from _masked(context, window)
        context = "".join(segment.text for segment in window[-_CONTEXT_SEGMENTS:])


def _masked(context: str, window: list[Segment]) -> Iterator[Segment]:
    """A secret may span segments, and be known by an earlier one."""
    text = context + "".join(segment.text for segment in window)
    ahead, end = secrets_in(text)[::-1], len(context)
    for segment in window:
        parts, done, end = [], end, end + len(segment.text)
        while ahead and (secret := ahead[-1]).start < end:
            if secret.start >= done:
                parts += [text[done : secret.start], secret.quote, MASK, secret.quote]
            done = max(done, secret.end)
            if secret.end > end:
                break
            ahead.pop()
        if (shown := "".join([*parts, text[done:end]])) == segment.text:
            yield segment
        elif shown:
            yield replace(segment, text=shown)

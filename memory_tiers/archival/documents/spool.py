"""Holds a file's chunks between reading and storing, so that a bad file stores nothing."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from pagefault.foundation import limits
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import explained
from pagefault.memory_tiers.archival.documents.chunking import Chunk, chunks
from pagefault.memory_tiers.archival.documents.masking import without_secrets
from pagefault.memory_tiers.archival.documents.readers import reader_for
from pagefault.memory_tiers.archival.documents.segments import Segment

_IN_MEMORY_BYTES = 4 * limits.MB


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
            spool.fill(without_secrets(path, reader_for(path)(path)))
        if not spool.count and spool.scanned:
            raise PagefaultError("It is scanned: its pages are pictures, not text. Run OCR on it.")
        if not spool.count:
            raise PagefaultError("It is empty, or holds no text.")
        yield spool

"""Counts exactly as tiktoken's o200k_base does, without its cost until that pays.

Building tiktoken's encoder takes 0.4 s and 85 MB. Most words are one token, and the rest recur, so
a chat is counted by looking its words up in a copy of the vocabulary's file.
"""

import os
import threading
import time
from binascii import a2b_base64, b2a_base64, crc32
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import regex
from platformdirs import user_cache_path

from pagefault.foundation import forks

_URL = "https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken"
_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"
_DOWNLOAD_SECONDS = 5
_IMPATIENT_SECONDS = 3600

_BUCKETS = 8192
_CRC_OF_TABLE = 0xC3AC0D78

_LEAD, _ENDING = r"[^\r\n\p{L}\p{N}]?", "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_PIECES = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_ENDING}|{_LEAD}{_UPPER}+{_LOWER}*{_ENDING}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
"""No token crosses from one piece to the next."""

_NO_TOKEN = 1 << 30
_REMEMBERED_PIECES = 20_000
_MOST_WORK = 200_000
"""In bytes of pieces, which take about as long as building the encoder."""
_TWICE_THE_WORK = 100
"""A piece of so many bytes costs twice as much for each."""


class Vocabulary:
    def __init__(self, table: bytes) -> None:
        self._buckets = table.split(b"\n")
        self._pieces = regex.compile(_PIECES).findall
        self._tokens_in = lru_cache(_REMEMBERED_PIECES)(self._count_piece)
        self._work = 0
        self._encode: Callable[[str], list[int]] | None = None
        self._building = forks.lock()

    @classmethod
    def fetch(cls) -> "Vocabulary | None":
        """tiktoken downloads its file once, and the table is made from that once."""
        path = Path(os.environ.get("TIKTOKEN_CACHE_DIR") or user_cache_path("pagefault"), "o200k")
        with suppress(OSError):
            if crc32(table := path.read_bytes()) == _CRC_OF_TABLE:
                return cls(table)
        downloaded = _download(path)
        return cls(downloaded) if downloaded else None

    def count(self, text: str) -> int:
        if self._encode:
            return len(self._encode(text))
        return sum(map(self._tokens_in, self._pieces(text)))

    def _count_piece(self, piece: str) -> int:
        # As in tiktoken, half a surrogate pair is a replacement character.
        data = piece.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
        if self._rank(data) != _NO_TOKEN:
            return 1
        self._work += len(data) * (1 + len(data) // _TWICE_THE_WORK)
        return self._merged(data) if self._work <= _MOST_WORK else len(self._encoder()(piece))

    def _merged(self, data: bytes) -> int:
        """Byte-pair encoding: the neighbours that make the earliest token join, while any do."""
        parts = [data[n : n + 1] for n in range(len(data))]
        ranks = [self._rank(data[n : n + 2]) for n in range(len(data) - 1)]
        while ranks and (earliest := min(ranks)) != _NO_TOKEN:
            n = ranks.index(earliest)
            parts[n] += parts.pop(n + 1)
            del ranks[n]
            for pair in range(max(n - 1, 0), min(n + 1, len(ranks))):
                ranks[pair] = self._rank(parts[pair] + parts[pair + 1])
        return len(parts)

    def _rank(self, data: bytes) -> int:
        token = b2a_base64(data, newline=False)
        _, _, rest = self._buckets[crc32(token) % _BUCKETS].partition(b",%b " % token)
        return int(rest.partition(b",")[0] or _NO_TOKEN)

    def _encoder(self) -> Callable[[str], list[int]]:
        import tiktoken

        with forks.held_off(), self._building:
            if not self._encode:
                lines = (line.split() for each in self._buckets for line in each.split(b",")[1:])
                ranks = {a2b_base64(token): int(rank) for token, rank in lines}
                self._encode = tiktoken.Encoding(
                    "o200k_base", pat_str=_PIECES, mergeable_ranks=ranks, special_tokens={}
                ).encode_ordinary
            return self._encode


def _download(path: Path) -> bytes | None:
    """tiktoken sets no timeout, and a firewall may never answer. For a while after a stall, nobody
    waits for a download. If it ends well, it leaves the table for later processes."""
    stalled, tables = path.with_suffix(".stalled"), []

    def download() -> None:
        with suppress(Exception):
            from tiktoken.load import read_file_cached

            tables.append(table_of(read_file_cached(_URL, _SHA256)))
            _keep(path, tables[0])

    patience = _DOWNLOAD_SECONDS
    with suppress(OSError):
        if 0 <= time.time() - stalled.stat().st_mtime < _IMPATIENT_SECONDS:
            patience = 0
    thread = threading.Thread(target=download, daemon=True)
    thread.start()
    thread.join(patience)
    if patience and thread.is_alive():
        _keep(stalled, b"")
    return tables[0] if tables else None


def _keep(path: Path, data: bytes) -> None:
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def table_of(file: bytes) -> bytes:
    """tiktoken's file has a line for each token: its base64 and its rank. The table has a line for
    each bucket of a hash table, so that it is ready as soon as it is read."""
    buckets: list[list[bytes]] = [[b""] for _ in range(_BUCKETS)]
    for line in file.splitlines():
        buckets[crc32(line.partition(b" ")[0]) % _BUCKETS].append(line)
    return b"\n".join(map(b",".join, buckets))

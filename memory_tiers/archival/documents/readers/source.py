"""What a reader is given."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path, PurePath
from typing import IO


@dataclass(frozen=True)
class Source:
    """A file, or bytes that never touch the disk, such as an attachment."""

    name: str
    content: Path | bytes
    depth: int = 0
    """How many other files it lies within."""
    address: str | None = None
    """Where a web page came from, so that its links can be given in full."""

    @classmethod
    def at(cls, path: Path) -> "Source":
        return cls(path.name, path.absolute())

    @property
    def suffix(self) -> str:
        return PurePath(self.name).suffix.lower()

    def open(self) -> IO[bytes]:
        return BytesIO(self.content) if isinstance(self.content, bytes) else self.content.open("rb")

    def read(self, size: int = -1) -> bytes:
        with self.open() as file:
            return file.read(size)

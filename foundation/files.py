"""Opening the files that users give us, and saying why one cannot be read."""

import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

from pagefault.foundation.errors import NotFoundError, PagefaultError

PathName = str | os.PathLike[str]

# UTF-8, with or without a byte-order mark.
ENCODING = "utf-8-sig"


@dataclass(frozen=True)
class Skipped:
    """Something that was left out while the rest went on."""

    name: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


def located(path: PathName) -> Path:
    # Path("") is the working folder, which an unset shell variable never meant.
    if not os.fspath(path):
        raise NotFoundError("The path is empty. Name a file or folder.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib raises on "~$draft.docx")


def file_size(path: Path) -> int:
    """Refuses pipes and devices, since reading one may never end."""
    size = path.stat().st_size
    if not path.is_file():
        raise PagefaultError("It is not a regular file. Save its content to one.")
    return size


def open_text(path: Path, encoding: str = ENCODING) -> IO[str]:
    return as_text(path.open("rb"), encoding)


def as_text(file: IO[bytes], encoding: str = ENCODING) -> IO[str]:
    """Every kind of line end is read as a newline."""
    binary = b"\0" in file.read(1024)
    file.seek(0)
    if binary:
        file.close()
        raise PagefaultError("It is binary, or its encoding is not UTF-8. Save it as UTF-8 text.")
    return io.TextIOWrapper(file, encoding)


def open_member(archive: ZipFile, member: ZipInfo) -> IO[bytes]:
    if member.flag_bits & 1:
        raise PagefaultError("It is encrypted. Save a copy without a password.")
    return archive.open(member)


@contextmanager
def explained() -> Iterator[None]:
    """Turn what any file can suffer from into a cause and a remedy."""
    try:
        yield
    except FileNotFoundError:
        raise NotFoundError("There is no such file or folder. Check the path.") from None
    except OSError as error:
        raise PagefaultError(
            f"It cannot be read: {error.strerror or error}. Check the path and its permissions."
        ) from error
    except UnicodeDecodeError:
        raise PagefaultError("Its encoding is not UTF-8. Save it as UTF-8.") from None
    except (BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise PagefaultError(f"It is damaged ({error}). Save or download it again.") from error

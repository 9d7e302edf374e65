"""Opening the files that users name, and saying why one cannot be read or written."""

import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

from pagefault.foundation.errors import ConflictError, NotFoundError, PagefaultError
from pagefault.foundation.text import one_line

PathName = str | os.PathLike[str]

ENCRYPTED = "It is encrypted. Save a copy without a password."

# UTF-8, with or without a byte-order mark.
ENCODING = "utf-8-sig"
# With the rare code pages of DOS, old Macs and mainframes to choose from, short texts are misread.
_CODE_PAGES = """cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp874 koi8-r cp932 euc_jp
    iso2022_jp gb18030 big5 cp949""".split()  # noqa: SIM905
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_DECLARABLE = {*_CODE_PAGES, "cp1257", "cp1258", "cp866", "koi8-u", "mac-roman"} | {
    f"iso8859-{part}" for part in (2, 3, 4, 5, 6, 7, 8, 10, 13, 14, 15, 16)
}
_SAMPLE_BYTES = 16_000_000

_LONGEST_NAME = 255
_NOT_IN_A_FILE_NAME = re.compile(r"[^\w-]+")
_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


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
    try:
        found = Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib raises on "~$draft.docx")
        if b"\0" not in bytes(found) and max(map(len, found.parts), default=0) <= _LONGEST_NAME:
            return found
    except ValueError:
        pass
    raise NotFoundError(
        f"No file can be named {one_line(os.fspath(path), 60)!r}: it is too long, or holds a "
        "character that no name can. Check the path."
    )


def file_size(path: Path) -> int:
    """Refuses pipes and devices, since reading one may never end."""
    size = path.stat().st_size
    if not path.is_file():
        raise PagefaultError("It is not a regular file. Save its content to one.")
    return size


def is_zip(path: Path) -> bool:
    """By its start, since a download that was cut short lacks a zip's end."""
    if file_size(path) < 2:
        return False
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def decoded(file: IO[bytes], declared: str | None = None, errors: str = "strict") -> IO[str]:
    """Text that a person saved, in whichever encoding. Every line end is read as a newline."""
    import chardet

    sample = file.read(_SAMPLE_BYTES)
    candidates = _UNICODE + ([declared] if declared in _DECLARABLE else _CODE_PAGES)
    guess = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=candidates)
    found = guess["encoding"]
    if found and not found.lower().startswith(("ascii", "utf")) and _is_damaged_utf8(sample):
        found = ENCODING
    file.seek(0)
    text = io.TextIOWrapper(file, ENCODING if found in (None, "ascii") else found, errors)
    if found is None and b"\0" in text.buffer.read(1024):
        text.close()
        raise PagefaultError("It is binary, or its encoding is not known. Save it as UTF-8 text.")
    text.seek(0)
    return text


def _is_damaged_utf8(data: bytes) -> bool:
    """One bad byte makes chardet rule UTF-8 out, and a code page would garble the whole text."""
    text = data.decode(errors="replace")
    bad, outside_ascii = text.count("\ufffd"), len(text) - len(text.encode("ascii", "ignore"))
    return 0 < 3 * bad <= outside_ascii


def open_text(path: Path) -> IO[str]:
    return as_text(path.open("rb"))


def as_text(file: IO[bytes]) -> IO[str]:
    """For formats that must be UTF-8. Every kind of line end is read as a newline."""
    binary = b"\0" in file.read(1024)
    file.seek(0)
    if binary:
        file.close()
        raise PagefaultError("It is binary, or its encoding is not UTF-8. Save it as UTF-8 text.")
    return io.TextIOWrapper(file, ENCODING)


def open_member(archive: ZipFile, member: ZipInfo) -> IO[bytes]:
    if member.flag_bits & 1:
        raise PagefaultError(ENCRYPTED)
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
        raise PagefaultError(
            "Its encoding is not UTF-8, or it is damaged or cut short. Save it as UTF-8."
        ) from None
    except (BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise PagefaultError(f"It is damaged ({error}). Save or download it again.") from error


def file_name(text: str) -> str:
    """A name made from any text, which is safe on every system."""
    name = _NOT_IN_A_FILE_NAME.sub("-", text)[:50].strip("-") or "unnamed"
    return f"{name}_" if _DEVICE.fullmatch(name) else name


def check_free(path: Path, overwrite: bool, *, folder: bool = False) -> None:
    if not os.path.lexists(path):
        return
    if not (path.is_dir() if folder else path.is_file()):
        raise ConflictError(f"{path} is not a {'folder' if folder else 'file'}. Name another.")
    if not overwrite:
        raise ConflictError(
            f"{path} exists. Name another, or replace it: --force (overwrite=True)."
        )


def check_apart(path: Path, store: Path | None) -> None:
    """Nothing may replace the store's file, SQLite's files beside it, or a folder around it."""
    if store is None:
        return
    place, store = path.resolve(), store.resolve()
    is_its_file = place.parent == store.parent and place.name.split("-")[0] == store.name
    if is_its_file or place in store.parents:
        raise ConflictError(f"{path} is the store itself. Name another file.")

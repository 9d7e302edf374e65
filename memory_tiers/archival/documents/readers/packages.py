"""Opens the zip files that Office, OpenDocument and EPUB documents are."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any
from zipfile import BadZipFile, ZipFile

from pagefault.foundation import limits
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import ENCRYPTED, open_member
from pagefault.memory_tiers.archival.documents.readers.source import Source

OLD_CONTAINER = b"\xd0\xcf\x11\xe0"
"""How the files of Office 97 to 2003 begin, and any later one that has a password."""

_MEDIA = re.compile(r"(?i)(^|/)(media|pictures|fonts)/|\.(png|jpe?g|gif|mp[34]|[ot]tf)$")


def is_package(source: Source) -> bool:
    return source.read(4) == b"PK\x03\x04"


def check_unpacked_size(source: Source) -> None:
    """`member` gives no more than the size that a file declares, so those sizes can be trusted."""
    if is_package(source):
        with package(source) as archive:
            size = sum(
                part.file_size for part in archive.infolist() if not _is_media(part.filename)
            )
        limits.check_size("Unpacked, it", size, limits.UNPACKED_DOCUMENT_BYTES, "Split it.")


@contextmanager
def package(source: Source) -> Iterator[ZipFile]:
    if not is_package(source):
        raise BadZipFile("it does not begin as a zip file does")
    with source.open() as file, ZipFile(file) as archive:
        yield archive


def member(archive: ZipFile, name: str) -> bytes:
    """Pictures and the like are never unpacked."""
    if _is_media(name):
        return b""
    with open_member(archive, info := archive.getinfo(name)) as file:
        return file.read(info.file_size)


def repacked(archive: ZipFile, amend: Callable[[str, bytes], bytes]) -> bytes:
    with ZipFile(packed := BytesIO(), "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            copy.writestr(name, amend(name, member(archive, name)))
    return packed.getvalue()


def parsed(xml: bytes) -> Any:
    from lxml import etree

    return etree.fromstring(xml, etree.XMLParser(resolve_entities=False, huge_tree=True))


def check_not_encrypted(source: Source) -> None:
    if source.read(4) == OLD_CONTAINER and "EncryptedPackage".encode("utf-16-le") in source.read():
        raise PagefaultError(ENCRYPTED)


def _is_media(name: str) -> bool:
    return bool(_MEDIA.search(name)) and not name.endswith(("ml", "htm", ".opf"))

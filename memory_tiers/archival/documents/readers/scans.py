"""Reads pictures, and the pages of a PDF that are only pictures, by OCR."""

from collections.abc import Callable, Iterator
from io import BytesIO

import PIL.Image
from PIL.Image import Image

from pagefault.foundation import limits
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.imports import how_to_install
from pagefault.memory_tiers.archival.documents.chunking import Segment
from pagefault.memory_tiers.archival.documents.readers.source import Source
from pagefault.memory_tiers.items.blobs import flattened
from pagefault.memory_tiers.media import ocr

_KEPT_AS_THEY_ARE = ("PNG", "JPEG", "GIF", "WEBP")
_FORMATS = (*_KEPT_AS_THEY_ARE, "TIFF", "BMP", "AVIF")
# Any other metadata may hold words, or the place where a photo was taken.
_TECHNICAL = {"aspect", "background", "dpi", "duration", "gamma", "interlace", "loop", "srgb"}
_TECHNICAL |= {"jfif", "jfif_density", "jfif_unit", "jfif_version", "progression", "progressive"}
_KEPT_BYTES, _KEPT_PIXELS = 3 * limits.MB, 2_500_000
_DECODED_SIZE = (2_000, 2_000)


def read_picture(source: Source) -> Iterator[Segment]:
    if not ocr.is_installed():
        yield _left_unread("It is a picture.", "")
        return
    try:
        with source.open() as file, PIL.Image.open(file, formats=_FORMATS) as picture:
            picture.draft(None, _DECODED_SIZE)
            picture.load()
            pages = getattr(picture, "n_frames", 1) if picture.format == "TIFF" else 1
            for page in range(pages):
                picture.seek(page)
                section = f"page {page + 1}" if pages > 1 else ""
                yield from _recognized(picture, section, _original(source, picture))
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise PagefaultError(
            "It is damaged, too large or not a picture. Save it again as PNG or JPEG."
        ) from error


def read_scan(render: Callable[[], Image], section: str) -> Iterator[Segment]:
    if ocr.is_installed():
        yield from _recognized(render(), section)
    else:
        yield _left_unread("It is scanned, with no text.", section)


def _left_unread(cause: str, section: str) -> Segment:
    remedy = f"Reading it needs OCR. {how_to_install('ocr')}"
    return Segment("", section, unread=f"{cause} {remedy}", needs=ocr.LIBRARY)


def _recognized(picture: Image, section: str, original: bytes = b"") -> Iterator[Segment]:
    reading = ocr.read(picture)
    if reading.text:
        yield Segment(f"{reading.text}\n\n", section, picture=original or _copy(picture))
    if reading.unread:
        yield Segment("", section or "in part", unread=ocr.IN_PART)
    elif not reading.text:
        yield Segment("", section, unread="It is a picture in which OCR found no text.")


def _original(source: Source, picture: Image) -> bytes:
    if picture.format not in _KEPT_AS_THEY_ARE or picture.info.keys() - _TECHNICAL:
        return b""
    data = source.read(_KEPT_BYTES + 1)
    return data if len(data) <= _KEPT_BYTES else b""


def _copy(picture: Image) -> bytes:
    flat = flattened(picture)
    factor = (_KEPT_PIXELS / (flat.width * flat.height)) ** 0.5
    longest = 65_000  # What JPEG can hold.
    flat.thumbnail([min(max(1, side * factor), longest) for side in flat.size])  # type: ignore[arg-type]
    flat.save(file := BytesIO(), "JPEG", quality=80)
    return file.getvalue()

"""Bytes that an agent stores once, under their hash: system texts, tool schemas and images. Images
are read here too, and scaled to what a prompt can afford."""

from collections.abc import Iterable
from dataclasses import replace
from hashlib import sha256
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from sqlmodel import delete, select

from pagefault.foundation import limits
from pagefault.foundation.database import Database
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.messages import Image
from pagefault.foundation.tables.agents import BlobRow

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

ImageSource = bytes | str | PathLike[str]

# What every vendor takes without refusing or rescaling it.
_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_LONGEST_SIDE = 1568
_LARGEST_BYTES = 3 * limits.MB


def digest_of(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]


class Blobs:
    def __init__(self, db: Database, agent_id: int) -> None:
        self._db = db
        self._agent_id = agent_id

    def put(self, data: bytes) -> str:
        digest = digest_of(data)
        with self._db.write() as session:
            stored = select(BlobRow.digest).filter_by(agent_id=self._agent_id, digest=digest)
            if not session.exec(stored).first():
                session.add(BlobRow(agent_id=self._agent_id, digest=digest, data=data))
        return digest

    def get(self, digest: str) -> bytes:
        with self._db.read() as session:
            return session.get_one(BlobRow, (self._agent_id, digest)).data

    def delete(self, digests: Iterable[str]) -> None:
        with self._db.write() as session:
            for digest in digests:
                session.exec(delete(BlobRow).filter_by(agent_id=self._agent_id, digest=digest))


def read_image(source: ImageSource) -> Image:
    import PIL.Image

    what = "An image" if isinstance(source, bytes) else f"The image {source}"
    try:
        size = len(source) if isinstance(source, bytes) else Path(source).stat().st_size
        limits.check_size(what, size, limits.IMAGE_BYTES, "Scale it down.")
        data = source if isinstance(source, bytes) else Path(source).read_bytes()
        with PIL.Image.open(BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP")) as picture:
            picture.load()
            media_type = picture.get_format_mimetype() or ""
            return Image(digest_of(data), media_type, picture.width, picture.height, data)
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, too large or of another kind"
        raise PagefaultError(
            f"{what} cannot be read: {cause}. Send a PNG, JPEG, GIF or WebP file."
        ) from error


def scaled(image: Image, pixels: int, blobs: Blobs) -> Image:
    """The image itself if it is small enough, or else a stored copy of at most `pixels`."""
    copy = shrunk(replace(image, data=blobs.get(image.digest)), pixels)
    return image if copy == image else replace(copy, digest=blobs.put(copy.data), data=b"")


def shrunk(image: Image, pixels: int) -> Image:
    """The same for an image that comes with its bytes. Nothing is stored."""
    import PIL.Image

    factor = min(
        (pixels / (image.width * image.height)) ** 0.5,
        _LONGEST_SIDE / max(image.width, image.height),
    )
    if factor >= 1 and len(image.data) <= _LARGEST_BYTES and image.media_type in _MEDIA_TYPES:
        return image
    with PIL.Image.open(BytesIO(image.data)) as picture:
        flat = flattened(picture)
    flat.thumbnail((max(1, flat.width * factor), max(1, flat.height * factor)))
    flat.save(copy := BytesIO(), "JPEG", quality=88)
    data = copy.getvalue()
    return Image(digest_of(data), "image/jpeg", flat.width, flat.height, data)


def flattened(picture: "Picture") -> "Picture":
    """Upright, as its camera was held, in plain colours and on white."""
    import PIL.Image
    import PIL.ImageOps

    upright = PIL.ImageOps.exif_transpose(picture)
    if upright.mode.startswith("I;16"):  # Converting would make all but the darkest white.
        upright = upright.convert("I").point(lambda level: level / 256)
    upright = upright.convert("RGBA")
    flat = PIL.Image.new("RGB", upright.size, "white")
    flat.paste(upright, mask=upright)
    return flat

"""Reads the images that users send, and scales them to what a prompt can afford."""

from io import BytesIO
from os import PathLike
from pathlib import Path

from pagefault.foundation import limits
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.messages import Image
from pagefault.memory_tiers.items.blobs import Blobs, digest_of

ImageSource = bytes | str | PathLike[str]

# What every vendor takes without refusing or rescaling it.
_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_LONGEST_SIDE = 1568
_LARGEST_BYTES = 3 * limits.MB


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
    import PIL.Image
    import PIL.ImageOps

    data = blobs.get(image.digest)
    factor = min(
        (pixels / (image.width * image.height)) ** 0.5,
        _LONGEST_SIDE / max(image.width, image.height),
    )
    if factor >= 1 and len(data) <= _LARGEST_BYTES and image.media_type in _MEDIA_TYPES:
        return image
    with PIL.Image.open(BytesIO(data)) as picture:
        upright = PIL.ImageOps.exif_transpose(picture).convert("RGBA")
    upright.thumbnail((max(1, upright.width * factor), max(1, upright.height * factor)))
    flat = PIL.Image.new("RGB", upright.size, "white")
    flat.paste(upright, mask=upright)
    flat.save(copy := BytesIO(), "JPEG", quality=88)
    return Image(blobs.put(copy.getvalue()), "image/jpeg", flat.width, flat.height)

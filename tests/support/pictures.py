"""Pictures to send."""

import io

import PIL.Image


def picture(width=60, height=40, colour="teal"):
    """A plain PNG."""
    PIL.Image.new("RGB", (width, height), colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()

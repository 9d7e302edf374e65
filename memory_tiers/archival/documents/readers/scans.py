"""The pages of a PDF that are only pictures."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from pagefault.memory_tiers.archival.documents.chunking import Segment

if TYPE_CHECKING:
    from PIL.Image import Image


def read_scan(render: Callable[[], "Image"], section: str) -> Iterator[Segment]:
    yield Segment("", section, unread="It is scanned, with no text. Run OCR on the file.")

"""Opens what a ref names, a page at a time."""

from dataclasses import dataclass, field

from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.messages import Image
from pagefault.memory_tiers.pages import content_of
from pagefault.runtime.prompt.setup import Setup


@dataclass(frozen=True)
class Page:
    ref: str
    number: int
    pages: int
    text: str
    """The texts of all pages join to the original, word for word."""
    shown: str = field(repr=False)
    """As the model reads it: with a heading, and on the first page what stands around it."""
    images: tuple[Image, ...] = field(repr=False)
    quotes: tuple[str, ...] = field(default=(), repr=False)
    """The refs of all items and documents whose words may stand in `shown`."""


def open_page(setup: Setup, ref: str, number: int = 1) -> Page:
    content = content_of(setup.memory, ref.strip())
    breaks = setup.counter.breaks(content.text, setup.budget.page)
    pages = len(breaks) - 1
    if not 1 <= number <= pages:
        raise NotFoundError(f"{content.ref} has no page {number}. Its pages are 1 to {pages}.")
    text, first = content.text[breaks[number - 1] : breaks[number]], number == 1
    shown = f"[{content.title} · page {number} of {pages}]\n{text}"
    if first and content.around:
        shown += f"\n\n{setup.counter.head(content.around, setup.budget.page // 2)}"
    images = content.images if first else ()
    return Page(content.ref, number, pages, text, shown, images, content.quotes)

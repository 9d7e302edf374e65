"""Keeps the secrets in configuration, code and logs out of an archive."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from pagefault.foundation.credentials import MASK
from pagefault.foundation.credentials.masking import secrets_in
from pagefault.memory_tiers.archival.documents.chunking import Segment

_WINDOW_SEGMENTS = 2000
# More lines than a private key has.
_CONTEXT_SEGMENTS = 200


def without_secrets(segments: Iterator[Segment]) -> Iterator[Segment]:
    context = ""
    while window := list(islice(segments, _WINDOW_SEGMENTS)):
        yield from _masked(context, window)
        context = "".join(segment.text for segment in window[-_CONTEXT_SEGMENTS:])


def _masked(context: str, window: list[Segment]) -> Iterator[Segment]:
    """A secret may span segments, and be known by an earlier one."""
    text = context + "".join(segment.text for segment in window)
    ahead, end = secrets_in(text)[::-1], len(context)
    for segment in window:
        parts, done, end = [], end, end + len(segment.text)
        while ahead and (secret := ahead[-1]).start < end:
            if secret.start >= done:
                parts += [text[done : secret.start], secret.quote, MASK, secret.quote]
            done = max(done, secret.end)
            if secret.end > end:
                break
            ahead.pop()
        if (shown := "".join([*parts, text[done:end]])) == segment.text:
            yield segment
        elif shown:
            yield replace(segment, text=shown)

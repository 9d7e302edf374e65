"""What turns text into vectors."""

from collections.abc import Sequence
from typing import Protocol


class Embedder(Protocol):
    name: str
    """Stored beside the vectors: under another name, they are made afresh."""

    def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]: ...

"""Disposable copies of the vectors of large scopes, in embedded Chroma or on a server."""

from collections.abc import Iterable
from itertools import groupby

# With the default `ef_search` of 100, many alike vectors hide some of the odd ones.
HNSW = {"space": "ip", "ef_search": 400}


def keys_of(ids: Iterable[int]) -> list[str]:
    """Chroma's names for passages: 7 for an item's first, then 7.1 and 7.2."""
    return [f"{id}.{n}" if n else str(id) for _, run in groupby(ids) for n, id in enumerate(run)]


def ids_of(keys: Iterable[str]) -> list[int]:
    return [int(key.partition(".")[0]) for key in keys]

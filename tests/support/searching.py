"""A small embedder, and short ways to fill and search an agent's memory."""

import re
import zlib

import numpy as np

from pagefault.testing import ScriptedModel


class Hashing:
    """Texts that share words get similar vectors. It knows one synonym, so that a search for
    "hound" finds a dog only if vectors are at work."""

    def __init__(self, name="hashing", dimensions=64, fails_on=None):
        self.name, self.dimensions, self.fails_on = name, dimensions, fails_on
        self.seen = []

    def embed(self, texts):
        if self.fails_on and any(self.fails_on in text for text in texts):
            raise TimeoutError("timed out")
        self.seen += texts
        return [sum(map(self._word, re.findall(r"\w+", text.lower()) or [""])) for text in texts]

    def _word(self, word):
        seed = zlib.crc32(f"{self.name} {word.replace('hound', 'dog')}".encode())
        return np.random.default_rng(seed).normal(size=self.dimensions)


def new_agent(rt, name="ada", **settings):
    return rt.create_agent(
        name, model=ScriptedModel(default="OK."), **{"timezone": "UTC"} | settings
    )


def from_user(text, name=None, at=None, **more):
    return {"role": "user", "content": text, "name": name, "created_at": at} | more


def apart(*texts):
    """Messages on different days, so that none lends another its words."""
    return [from_user(text, at=f"2029-01-{day:02}") for day, text in enumerate(texts, 1)]


def texts(hits):
    return [hit.text for hit in hits]


def best(tier, query, **filters):
    return tier.search(query, limit=1, **filters)[0].text


def status(rt):
    return rt.components.index.indexer.status()

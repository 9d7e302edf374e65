"""One folder of embedded Chroma, holding the ids and vectors of one scope."""

import ctypes
import json
import shutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from pagefault.foundation.permissions import make_private
from pagefault.memory_tiers.search.chroma import HNSW, ids_of, keys_of
from pagefault.memory_tiers.search.vectors import Floats

# Named, or a variable in the environment could send the vectors to a server.
_EMBEDDED = "chromadb.api.rust.RustBindingsAPI"
_INDEX: Any = {"hnsw": HNSW | {"sync_threshold": 2000}}


class ChromaFolder:
    """Chroma can crash the process on a damaged index file. So a seal records the files as we
    left them, and a folder that differs from its seal is never opened."""

    def __init__(self, path: Path, must_cover: int | None) -> None:
        """Open the folder, which has to hold all up to the id `must_cover`, or begin it anew."""
        self.path = path
        self._seal_path = path / "seal.json"
        self._sealed: dict[str, Any] | None = None
        if must_cover is None:
            shutil.rmtree(path.parent, ignore_errors=True)
            self._covers = 0
        else:
            seal = json.loads(self._seal_path.read_bytes())
            self._covers = seal["covers"]
            if seal != self._state() or self._covers < must_cover:
                raise ValueError("its files have changed")
            # Until it has answered once: a crash while loading is then not repeated.
            self._seal_path.unlink()

        import chromadb
        from chromadb.config import Settings

        settings = Settings(anonymized_telemetry=False, chroma_api_impl=_EMBEDDED)
        client: Any = chromadb.PersistentClient(path, settings)
        self._client = client
        with ExitStack() as on_failure:
            on_failure.callback(self._client.close)
            self._collection: Any = self._client.get_or_create_collection(
                "vectors", configuration=_INDEX, embedding_function=None
            )
            on_failure.pop_all()

    def nearest(self, query: Floats, count: int) -> list[int]:
        found = self._collection.query(query_embeddings=[query], n_results=count, include=[])
        self._seal()
        return ids_of(found["ids"][0])

    def add(self, ids: Sequence[int], vectors: Floats) -> None:
        self._collection.upsert(ids=keys_of(ids), embeddings=vectors)
        self._covers = max(self._covers, ids[-1])
        self._seal()

    def close(self) -> None:
        self._collection = None
        self._client.close()
        _return_freed_memory()

    def _seal(self) -> None:
        if (state := self._state()) != self._sealed:
            # Another process may have erased the folder since.
            with suppress(FileNotFoundError):
                self._seal_path.write_text(json.dumps(state), encoding="utf-8")
            make_private(self.path.parent)
            self._sealed = state

    def _state(self) -> dict[str, Any]:
        stats = {file.name: file.stat() for file in self.path.glob("*/*")}
        files = {name: [stat.st_size, stat.st_mtime_ns] for name, stat in stats.items()}
        return {"covers": self._covers, "files": files}


def _return_freed_memory() -> None:
    """Each opening starts new threads, and glibc keeps what a thread has freed in its own heap."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)

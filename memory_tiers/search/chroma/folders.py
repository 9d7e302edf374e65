"""Copies in embedded Chroma, beside a SQLite store.

Each scope has a folder of its own, since deleting the folder is the only way to make Chroma
forget. One process at a time holds it. The others, and any failure, fall back on SQL.
"""

import json
import shutil
import threading
from collections import Counter, OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from pagefault.foundation import forks, process
from pagefault.foundation.database import Database
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.permissions import PRIVATE_FILE, PRIVATE_FOLDER, make_private
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.search import watermarks
from pagefault.memory_tiers.search.chroma.client import HNSW, ids_of, keys_of
from pagefault.memory_tiers.search.vectors import Floats, Nearest, any_direction
from pagefault.memory_tiers.search.watermarks import Watermark

# Named, or a variable in the environment could send the vectors to a server.
_EMBEDDED = "chromadb.api.rust.RustBindingsAPI"
_INDEX: Any = {"hnsw": HNSW | {"sync_threshold": 2000}}

OPEN_FOLDERS = 8
ROWS_FOR_AN_OPENING = 400_000
"""Opening a folder takes about a second, roughly as long as reading so many vectors from SQL."""
_STILL_FILLING = 1000
"""A folder that lacks so many vectors is about to be added to again."""


class ChromaFolder:
    """One folder, holding the ids and vectors of one scope.

    Chroma can crash the process on a damaged index file. So a seal records the files as we left
    them, and a folder that differs from its seal is never opened.
    """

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

        with process.importing():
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
        return ids_of(found)

    def add(self, ids: Sequence[int], vectors: Floats) -> None:
        self._collection.upsert(ids=keys_of(ids), embeddings=vectors)
        self._covers = max(self._covers, ids[-1])
        self._seal()

    def close(self) -> None:
        self._collection = None
        self._client.close()
        process.return_freed_memory()  # Each opening starts new threads.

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


class ChromaFolders:
    def __init__(self, db: Database, root: Path) -> None:
        self._db, self._root = db, root
        self._closed = False
        self._hold_none()
        forks.in_child(self._hold_none)

    def _hold_none(self) -> None:
        self._open: OrderedDict[int, tuple[ChromaFolder, ExitStack]] = OrderedDict()
        self._scanned: Counter[int] = Counter()
        self._searched: set[int] = set()
        self._lock = threading.RLock()
        self.state = "not in use"

    def covered(self, connection: Connection, mark: Watermark) -> int:
        return mark.in_chroma

    def nearest(
        self, connection: Connection, mark: Watermark, query: Floats, count: int
    ) -> Nearest | None:
        if not mark.uses_chroma:
            return None
        with self._lock:
            if not self._earns_a_place(mark):
                return None
            if found := self._search(mark, query, count):
                self._searched.add(mark.scope_id)
            return found

    def add(self, mark: Watermark, after: int, ids: Sequence[int], vectors: Floats) -> bool:
        with self._guarded(mark.scope_id):
            if folder := self._folder(mark):
                folder.add(ids, vectors)
                with self._db.write() as session:
                    watermarks.advance(session.connection(), mark, in_chroma=ids[-1])
                return True
        return False

    def check(self, mark: Watermark) -> None:
        if mark.uses_chroma:
            self._search(mark, any_direction(mark.dimensions), 1)

    def delete(self, scope: int) -> None:
        with self._lock:
            self._release(scope)
            shutil.rmtree(self._root / str(scope), ignore_errors=True)

    def sweep(self) -> None:
        """Delete the folders of scopes that are gone, and of vectors that are void."""
        for path in list(self._root.glob("[0-9]*/*/")):
            scope = int(path.parent.name)
            with self._lock:
                mark = watermarks.current(self._db, scope)
                if not mark or path != self._path(mark):
                    self._release(scope)
                    shutil.rmtree(path, ignore_errors=True)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for scope in list(self._open):
                self._release(scope)

    def _search(self, mark: Watermark, query: Floats, count: int) -> Nearest | None:
        with self._guarded(mark.scope_id):
            if folder := self._folder(mark):
                return Nearest(folder.nearest(query, count), mark.in_chroma)
        return None

    def _earns_a_place(self, mark: Watermark) -> bool:
        """With none free, only once its scans have cost as much as opening would. Otherwise nine
        scopes that take turns would open a folder for every search."""
        scope = mark.scope_id
        if scope not in self._open and len(self._open) == OPEN_FOLDERS:
            self._scanned[scope] += mark.in_chroma - mark.start
            if self._scanned[scope] < ROWS_FOR_AN_OPENING:
                return False
        del self._scanned[scope]
        return True

    def _folder(self, mark: Watermark) -> ChromaFolder | None:
        # Its pool of threads starts once in a process, so here it would wait for them for ever.
        if forks.is_inherited("chromadb_rust_bindings"):
            self.state = "left to the process that this one was forked from"
            return None
        scope = mark.scope_id
        if scope in self._open and self._open[scope][0].path == self._path(mark):
            self._open.move_to_end(scope)
            return self._open[scope][0]
        self._release(scope)
        from filelock import FileLock

        with ExitStack() as held:
            try:
                self._root.mkdir(PRIVATE_FOLDER, exist_ok=True)
                file = self._root / f"{scope}.lock"
                lock = FileLock(file, mode=PRIVATE_FILE, blocking=False, thread_local=False)
                held.enter_context(lock)
            except OSError:
                self.state = "held by another process"
                return None
            # The last holder may have moved on since `mark` was read.
            now = watermarks.current(self._db, scope)
            if self._closed or not now or now.generation != mark.generation:
                return None
            self._make_room()
            folder = ChromaFolder(self._path(now), now.in_chroma if now.uses_chroma else None)
            held.callback(folder.close)
            self._open[scope] = (folder, held.pop_all())
        self.state = "in use"
        return folder

    def _make_room(self) -> None:
        """Folders that were only added to would take memory, and the places of searched ones."""
        for scope in self._open.keys() - self._searched:
            mark = watermarks.current(self._db, scope)
            if not mark or mark.embedded - mark.in_chroma < _STILL_FILLING:
                self._release(scope)
        if len(self._open) == OPEN_FOLDERS:
            self._release(next(iter(self._open)))

    def _release(self, scope: int) -> None:
        if scope in self._open:
            self._searched.discard(scope)
            self._open.pop(scope)[1].close()

    def _path(self, mark: Watermark) -> Path:
        return self._root / str(mark.scope_id) / mark.generation

    @contextmanager
    def _guarded(self, scope: int) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (PagefaultError, KeyboardInterrupt, SystemExit):
                raise
            # A panic in Chroma's Rust arrives as a BaseException.
            except BaseException as error:
                self.state = f"to be rebuilt: {one_line(str(error), 100)}"
                watermarks.void_copies(self._db, scope)
                self.delete(scope)

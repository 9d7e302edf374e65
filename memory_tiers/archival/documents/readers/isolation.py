"""Runs readers in a child process, so that one that crashes, hangs or swells costs only its file.

The child is started by `subprocess`, since `multiprocessing` would run the user's script again. It
is kept for the next file, and ends when it has been idle for a while or its input closes.
"""

import atexit
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import IO, cast

from pagefault.foundation import forks, limits
from pagefault.foundation.errors import LimitError, PagefaultError
from pagefault.foundation.files import explained
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.archival.documents.chunking import Segment
from pagefault.memory_tiers.archival.documents.readers.packages import check_unpacked_size
from pagefault.memory_tiers.archival.documents.readers.source import Source

Reader = Callable[[Source], Iterator[Segment]]

_IDLE_SECONDS = 30
_WATCH_SECONDS = 0.1
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"

_is_child = False


def isolated(reader: Reader, source: Source) -> Iterator[Segment]:
    with explained():
        check_unpacked_size(source)
    if _is_child:
        yield from _explaining(reader, source)
        return
    child = _children.take()
    try:
        failure = yield from child.read(reader, source)
    except BaseException:
        child.stop()
        raise
    _children.put_back(child)
    if failure:
        raise failure


def _explaining(reader: Reader, source: Source) -> Iterator[Segment]:
    try:
        with explained():
            yield from reader(source)
    except (PagefaultError, GeneratorExit):
        raise
    except BaseException as error:  # A panic in Rust is no Exception.
        cause = one_line(str(error), 200) or type(error).__name__
        raise PagefaultError(
            f"It is damaged, or is not a {source.suffix} file ({cause}). Save or download it again."
        ) from None


class _Child:
    def __init__(self) -> None:
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, *map(os.path.abspath, filter(None, sys.path))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise PagefaultError(f"Its reader could not be started: {error}.") from error
        self._requests = cast(IO[bytes], self._process.stdin)
        self._answers = cast(IO[bytes], self._process.stdout)
        self._failure = PagefaultError(
            "It crashed its reader. Save it again, or in another format."
        )
        self._waiting_since: float | None = None
        self.idle_since = time.monotonic()
        threading.Thread(target=self._watch, name="pagefault-reader", daemon=True).start()

    def read(
        self, reader: Reader, source: Source
    ) -> Generator[Segment, None, PagefaultError | None]:
        """Returns an error that left the child sound, and raises any other."""
        try:
            self._waiting_since = time.monotonic()
            pickle.dump((reader, source), self._requests)
            self._requests.flush()
            while isinstance(answer := pickle.load(self._answers), Segment):
                self._waiting_since = None
                yield answer
                self._waiting_since = time.monotonic()
        except (EOFError, OSError, pickle.UnpicklingError):
            raise self._failure from None
        self._waiting_since, self.idle_since = None, time.monotonic()
        return cast(PagefaultError | None, answer)

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._requests, self._answers):
            with suppress(OSError):
                pipe.close()

    def _watch(self) -> None:
        import psutil

        with suppress(psutil.Error):
            process = psutil.Process(self._process.pid)
            while self.is_alive():
                # On Windows, a virtual environment's python.exe only launches the real one.
                family = [process, *(process.children() if sys.platform == "win32" else [])]
                if past := self._limit_passed(sum(each.memory_info().rss for each in family)):
                    self._failure = LimitError(f"Reading it took over {past}. Split it.")
                    self._process.kill()
                elif time.monotonic() > self.idle_since + _IDLE_SECONDS:
                    _children.retire(self)
                time.sleep(_WATCH_SECONDS)

    def _limit_passed(self, memory: int) -> str:
        if memory > limits.READER_MEMORY_BYTES:
            return f"{limits.READER_MEMORY_BYTES // limits.MB:,} MB of memory"
        if (since := self._waiting_since) and time.monotonic() > since + limits.READER_SECONDS:
            return f"{limits.READER_SECONDS} seconds without progress"
        return ""


class _Children:
    """Keeps one child between files. A thread that finds it busy starts another for its file."""

    def __init__(self) -> None:
        self._lock = forks.lock()
        self._idle: _Child | None = None
        forks.in_child(self._disown)
        atexit.register(self.put_back, None)

    def take(self) -> _Child:
        with self._lock:
            child, self._idle = self._idle, None
        if child and child.is_alive():
            return child
        if child:
            child.stop()
        return _Child()

    def put_back(self, child: _Child | None) -> None:
        with self._lock:
            spare, self._idle = self._idle, child
        if spare:
            spare.stop()

    def retire(self, child: _Child) -> None:
        with self._lock:
            if self._idle is not child:
                return
            self._idle = None
        child.stop()

    def _disown(self) -> None:
        self._idle = None


_children = _Children()


def serve() -> None:
    """The child's whole life."""
    global _is_child
    _is_child = True
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would outlive erasure.
    # What a library prints must not get among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while True:
        _end_in(2 * _IDLE_SECONDS)
        reader, source = pickle.load(sys.stdin.buffer)
        armed = _end_in(2 * limits.READER_SECONDS)
        for answer in _answers(reader, source):
            pickle.dump(answer, answers)
            answers.flush()
            if time.monotonic() > armed + 1:
                armed = _end_in(2 * limits.READER_SECONDS)


def _end_in(seconds: float) -> float:
    """In case the parent is killed. This timer fires even while native code holds the GIL."""
    faulthandler.dump_traceback_later(seconds, exit=True)
    return time.monotonic()


def _answers(reader: Reader, source: Source) -> Iterator[Segment | PagefaultError | None]:
    try:
        yield from _explaining(reader, source)
    except PagefaultError as error:
        yield error
    else:
        yield None

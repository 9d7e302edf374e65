"""Keeps a runtime working on both sides of a fork.

A child has its parent's memory and none of its other threads. So a fork first waits for those
threads to leave what cannot be copied midway, and the child then replaces what belongs to the
parent: connections, locks, threads and identity.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType, MethodType
from typing import Any, cast
from weakref import WeakSet, ref

_LONGEST_WAIT_SECONDS = 60.0
_TRY_SECONDS = 0.25
_POLL_SECONDS = 0.005
# Their locks and half-made state are out of a child's reach: an import, a `cached_property`.
_NOT_COPIED_MIDWAY = ("importlib", "functools", "cachetools", "sqlalchemy")

_Hooks = dict[object, tuple[ref[Any], Callable[[Any], None]]]
_before: _Hooks = {}
_after: _Hooks = {}
_locks: WeakSet[threading.Lock] = WeakSet()

_pid = os.getpid()
_inherited_modules: frozenset[str] = frozenset()
_gate = threading.Lock()
_forking: int | None = None
"""The thread that has shut the gate."""
_inside: dict[int, int] = {}
"""By thread, how many times over it holds forks off."""


def before(method: Callable[[], None]) -> None:
    """Call it in the parent before each fork that nothing holds off, while its object lives."""
    _add(_before, method)


def in_child(method: Callable[[], None]) -> None:
    """Call it in each child, while its object lives. What the object held until then is never
    finalized there: that could hang up on the parent, or wait for a thread that is gone."""
    _add(_after, method)


def lock() -> threading.Lock:
    """A lock that is free in a child, whichever thread had it."""
    _locks.add(made := threading.Lock())
    return made


def is_inherited(module: str) -> bool:
    """Whether a parent had loaded it, and so may have started its threads."""
    return module in _inherited_modules


def keep_for_ever(thing: object) -> None:
    """Even as the interpreter exits."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


@contextmanager
def held_off() -> Iterator[None]:
    """No other thread forks meanwhile."""
    thread = hold_off()
    try:
        yield
    finally:
        allow(thread)


def hold_off() -> int:
    """The two halves of `held_off`, for where its cost would show."""
    if (thread := threading.get_ident()) in _inside:
        _inside[thread] += 1
        return thread
    if os.getpid() != _pid:  # Forked by C code that told Python nothing, as uWSGI does.
        _renew()
    _inside[thread] = 1
    if _forking not in (None, thread):
        del _inside[thread]
        with _gate:
            _inside[thread] = 1
    return thread


def allow(thread: int) -> None:
    if (depth := _inside.get(thread, 0)) > 1:
        _inside[thread] = depth - 1
    else:
        _inside.pop(thread, None)


def _prepare() -> None:
    global _forking
    thread, deadline = threading.get_ident(), time.monotonic() + _LONGEST_WAIT_SECONDS
    while True:
        _gate.acquire()
        _forking = thread
        if thread in _inside:
            return
        if _settles():
            for method in _living(_before):
                method()
            if _settles():
                return
        if time.monotonic() > deadline:
            return
        # A thread that is inside may need a lock from one that waits at the gate.
        _resume()
        time.sleep(_POLL_SECONDS)


def _settles() -> bool:
    me, until = threading.get_ident(), time.monotonic() + _TRY_SECONDS
    while _inside or any(_is_midway(f) for t, f in sys._current_frames().items() if t != me):
        if time.monotonic() > until:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _is_midway(frame: FrameType | None) -> bool:
    """Whether this thread is inside such a library on our behalf."""
    inside = False
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if inside and package == "pagefault":
            return True
        inside, frame = inside or package in _NOT_COPIED_MIDWAY, frame.f_back
    return False


def _resume() -> None:
    global _forking
    if _forking == threading.get_ident():
        _forking = None
        _gate.release()


def _renew() -> None:
    global _pid, _gate, _forking, _inherited_modules
    if _pid == os.getpid():
        return
    _pid, _gate, _forking = os.getpid(), threading.Lock(), None
    _inherited_modules = frozenset(sys.modules)
    _inside.clear()
    for each in list(_locks):
        if each.locked():
            each.release()
    for method in _living(_after):
        keep_for_ever(vars(method.__self__).copy())
        method()


def _add(hooks: _Hooks, method: Callable[[], None]) -> None:
    key, bound = object(), cast(MethodType, method)
    hooks[key] = ref(bound.__self__, lambda _: hooks.pop(key)), bound.__func__


def _living(hooks: _Hooks) -> list[MethodType]:
    pairs = ((weak(), function) for weak, function in hooks.copy().values())
    return [MethodType(function, owner) for owner, function in pairs if owner is not None]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare, after_in_parent=_resume, after_in_child=_renew)

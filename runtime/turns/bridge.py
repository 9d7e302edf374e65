"""Lets async code drive the synchronous loop, which runs in a thread of its own."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

from pagefault.foundation.errors import PagefaultError
from pagefault.runtime.events import Event, TurnEnded
from pagefault.runtime.tooling.output import caller_loop
from pagefault.runtime.watch import in_background

T = TypeVar("T")


async def on_event_loop(
    accept: Callable[[], T], follow: Callable[[T], Iterator[Event]], cancel: Callable[[T], None]
) -> AsyncGenerator[Event]:
    loop = asyncio.get_running_loop()
    arrived: asyncio.Queue[Event | BaseException] = asyncio.Queue()
    accepted: Future[T] = Future()
    pid = os.getpid()

    def deliver(outcome: Event | BaseException) -> None:
        with suppress(RuntimeError):  # The caller's loop has closed.
            loop.call_soon_threadsafe(arrived.put_nowait, outcome)

    def give_up(_: object) -> None:
        with suppress(PagefaultError):
            cancel(accepted.result())

    def drive() -> None:
        caller_loop.set(loop)
        try:
            accepted.set_result(accept())
            for event in follow(accepted.result()):
                deliver(event)
        except BaseException as error:
            deliver(error)

    in_background(drive)
    event = None
    try:
        while not isinstance(event, TurnEnded):
            if isinstance(event := await arrived.get(), BaseException):
                raise event
            yield event
    finally:
        if not isinstance(event, TurnEnded | BaseException) and os.getpid() == pid:
            accepted.add_done_callback(give_up)  # It may be in the middle of being accepted.

"""One attempt at a turn, and what becomes of the turn if it fails: tried again, or parked."""

import logging
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import dataclass

from pagefault.foundation.errors import LimitError, ModelError, PagefaultError, StorageError
from pagefault.foundation.tables.work import TurnStatus
from pagefault.foundation.text import one_line
from pagefault.runtime import transcript
from pagefault.runtime.events import Event
from pagefault.runtime.loop import run_turn
from pagefault.runtime.model import RejectedError, TransientError, UnreachableError
from pagefault.runtime.run import Run
from pagefault.runtime.work.queue import LeaseLost

MOST_ATTEMPTS = 3

log = logging.getLogger("pagefault")


@dataclass(frozen=True)
class Audience:
    """Who waits for the turn."""

    publish: Callable[[Event], None]
    follows: bool
    """The caller asked for this turn, and gets its events."""
    behind: bool
    """The caller asked for a later one."""
    patient: bool
    """It may be left to a process that has its tools."""


def attempt(run: Run, audience: Audience) -> Generator[None, None, bool]:
    """Pauses after each event that its caller follows. True if the turn has ended, one way or
    another, or waits for an approval."""
    turn = run.turn
    if not turn.cancelled and (missing := run.setup.missing_tools.intersection(turn.tools)):
        needs = f"It needs {', '.join(sorted(missing))}"
        if audience.patient:
            if turn.job and not turn.error:
                with run.commit():
                    run.inbox.change(turn, error=f"{needs}, and waits for a process that has them.")
            return False
        cause = f"{needs}, which this process cannot load."
        transcript.stop(run, "error", f"{cause} Retry it from the program that has them.")
        return True
    if turn.attempts > MOST_ATTEMPTS:
        transcript.stop(run, "error", turn.error or "Its process died each time that it was run.")
        return True

    try:
        if turn.status != TurnStatus.QUEUED or turn.error:
            with run.commit():
                run.inbox.change(turn, attempts=turn.attempts + 1, error=None)
        with closing(run_turn(run)) as events:
            for event in events:
                audience.publish(event)
                if audience.follows:
                    yield
    except (GeneratorExit, KeyboardInterrupt):
        if audience.follows:
            with suppress(PagefaultError):
                transcript.stop(run, "cancelled")
        raise
    except (LeaseLost, StorageError):
        raise
    except Exception as error:
        return _failed(run, error, audience)
    return True


def _failed(run: Run, error: Exception, audience: Audience) -> bool:
    known = isinstance(error, PagefaultError)
    cause = one_line(str(error) if known else repr(error), 600)
    hopeless = isinstance(error, RejectedError | LimitError) or not known
    # A dead server or a wrong key would fail the next turn too, so parking gains nothing.
    its_own = isinstance(error, TransientError) and not isinstance(error, UnreachableError)
    if hopeless or (audience.behind and its_own) or run.turn.attempts >= MOST_ATTEMPTS:
        transcript.stop(run, "error", cause)
        if audience.follows and not known:
            raise error
        if not known:
            # Not `cause`: the server's log can leave out only the error's exact words.
            log.error("Turn %d was parked: %r", run.turn.id, error, exc_info=error)
        return True
    with run.commit():
        run.inbox.change(run.turn, error=cause)
    if audience.follows or audience.behind:
        raise ModelError(f"{cause} The message is kept, and will be tried again.") from error
    return False

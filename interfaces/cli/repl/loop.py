"""The chat itself: read a line, act on it, and carry on whatever goes wrong."""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches
from functools import partial

from pagefault import PagefaultError
from pagefault.cli import asking, output
from pagefault.cli.repl import approving, background, talking, wording
from pagefault.cli.repl.conversation import Leave, enter
from pagefault.cli.repl.screens import is_live
from pagefault.cli.repl.slash import COMMANDS, Chat

# A path such as /etc/hosts begins a message, and is no command.
_COMMAND = re.compile(r"(/[A-Za-z]+)(?:\s+(.*))?", re.DOTALL)


def run(chat: Chat) -> int:
    """Returns the exit status, which for a pipe is 1 if any of its lines failed."""
    at_keyboard = sys.stdin.isatty()
    read: Callable[[], str | None] = asking.piped_line
    if at_keyboard and is_live():
        from pagefault.cli.repl.prompt import Prompt

        read = Prompt(chat).read
    enter(chat, chat.conversation)
    unfinished = talking.turns_that_are(chat, "running", "queued")
    all_well = _survived(partial(talking.resume, chat, unfinished), at_keyboard)
    _survived(partial(approving.show_new, chat), at_keyboard)
    with background.working(chat), suppress(Leave):
        while (line := background.read_among_posts(chat, read)) is not None:
            if line.strip():
                _gap()
                all_well &= _survived(partial(_act, chat, line), at_keyboard)
                _survived(partial(approving.show_new, chat), at_keyboard)
                _gap()
    return 0 if all_well or at_keyboard else 1


def _act(chat: Chat, line: str) -> None:
    if not (command := _COMMAND.fullmatch(line.rstrip())):
        talking.send(chat, line)
    elif (name := command[1].lower()) in COMMANDS:
        COMMANDS[name].run(chat, command[2] or "")
    else:
        near = get_close_matches(name, COMMANDS, n=1) or ["/help"]
        raise PagefaultError(
            f"There is no command {name}. Try {near[0]}, or put a space first to send it as text."
        )


def _survived(action: Callable[[], None], at_keyboard: bool) -> bool:
    try:
        action()
    except PagefaultError as error:
        output.error(str(error))
        return False
    except KeyboardInterrupt:
        if not at_keyboard:
            raise
        output.remark(wording.stopped("cancelled"), "yellow")
    return True


def _gap() -> None:
    if is_live():
        output.remark("")

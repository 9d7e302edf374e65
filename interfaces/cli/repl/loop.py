"""The chat itself: read a line, act on it, and carry on whatever goes wrong.

While a chat is open it is also a worker, and shows what jobs post.
"""

import re
import shlex
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from functools import partial
from pathlib import Path

from rich.text import Text

from pagefault import ModelError, PagefaultError, Turn
from pagefault.cli import inputs, output
from pagefault.cli.inputs import MAIN
from pagefault.cli.repl import approving
from pagefault.cli.repl.markdown import rendered
from pagefault.cli.repl.screens import MARK, is_live
from pagefault.cli.repl.slash import COMMANDS, Chat, slash
from pagefault.cli.repl.turns import retried, show_turn
from pagefault.foundation.files import located
from pagefault.foundation.tables.work import TurnStatus
from pagefault.foundation.text import one_line
from pagefault.runtime.events import stopped

# A path such as /etc/hosts begins a message, and is no command.
_COMMAND = re.compile(r"(/[A-Za-z]+)(?:\s+(.*))?", re.DOTALL)

_MESSAGES_ON_RETURN = 4
_LINES_OF_EACH = 6
_KEYS = (
    "Alt-Enter adds a line, ↑ brings back a message, Ctrl-C cancels a reply, Ctrl-D leaves.\n"
    "Type during a reply to steer it."
)

_POLL_SECONDS = 1.0


class _Leave(Exception):
    """The user has asked to end the chat."""


def run(chat: Chat) -> int:
    """Returns the exit status, which for a pipe is 1 if any of its lines failed."""
    at_keyboard = sys.stdin.isatty()
    read: Callable[[], str | None] = inputs.piped_line
    if at_keyboard and is_live():
        from pagefault.cli.repl.keyboard import Keyboard
        from pagefault.cli.repl.prompt import Prompt

        read = Prompt(chat).read
        if sys.platform != "win32":
            chat.keyboard = Keyboard(partial(_steer, chat))
    _enter(chat, chat.conversation)
    succeeded = _attempt(partial(_resume, chat, _unfinished(chat)), at_keyboard)
    _attempt(partial(approving.show_new, chat), at_keyboard)
    with _running_worker(chat), suppress(_Leave):
        _catch_up(chat)
        while (line := _read_showing_posts(chat, read)) is not None:
            if line.strip():
                _blank_line()
                succeeded &= _attempt(partial(_handle_line, chat, line), at_keyboard)
                _attempt(partial(approving.show_new, chat), at_keyboard)
                _catch_up(chat)
                _blank_line()
    return 0 if succeeded or at_keyboard else 1


def _handle_line(chat: Chat, line: str) -> None:
    if not (command := _COMMAND.fullmatch(line.rstrip())):
        _send(chat, line)
    elif (name := command[1].lower()) in COMMANDS:
        COMMANDS[name].run(chat, command[2] or "")
    else:
        near = get_close_matches(name, COMMANDS, n=1) or ["/help"]
        raise PagefaultError(
            f"There is no command {name}. Try {near[0]}, or put a space first to send it as text."
        )


def _steer(chat: Chat, line: str) -> str | None:
    """For a line that is entered during a turn. Returns what to tell the user of it."""
    if _COMMAND.fullmatch(line.rstrip()):
        chat.typed_ahead.append(line)
        return "That waits until this turn ends. Ctrl-C ends it now."
    try:
        chat.typed_ahead.append(chat.agent.submit(line, conversation=chat.conversation, steer=True))
    except PagefaultError as error:
        return f"Not sent: {error}"
    return None


def _catch_up(chat: Chat) -> None:
    """Run the commands that were entered during a turn, and show the answers to the messages that
    came too late to join it."""
    while chat.typed_ahead:
        typed = chat.typed_ahead.pop(0)
        action = (
            partial(_show_answer, chat, typed)
            if isinstance(typed, Turn)
            else partial(_handle_line, chat, typed)
        )
        _attempt(action, at_keyboard=True)
        _attempt(partial(approving.show_new, chat), at_keyboard=True)


def _show_answer(chat: Chat, turn: Turn) -> None:
    if not chat.agent.turns.get(turn.id).joined:
        _blank_line()
        show_turn(chat.agent.turns.follow(turn.id), chat.keyboard)


def _attempt(action: Callable[[], None], at_keyboard: bool) -> bool:
    try:
        action()
    except PagefaultError as error:
        output.error(str(error))
        return False
    except KeyboardInterrupt:
        if not at_keyboard:
            raise
        output.remark(stopped("cancelled"), "yellow")
    return True


def _blank_line() -> None:
    if is_live():
        output.remark("")


def _send(chat: Chat, text: str, images: Sequence[Path] = ()) -> None:
    earlier = _unfinished(chat)
    # Accepted first, so that it is kept even if an earlier turn fails again.
    events = chat.agent.stream(text, conversation=chat.conversation, images=images)
    try:
        try:
            _resume(chat, earlier)
        except ModelError:
            output.remark("That failed again, and is kept for /retry.", "yellow")
        show_turn(events, chat.keyboard)
    except KeyboardInterrupt:
        # Events that were never read cannot cancel their turn by being closed.
        for turn in _turns_with_status(chat, TurnStatus.QUEUED):
            if turn.text == text:
                chat.agent.turns.cancel(turn.id)
        raise


def _resume(chat: Chat, turns: Sequence[Turn]) -> None:
    for turn in turns:
        output.remark(f"Picking up: {one_line(turn.text, 100)}")
        show_turn(retried(chat.agent, turn), chat.keyboard)
        if output.err.is_terminal:
            output.remark("")


def _unfinished(chat: Chat) -> list[Turn]:
    return _turns_with_status(chat, TurnStatus.RUNNING, TurnStatus.QUEUED)


def _turns_with_status(chat: Chat, *statuses: TurnStatus) -> list[Turn]:
    turns = chat.agent.turns
    return [t for s in statuses for t in turns.list(status=s, conversation=chat.conversation)]


def _enter(chat: Chat, conversation: str) -> None:
    chat.agent.start_conversation(conversation)
    chat.conversation = conversation
    if is_live():
        _greet(chat)


@slash("/help")
def _help(chat: Chat, argument: str) -> None:
    """List these commands."""
    commands = [COMMANDS[name] for name in sorted(COMMANDS)]
    rows = ((output.plain(f"{c.name} {c.argument}", "cyan"), c.help) for c in commands)
    output.table(("", ""), rows)
    output.remark(f"\n{_KEYS}")


@slash("/new", "[NAME]", choices=lambda chat: chat.agent.conversations())
def _new(chat: Chat, name: str) -> None:
    """Start a conversation with an empty window, or go back to one. Memory is kept."""
    taken = chat.agent.conversations()
    _enter(chat, chat.agent.start_conversation(name or None))
    if chat.conversation not in taken:
        command = ["pagefault", "chat", chat.agent.name, "-c", chat.conversation]
        output.remark(f"To come back to it another time: {shlex.join(command)}")


@slash("/image", "PATH [TEXT]")
def _image(chat: Chat, argument: str) -> None:
    """Send a picture. Put quotes around a path that has spaces."""
    quoted = argument.startswith(("'", '"'))
    path, _, text = argument[1:].partition(argument[0]) if quoted else argument.partition(" ")
    _send(chat, text.strip(), [located(path)])


@slash("/retry")
def _retry(chat: Chat, argument: str) -> None:
    """Try again the messages that got no answer."""
    if not (turns := _unfinished(chat) or _turns_with_status(chat, TurnStatus.PARKED)):
        output.remark("Every message has been answered.")
    _resume(chat, turns)


@slash("/quit")
@slash("/exit")
def _quit(chat: Chat, argument: str) -> None:
    """Leave. Everything is already saved."""
    raise _Leave


def _greet(chat: Chat) -> None:
    agent, console = chat.agent, output.err
    about = [chat.conversation] * (chat.conversation != MAIN) + [agent.settings.model]
    details = output.plain(f" · {' · '.join(about)} · /help for commands\n", "dim")
    console.print(Text.assemble(output.plain(agent.name, "bold cyan"), details))
    _recap(chat)
    if parked := _turns_with_status(chat, TurnStatus.PARKED):
        unanswered = output.count(len(parked), "message")
        output.remark(f"{unanswered} got no answer. /retry tries again.\n", "yellow")


def _recap(chat: Chat) -> None:
    console = output.err
    latest = chat.agent.recall.messages(conversation=chat.conversation, last=50)
    spoken = [m for m in latest if m.role in ("user", "assistant") and m.origin != "runtime"]
    spoken = [message for message in spoken if message.text.strip()][-_MESSAGES_ON_RETURN:]
    for message in spoken:
        if message.role == "user":
            lines = [output.plain(MARK + one_line(message.text, 2 * console.width))]
        else:
            lines = rendered(console, message.text[: _LINES_OF_EACH * 4 * console.width])
        if len(lines) > _LINES_OF_EACH:
            lines[_LINES_OF_EACH:] = [Text(f"… /open {message.ref}")]
        console.print(Text("\n").join(lines), style="dim", end="\n\n")
    if spoken:
        when = Text(output.when(spoken[-1].created_at), "dim")
        console.rule(when, style="dim", align="right")


@contextmanager
def _running_worker(chat: Chat) -> Iterator[None]:
    worker = chat.runtime.worker().start()
    try:
        yield
    finally:
        with suppress(KeyboardInterrupt):
            if not worker.stop(grace=2 * _POLL_SECONDS):
                output.remark("Finishing work in the background. Ctrl-C leaves it for later.")
                worker.stop()
    _show_posts(chat)


def _read_showing_posts(chat: Chat, read: Callable[[], str | None]) -> str | None:
    """Posts appear only while the chat waits for a line, never in the middle of a reply."""
    _show_posts(chat)
    was_read = threading.Event()

    def watch() -> None:
        while not was_read.wait(_POLL_SECONDS):
            _show_posts(chat)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        return read()
    finally:
        was_read.set()
        watcher.join()


def _show_posts(chat: Chat) -> None:
    with suppress(PagefaultError):
        for post in (posts := chat.agent.jobs.take_posts()):
            heading = f"{post.job} · {output.when(post.created_at)}"
            if is_live():
                lines = [output.plain(f"● {heading}", "cyan"), *rendered(output.out, post.text)]
                output.out.print(Text("\n").join(lines), end="\n\n")
            else:
                output.say(f"[{heading}] {post.text}")
        if posts:
            approving.show_new(chat)

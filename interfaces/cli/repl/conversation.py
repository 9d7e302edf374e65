"""Entering a conversation, and the commands that steer the chat itself."""

import shlex
from itertools import count

from rich.text import Text

from pagefault.cli import output
from pagefault.cli.options import MAIN
from pagefault.cli.repl import sending
from pagefault.cli.repl.markdown import rendered
from pagefault.cli.repl.screens import is_live
from pagefault.cli.repl.slash import COMMANDS, Chat, slash
from pagefault.cli.repl.wording import MARK
from pagefault.foundation.files import located
from pagefault.foundation.text import one_line

_MESSAGES_ON_RETURN = 4
_LINES_OF_EACH = 6
_KEYS = "Alt-Enter adds a line, ↑ brings back a message, Ctrl-C cancels a reply, Ctrl-D leaves."


class Leave(Exception):
    """The user has asked to end the chat."""


def enter(chat: Chat, conversation: str) -> None:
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
    enter(chat, name or next(free for n in count(2) if (free := f"chat-{n}") not in taken))
    if chat.conversation not in taken:
        command = ["pagefault", "chat", chat.agent.name, "-c", chat.conversation]
        output.remark(f"To come back to it another time: {shlex.join(command)}")


@slash("/image", "PATH [TEXT]")
def _image(chat: Chat, argument: str) -> None:
    """Send a picture. Put quotes around a path that has spaces."""
    quoted = argument.startswith(("'", '"'))
    path, _, text = argument[1:].partition(argument[0]) if quoted else argument.partition(" ")
    sending.send(chat, text.strip(), [located(path)])


@slash("/retry")
def _retry(chat: Chat, argument: str) -> None:
    """Try again the messages that got no answer."""
    unfinished = sending.turns_with_status(chat, "running", "queued")
    if not (turns := unfinished or sending.turns_with_status(chat, "parked")):
        output.remark("Every message has been answered.")
    sending.resume(chat, turns)


@slash("/quit")
@slash("/exit")
def _quit(chat: Chat, argument: str) -> None:
    """Leave. Everything is already saved."""
    raise Leave


def _greet(chat: Chat) -> None:
    agent, console = chat.agent, output.err
    about = [chat.conversation] * (chat.conversation != MAIN) + [agent.settings.model]
    details = output.plain(f" · {' · '.join(about)} · /help for commands\n", "dim")
    console.print(Text.assemble(output.plain(agent.name, "bold cyan"), details))
    _recap(chat)
    if parked := sending.turns_with_status(chat, "parked"):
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

"""What a platform's adapter provides. It holds no rule of who may talk, and touches no store."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Protocol

from pagefault.foundation.errors import NotFoundError, PagefaultError
from pagefault.foundation.imports import require_extra
from pagefault.foundation.text import one_line

PLATFORMS = {"telegram": "telegram", "slack": "slack_sdk", "mail": "imapclient"}
"""Each is a module of this package and an extra, and needs this library."""


@dataclass(frozen=True)
class Attachment:
    name: str
    media_type: str
    fetch: Callable[[], bytes]
    """Called only for someone who is let in. It raises `Unreachable` if another try may work, and
    any other `PagefaultError` if none will, as for a file over `limits.ATTACHMENT_BYTES`."""
    is_voice: bool = False
    """The sender spoke it as this message, so its words are their own."""


@dataclass(frozen=True)
class Incoming:
    """A message, or the press of a button, from a sender whom the platform vouches for."""

    id: str
    """The platform's own, the same at each redelivery, and unique within `chat`."""
    chat: str
    sender: str
    name: str = ""
    """What the sender calls themselves, which proves nothing."""
    text: str = ""
    files: Sequence[Attachment] = ()
    in_group: bool = False
    """Others read the chat. Yield such a message only if it addresses the agent."""
    is_forwarded: bool = False
    """Its words are someone else's."""
    replies_to: str | None = None
    """The id that `send` gave for the message that this one answers."""
    button: str | None = None
    quote: str = ""
    """The words that it answers. If they are a third party's, it counts as forwarded."""
    thread: Mapping[str, str] = field(default_factory=dict)
    """What `send` needs to answer in the same thread."""


@dataclass(frozen=True)
class Refused:
    """A message that is not answered, such as one whose sender cannot be proved. It is logged."""

    claimed_sender: str
    why: str


@dataclass(frozen=True)
class Position:
    """All that was yielded before this is dealt with, and the platform is in reach."""

    cursor: str | None = None
    """Where `receive` goes on after a restart."""


@dataclass(frozen=True)
class Outgoing:
    id: str
    """The same each time that this message is tried."""
    chat: str
    text: str
    is_markdown: bool = True
    """Even so it may mention nobody, and markup of the platform's own stays text."""
    buttons: Mapping[str, str] = field(default_factory=dict)
    """By label, what comes back as `Incoming.button`. They go under the last part."""
    thread: Mapping[str, str] = field(default_factory=dict)


class Unreachable(PagefaultError):
    """The platform is down, refuses our credentials or asks us to wait. It is tried again."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Undeliverable(PagefaultError):
    """The platform will not take this message, as when its chat is gone."""


class Adapter(Protocol):
    """One thread calls `receive` while another calls `send` and `show_typing`."""

    def check(self) -> str:
        """Sign in, and say as whom, such as "@ada_bot". Raises with the remedy."""

    def receive(self, cursor: str | None) -> Generator[Incoming | Refused | Position]:
        """Yield messages in order for ever, and a `Position` at least twice a minute. A message is
        committed by the time that the generator is resumed, so acknowledge it only then."""

    def send(self, message: Outgoing, skip: int) -> Iterator[str]:
        """Split it to fit, send the parts after the first `skip`, and yield the id of each."""

    def show_typing(self, chat: str, thread: Mapping[str, str]) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Option:
    question: str
    default: str | None = None
    """For a secret, the usual variable, as "${NAME}"."""
    is_secret: bool = False
    is_advanced: bool = False
    """The set-up does not ask for it."""


@dataclass(frozen=True)
class Platform:
    """Each adapter's module has one, named `PLATFORM`."""

    open: Callable[[Mapping[str, str]], Adapter]
    """From the options, with their variables filled in. It makes no connection."""
    options: Mapping[str, Option]
    steps: str
    """What a user does on the platform first."""
    answers_strangers: bool = True
    """With a pairing code. Otherwise people are let in by their id alone."""
    plain_id: Callable[[str], str] = str.strip
    """A sender's id as a user typed it, in the spelling of `Incoming.sender`."""
    link: Callable[[str, str], str] | None = None
    """From the account and a code, an address that sends the code when it is opened."""
    has_history: bool = False
    """Old messages stay there. So `receive(None)` first yields the `Position` of the present,
    which is kept from when the channel is added."""


def platform_named(name: str) -> Platform:
    if name not in PLATFORMS:
        raise NotFoundError(
            f"There is no channel {one_line(name, 60)!r}. There are: {', '.join(PLATFORMS)}."
        )
    require_extra(name, PLATFORMS[name])
    try:
        platform: Platform = resolve_name(f"{__package__}.{name}:PLATFORM")
    except ModuleNotFoundError as missing:  # An extra may have several libraries.
        require_extra(name, str(missing.name))
        raise
    return platform

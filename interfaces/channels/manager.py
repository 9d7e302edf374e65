"""Agents' channels, as a program adds them and lets people in."""

from contextlib import closing
from dataclasses import dataclass, replace

from pagefault.agents.directory import Directory
from pagefault.channels.adapter import Position, platform_named
from pagefault.channels.contacts import GROUP, OWNER, PERSON, Contacts
from pagefault.channels.intake import WELCOME, Intake
from pagefault.channels.outbox import Outbox
from pagefault.channels.store import (
    CHANNELS,
    ChannelStore,
    checked_options,
    open_adapter,
    without_secrets,
)
from pagefault.foundation.database import Database
from pagefault.foundation.errors import ConflictError, NotFoundError, PagefaultError
from pagefault.foundation.tables.channels import ChannelRow, ContactRow
from pagefault.foundation.text import checked_name, one_line
from pagefault.runtime.work.queue import WorkQueue


@dataclass(frozen=True)
class Contact:
    """Someone who is paired with an agent on a channel, or asks to be."""

    id: str
    """Their id on the platform, or their mail address."""
    name: str
    """As they gave it, which proves nothing."""
    role: str
    """owner, person, group or waiting."""
    code: str | None
    """The pairing code of someone who is waiting."""
    agent: str | None
    """The name of the agent that they talk to."""


@dataclass(frozen=True)
class Channel:
    """A channel as it stood when it was read."""

    agent: str
    platform: str
    account: str
    """Who the agent is there, such as "@ada_bot"."""
    options: dict[str, str]
    contacts: list[Contact]
    unsent: int
    """How many messages wait to be answered or sent."""
    stuck: int
    """How many of those have waited for over an hour."""
    error: str | None
    """What went wrong last, unless it has worked since."""
    is_served: bool
    """Whether a worker or a server is answering on it."""


@dataclass(eq=False, repr=False)
class Channels:
    """The channels of all agents. A worker or the server answers on them."""

    _db: Database
    _queue: WorkQueue
    _directory: Directory
    _store: ChannelStore
    _contacts: Contacts
    _outbox: Outbox
    _intake: Intake

    def add(self, agent: str, platform: str, **options: str) -> Channel:
        """Sign in to telegram, slack or mail, and keep the channel if that works. A secret is
        given as "${NAME}". Adding a channel again changes its options, and keeps who is paired."""
        row, platform = self._directory.find(agent), platform.strip().lower()
        checked = checked_options(platform_named(platform), options)
        account, start = _check(platform, checked), _start(platform, checked)
        with self._db.write():
            accounts = {each.id: each.account for each in self._store.all()}
            channel = self._store.put(row.id, platform, checked, account, start)
            if accounts.get(channel.id) != account:
                self._outbox.forget_ids(channel.id)
        return self._channel(channel)

    def get(self, agent: str, platform: str) -> Channel:
        """One channel, with who is paired on it."""
        return self._channel(self._find(agent, platform))

    def check(self, agent: str, platform: str) -> str:
        """Sign in, and return who the agent is there."""
        row = self._find(agent, platform)
        return _check(row.platform, row.options)

    def invite_owner(self, agent: str, platform: str) -> str:
        """A code that is good for an hour. Whoever sends it first, in private, is the owner."""
        return self._contacts.invite_owner(self._find(agent, platform))

    def pair(self, agent: str, platform: str, code: str, *, owner: bool = False) -> Contact:
        """Let in the stranger who was given this code. Unless they are the `owner`, who talks to
        the agent itself, they get an agent of their own."""
        row = self._find(agent, platform)
        with self._db.write():
            contact = self._admit(row, self._waiting(row, code).sender, owner)
            self._outbox.add_for(contact, contact.agent_id or 0, text=WELCOME)
            return self._contact(contact)

    def refuse(self, agent: str, platform: str, code: str) -> None:
        """Turn away the stranger who was given this code. They are not told, and may ask again."""
        row = self._find(agent, platform)
        with self._db.write():
            self.revoke(agent, platform, self._waiting(row, code).sender)

    def allow(self, agent: str, platform: str, id: str, *, owner: bool = False) -> Contact:
        """As `pair`, for someone's id on the platform or their mail address."""
        row = self._find(agent, platform)
        sender = checked_name("A sender's id", platform_named(row.platform).plain_id(str(id)))
        with self._db.write():
            return self._contact(self._admit(row, sender, owner))

    def revoke(self, agent: str, platform: str, id: str) -> None:
        """Make someone a stranger again. An agent of their own stays until you delete it."""
        row = self._find(agent, platform)
        known = self._contacts.find(row, str(id))
        sender = known.sender if known else platform_named(row.platform).plain_id(str(id))
        with self._db.write():
            self._outbox.drop_unsent(self._contacts.remove(row, sender))

    def remove(self, agent: str, platform: str) -> None:
        """Stop answering there, and forget who is paired. What was said stays in memory."""
        with self._db.write():
            self._store.remove(id := self._find(agent, platform).id)
            self._queue.drop(CHANNELS, id)

    def without_contacts(self, agent: str) -> list[Channel]:
        """As `list`, for when the contacts are read by `page_of_contacts`."""
        id = self._directory.find(agent).id
        return [self._bare(row) for row in self._store.all() if row.agent_id == id]

    def page_of_contacts(self, agent: str, limit: int, offset: int) -> list[tuple[str, Contact]]:
        """Each with its platform. Those who wait come first."""
        rows = self._contacts.page(self._directory.find(agent).id, limit, offset)
        return [(platform, self._contact(row)) for platform, row in rows]

    def _find(self, agent: str, platform: str) -> ChannelRow:
        return self._store.find(self._directory.find(agent).id, platform.strip().lower())

    def _waiting(self, row: ChannelRow, code: str) -> ContactRow:
        if waiting := self._contacts.with_code(row, code):
            return waiting
        raise NotFoundError(
            f"Nobody is waiting with the code {one_line(code, 20)!r}. A code is good for "
            "an hour, after which they can write again."
        )

    def _admit(self, row: ChannelRow, sender: str, owner: bool) -> ContactRow:
        if known := self._contacts.find(row, sender):
            if known.role == GROUP:
                raise ConflictError("That is a group, which any paired person may address.")
            if known.role == OWNER and not owner:
                self._outbox.drop_unsent(known)
        if owner:
            return self._contacts.admit(row, sender, OWNER, row.agent_id)
        return self._contacts.admit(row, sender, PERSON, self._intake.own_agent(row, sender))

    def _contact(self, row: ContactRow) -> Contact:
        agent = self._directory.get(row.agent_id).name if row.agent_id else None
        return Contact(row.sender, row.name, row.role, row.code, agent)

    def _channel(self, row: ChannelRow) -> Channel:
        return replace(self._bare(row), contacts=[*map(self._contact, self._contacts.of(row))])

    def _bare(self, row: ChannelRow) -> Channel:
        unsent = self._outbox.unsent(row.id)
        return Channel(
            self._directory.get(row.agent_id).name,
            row.platform,
            row.account,
            row.options,
            [],
            len(unsent),
            sum(map(self._outbox.is_stuck, unsent)),
            row.error,
            self._queue.is_held(CHANNELS, row.id),
        )

    def list(self, agent: str | None = None) -> list[Channel]:
        """Those of one agent, or of all."""
        wanted = agent and self._directory.find(agent).id
        return [self._channel(r) for r in self._store.all() if wanted in (None, r.agent_id)]


def _check(platform: str, options: dict[str, str]) -> str:
    with closing(open_adapter(platform, options)) as adapter:
        try:
            return adapter.check()
        except PagefaultError as error:
            raise PagefaultError(without_secrets(error, options)) from None


def _start(platform: str, options: dict[str, str]) -> str | None:
    """The cursor that parts what was there before the channel from what is to be answered."""
    if not platform_named(platform).has_history:
        return None
    with closing(open_adapter(platform, options)) as adapter, closing(adapter.receive(None)) as new:
        try:
            return next(each.cursor for each in new if isinstance(each, Position))
        except PagefaultError as error:
            raise PagefaultError(without_secrets(error, options)) from None

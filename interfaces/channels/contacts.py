"""Who may talk to an agent through a channel, and the pairing codes that let them in."""

import hashlib
import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from sqlalchemy import ColumnElement, delete
from sqlmodel import col, select

from pagefault.foundation import limits
from pagefault.foundation.clock import Clock
from pagefault.foundation.database import Database
from pagefault.foundation.errors import NotFoundError
from pagefault.foundation.tables.channels import ChannelRow, ContactRow
from pagefault.foundation.text import one_line, storable

if TYPE_CHECKING:
    from pagefault.channels.adapter import Incoming

OWNER, PERSON, GROUP, WAITING = "owner", "person", "group", "waiting"

_LETTERS = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"
_CODE = re.compile(rf"\b[{_LETTERS}]{{8}}\b")
_GOOD_FOR = timedelta(hours=1)
_LONGEST_WITH_CODE = 200
_NEVER = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(eq=False)
class Contacts:
    """Owns the table of contacts."""

    _db: Database
    _clock: Clock

    def of(self, channel: ChannelRow) -> list[ContactRow]:
        return self._where(col(ContactRow.channel_id) == channel.id)

    def page(self, agent_id: int, limit: int, offset: int) -> list[tuple[str, ContactRow]]:
        """Of all an agent's channels, each with its platform. Those who wait come first."""
        rows = (
            select(ChannelRow.platform, ContactRow)
            .join(ContactRow, col(ContactRow.channel_id) == ChannelRow.id)
            .where(ChannelRow.agent_id == agent_id, self._is_current())
            .order_by(col(ContactRow.role) != WAITING, col(ChannelRow.id), col(ContactRow.id))
        )
        with self._db.read() as session:
            return list(session.exec(rows.limit(limit).offset(offset)))

    def find(self, channel: ChannelRow, sender: str) -> ContactRow | None:
        mine = col(ContactRow.channel_id) == channel.id
        return next(iter(self._where(mine, col(ContactRow.sender) == storable(sender))), None)

    def last_to_write(self, agent_id: int) -> ContactRow | None:
        """Where posts go. An agent's contacts are one person's private chats, or one group."""
        theirs = self._where(col(ContactRow.agent_id) == agent_id)
        return max(theirs, key=lambda contact: contact.wrote_at, default=None)

    def invite_owner(self, channel: ChannelRow) -> str:
        """A code that makes the first who sends it the owner. Only its hash is kept."""
        code = _new_code()
        with self._db.write() as session:
            row = session.get_one(ChannelRow, channel.id)
            row.invitation, row.invited_at = _digest(code), self._clock.now()
        return code

    def is_invitation(self, channel: ChannelRow, text: str) -> bool:
        """Whether the text holds the owner's code."""
        with self._db.read() as session:
            row = session.get_one(ChannelRow, channel.id)
        if not row.invited_at or abs(self._clock.now() - row.invited_at) > _GOOD_FOR:
            return False
        codes = _CODE.findall(text[:_LONGEST_WITH_CODE].upper())
        return row.invitation in [_digest(code) for code in codes]

    def take_invitation(self, channel: ChannelRow, text: str) -> bool:
        """As `is_invitation`, and the code is used up."""
        with self._db.write() as session:
            if is_good := self.is_invitation(channel, text):
                row = session.get_one(ChannelRow, channel.id)
                row.invitation = row.invited_at = None
        return is_good

    def has_room(self, channel: ChannelRow) -> bool:
        """Whether one more stranger may wait."""
        waiting = (col(ContactRow.channel_id) == channel.id, col(ContactRow.role) == WAITING)
        return len(self._where(*waiting)) < limits.WAITING_TO_PAIR

    def ask_to_pair(self, channel: ChannelRow, message: "Incoming") -> str | None:
        """A stranger's code. None if too many are waiting."""
        with self._db.write() as session:
            session.exec(delete(ContactRow).where(~self._is_current()))
            if not self.has_room(channel):
                return None
            contact = self.admit(channel, message.sender, WAITING, None)
            self.note_message(contact, message)
            contact.code = _new_code()
        return contact.code

    def with_code(self, channel: ChannelRow, code: str) -> ContactRow | None:
        mine = col(ContactRow.channel_id) == channel.id
        wanted = re.sub(r"[\s-]", "", storable(code)).upper()
        return next(iter(self._where(mine, col(ContactRow.code) == wanted)), None)

    def admit(
        self, channel: ChannelRow, sender: str, role: str, agent_id: int | None
    ) -> ContactRow:
        with self._db.write() as session:
            known = select(ContactRow).filter_by(channel_id=channel.id, sender=sender)
            contact = session.exec(known).first() or ContactRow(
                channel_id=channel.id, sender=sender, chat=sender, wrote_at=_NEVER
            )
            contact.role, contact.agent_id, contact.code = role, agent_id, None
            session.add(contact)
            session.flush()
        return contact

    def note_message(self, contact: ContactRow, message: "Incoming") -> None:
        with self._db.write() as session:
            row = session.get_one(ContactRow, contact.id)
            row.chat, row.wrote_at = message.chat, self._clock.now()
            if row.role != GROUP:
                row.name = one_line(storable(message.name), 80) or row.name

    def remove(self, channel: ChannelRow, sender: str) -> ContactRow:
        with self._db.write() as session:
            if not (contact := self.find(channel, sender)):
                raise NotFoundError(
                    f"Nobody with the id {one_line(sender, 60)!r} is paired. List the channels."
                )
            session.delete(contact)
        return contact

    def _is_current(self) -> ColumnElement[bool]:
        since = self._clock.now() - _GOOD_FOR
        return (col(ContactRow.role) != WAITING) | (col(ContactRow.wrote_at) > since)

    def _where(self, *conditions: ColumnElement[bool]) -> list[ContactRow]:
        rows = select(ContactRow).where(*conditions, self._is_current())
        with self._db.read() as session:
            return list(session.exec(rows.order_by(col(ContactRow.id))))


def _new_code() -> str:
    return "".join(secrets.choice(_LETTERS) for _ in range(8))


def _digest(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()

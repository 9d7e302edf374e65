"""Decides what becomes of a message from a channel: who may talk, to which agent, and who decides.

Whatever it does is committed with the message's key before the platform is told that it came.
"""

import logging
import re
from dataclasses import dataclass
from typing import Any

from pagefault.agents.assembler import Assembler
from pagefault.agents.people import People
from pagefault.channels import attachments
from pagefault.channels.adapter import Incoming, Platform, Refused, Unreachable
from pagefault.channels.contacts import GROUP, OWNER, PERSON, Contacts
from pagefault.channels.decisions import Decision, decision_in
from pagefault.channels.outbox import Outbox
from pagefault.foundation.database import Database
from pagefault.foundation.errors import BusyError, LimitError, PagefaultError, StorageError
from pagefault.foundation.tables.channels import ChannelRow, ContactRow
from pagefault.foundation.tables.work import UNFINISHED, ApprovalRow, TurnRow
from pagefault.foundation.text import one_line, storable, visible
from pagefault.memory_tiers.items.blobs import digest_of
from pagefault.memory_tiers.media.speech import NoSpeech
from pagefault.memory_tiers.media.transcriber import NoTranscriber
from pagefault.memory_tiers.working.conversations import MAIN
from pagefault.runtime.runner import TurnRunner
from pagefault.runtime.turns.approvals import ApprovalStore
from pagefault.runtime.turns.inbox import Inbox, Submission

_COMMAND = re.compile(r"(/start)(?:@\w+)?(?: \w+)?|(/stop)(?:@\w+)?", re.IGNORECASE)
WELCOME = "You are paired. Write to me as you would to a person."
_PAIR = "I don't know you yet. Give my owner this pairing code within an hour: {code}"
_NOT_TAKEN, _AGAIN = "I could not take that.", "Please send it again later."
_ONLY_OWNER = "Only my owner can decide that, in a private chat."
_WHICH = 'Several requests are open. Use the buttons, or add the id, as in "approve 1a2b3c4d".'
_FETCHING = "I first have to download my speech model, which may take some minutes."
_FOR_ANYONE = (BusyError, LimitError, NoSpeech, NoTranscriber)

log = logging.getLogger("pagefault")


@dataclass(frozen=True)
class _Arrival:
    channel: ChannelRow
    message: Incoming

    @property
    def key(self) -> str:
        """Of one length, since the sender of a mail chooses its id."""
        return digest_of(storable(f"{self.message.chat}\n{self.message.id}").encode())[:24]

    @property
    def command(self) -> str:
        """A link that is opened again sends "/start" with its spent code."""
        found = None if self.message.is_forwarded else _COMMAND.fullmatch(self.message.text.strip())
        return (found[1] or found[2]).lower() if found else ""


@dataclass(eq=False)
class Intake:
    _db: Database
    _contacts: Contacts
    _outbox: Outbox
    _people: People
    _assembler: Assembler
    _inbox: Inbox
    _approvals: ApprovalStore
    _runner: TurnRunner

    def accept(self, channel: ChannelRow, platform: Platform, message: Incoming) -> None:
        """If it raises, the message must come again."""
        arrival = _Arrival(channel, message)
        if self._is_known(arrival) or self._pairs_owner(arrival):
            return
        contact = self._contacts.find(channel, message.sender)
        if not contact or contact.role not in (OWNER, PERSON):
            if not (contact or message.in_group or message.button) and platform.answers_strangers:
                self._offer_pairing(arrival)
            return
        try:
            self._from_contact(arrival, contact)
        except (StorageError, Unreachable):
            raise
        except PagefaultError as error:
            # An error may name the owner's files, servers and variables.
            is_owner = contact.role == OWNER and not message.in_group
            if not is_owner:
                log.warning("A message through %s is not taken. %s", channel.platform, error)
            why = error if is_owner or isinstance(error, _FOR_ANYONE) else _AGAIN
            self._answer(arrival, channel.agent_id, text=f"{_NOT_TAKEN} {why}")

    def give_up(self, channel: ChannelRow, message: Incoming) -> None:
        """Tell the sender, so that the messages behind theirs can come in. While the store is
        down, this fails too."""
        arrival, contact = _Arrival(channel, message), self._contacts.find(channel, message.sender)
        if not self._is_known(arrival):
            is_let_in = contact and contact.role in (OWNER, PERSON)
            text = f"{_NOT_TAKEN} {_AGAIN}" if is_let_in else None
            self._answer(arrival, channel.agent_id, text=text)

    def log_refusal(self, channel: ChannelRow, refused: Refused) -> None:
        """A warning only for someone who is let in, so that spam does not fill the log."""
        is_known = self._contacts.find(channel, refused.claimed_sender)
        log.log(
            logging.WARNING if is_known else logging.DEBUG,
            "A message through %s that names %r as its sender is not answered. %s",
            channel.platform,
            refused.claimed_sender,
            visible(one_line(refused.why, 600)),
        )

    def own_agent(self, channel: ChannelRow, sender: str) -> int:
        return self._people.apart(channel.agent_id, f"{channel.platform}:{sender}").id

    def _is_known(self, arrival: _Arrival) -> bool:
        return self._outbox.has(arrival.channel.id, key=arrival.key)

    def _pairs_owner(self, arrival: _Arrival) -> bool:
        channel, message = arrival.channel, arrival.message
        if not self._contacts.is_invitation(channel, message.text):
            return False  # Anyone can write, which must not hold up the store's other writes.
        with self._db.write():
            if not self._contacts.take_invitation(channel, message.text):
                return False
            if message.in_group:
                spent = "Others have now seen that code, so it is void. Add the channel again."
                self._answer(arrival, channel.agent_id, text=spent)
            else:
                owner = self._contacts.admit(channel, message.sender, OWNER, channel.agent_id)
                self._contacts.note_message(owner, message)
                self._answer(arrival, channel.agent_id, text=WELCOME)
        return True

    def _offer_pairing(self, arrival: _Arrival) -> None:
        if not self._contacts.has_room(arrival.channel):
            return
        with self._db.write():
            if code := self._contacts.ask_to_pair(arrival.channel, arrival.message):
                self._answer(arrival, arrival.channel.agent_id, text=_PAIR.format(code=code))

    def _from_contact(self, arrival: _Arrival, sender: ContactRow) -> None:
        channel, message = arrival.channel, arrival.message
        contact = self._group(channel, message.chat) if message.in_group else sender
        agent_id = contact.agent_id or 0
        if contact.role != OWNER:
            self.own_agent(channel, contact.sender)  # Which brings it up to date.
        self._contacts.note_message(contact, message)
        if contact.role == OWNER and (decision := self._decision(arrival)):
            self._decide(arrival, decision)
        elif message.button:
            self._answer(arrival, agent_id, text=_ONLY_OWNER)
        elif arrival.command == "/start":
            self._answer(arrival, agent_id, text=WELCOME)
        elif arrival.command == "/stop":
            self._stop(arrival, agent_id)
        else:
            self._submit(arrival, contact)

    def _group(self, channel: ChannelRow, chat: str) -> ContactRow:
        """A group has an agent of its own, which knows only what was said to it there."""
        name = f"group:{chat}"
        known = self._contacts.find(channel, name)
        return known or self._contacts.admit(channel, name, GROUP, self.own_agent(channel, name))

    def _submit(self, arrival: _Arrival, contact: ContactRow) -> None:
        message, setup = arrival.message, self._assembler.setup_of(contact.agent_id or 0)
        if attachments.has_sound(message.files) and setup.memory.library.transcriber.must_fetch():
            with self._db.write():
                self._tell(arrival, setup.memory.agent_id, text=_FETCHING)
        taken = attachments.take_in(setup.memory, message.files)
        if taken.unheard and len(taken.unheard) == len(message.files) and not message.text.strip():
            raise taken.unheard[0]
        quote = message.quote and f"[In reply to: {storable(message.quote)}]"
        text = "\n".join(filter(None, [quote, storable(message.text).strip(), *taken.lines]))
        if message.in_group:
            text = f"{one_line(storable(message.name), 80) or message.sender}: {text}"
        outside = "a recording" if taken.has_others_words else None
        submission = Submission(
            text,
            images=taken.images,
            key=f"{arrival.channel.platform} {arrival.key}",
            steer=not (message.in_group or message.is_forwarded),
            outside_source="a forwarded message" if message.is_forwarded else outside,
        )
        with self._db.write():
            if not self._is_known(arrival):
                limited = contact.role != OWNER
                turn = self._inbox.accept(
                    setup.memory, submission, setup.own_tools, limit_backlog=limited
                )
                if missing := [e for e in taken.unheard if isinstance(e, NoTranscriber)]:
                    self._tell(arrival, setup.memory.agent_id, text=str(missing[0]))
                self._answer(arrival, setup.memory.agent_id, turn_id=turn.id)

    def _stop(self, arrival: _Arrival, agent_id: int) -> None:
        turns = self._inbox.latest(agent_id, UNFINISHED, MAIN)
        for turn, _ in turns:
            self._runner.cancel(turn)
        self._answer(arrival, agent_id, text="Stopped." if turns else "I am not doing anything.")

    def _decision(self, arrival: _Arrival) -> Decision | None:
        channel, message = arrival.channel, arrival.message
        pending = self._approvals.pending(channel.agent_id)
        sent = self._outbox.latest_sent(channel.id, message.chat)

        def holds_up_chat(asked: ApprovalRow) -> bool:
            turn, unanswered = self._held_up_by(asked), {"chat": message.chat, "sent_at": None}
            return bool(turn and self._outbox.has(channel.id, turn_id=turn.id, **unanswered))

        return decision_in(message, pending, sent, holds_up_chat)

    def _decide(self, arrival: _Arrival, decision: Decision) -> None:
        channel, chat = arrival.channel, arrival.message.chat
        if not decision.id:
            raise PagefaultError(_WHICH)
        with self._db.write():
            asked = self._runner.decide(
                channel.agent_id, decision.id, decision.approved, decision.reason
            )
            done = "Approved." if decision.approved else "Denied."
            self._answer(arrival, channel.agent_id, text=done)
            if (turn := self._held_up_by(asked)) and self._inbox.conversation_name(turn) == MAIN:
                self._outbox.add(channel.id, channel.agent_id, chat, turn_id=turn.id)

    def _held_up_by(self, asked: ApprovalRow) -> TurnRow | None:
        """The turn that waits for it, through any delegated tasks."""
        return self._inbox.lineage(self._inbox.get(asked.turn_id))[-1] if asked.turn_id else None

    def _answer(self, arrival: _Arrival, agent_id: int, **content: Any) -> None:
        self._tell(arrival, agent_id, key=arrival.key, **content)

    def _tell(self, arrival: _Arrival, agent_id: int, **content: Any) -> None:
        message = arrival.message
        thread = {name: storable(value) for name, value in message.thread.items()} or None
        self._outbox.add(arrival.channel.id, agent_id, message.chat, thread=thread, **content)

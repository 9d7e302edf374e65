"""Reads the messages that Letta's clients send."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from pagefault.foundation.errors import PagefaultError
from pagefault.runtime.turns.inbox import Submission
from pagefault.server.letta.fields import Fields, Id
from pagefault.server.routing import inline_image

MESSAGE_DEFAULTS: dict[str, object] = {
    "use_assistant_message": True,
    "assistant_message_tool_name": "send_message",
    "assistant_message_tool_kwarg": "message",
}


class ImageSource(Fields):
    type: str = "base64"
    data: str | None = None
    url: str | None = None
    media_type: str | None = None

    tuning = frozenset({"detail", "file_id"})


class Part(Fields):
    type: Literal["text", "image"] = "text"
    text: str = ""
    source: ImageSource | None = None

    tuning = frozenset({"signature"})


class NewMessage(Fields):
    type: Literal["message"] | None = None
    role: Literal["user", "system", "assistant"]
    content: str | list[Part]
    name: str | None = None
    otid: str | None = None

    tuning = frozenset({"sender_id", "group_id", "batch_item_id"})

    def text(self) -> str:
        return "\n\n".join(part.text for part in self._parts() if part.text)

    def images(self) -> list[bytes]:
        sources = [part.source for part in self._parts() if part.source]
        return [inline_image(source.data or source.url or "") for source in sources]

    def only_text(self) -> str:
        if self.images():
            raise PagefaultError("An image can only be sent in a message that is answered now.")
        return self.text()

    def _parts(self) -> list[Part]:
        return [Part(text=self.content)] if isinstance(self.content, str) else self.content


class Verdict(Fields):
    type: Literal["approval"] = "approval"
    tool_call_id: str
    approve: bool
    reason: str | None = None


class Verdicts(Fields):
    type: Literal["approval"]
    approvals: list[Verdict] | None = None
    approval_request_id: Id | None = None
    approve: bool | None = None
    reason: str | None = None
    otid: str | None = None

    def verdicts(self) -> list[Verdict]:
        """An approval's id stands in for that of the call that waits for it."""
        if self.approvals:
            return self.approvals
        if (id := self.approval_request_id) is None or self.approve is None:
            raise PagefaultError("Give approvals, each with its tool_call_id and approve.")
        return [Verdict(tool_call_id=id, approve=self.approve, reason=self.reason)]


class Send(Fields):
    input: str | list[Part] | None = None
    messages: list[NewMessage | Verdicts] | None = None
    max_steps: int | None = Field(None, ge=1, lt=2**31)
    include_return_message_types: list[str] | None = None
    streaming: bool | None = None
    stream_tokens: bool | None = None
    include_pings: bool | None = None
    background: bool | None = Field(None, description="Every turn goes on without its client.")

    tuning = frozenset({"enable_thinking", "include_compaction_messages", *MESSAGE_DEFAULTS})
    defaults = MESSAGE_DEFAULTS

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.input) == bool(self.messages):
            raise PagefaultError("Give either input or messages.")
        if len({type(message) for message in self.messages or ()}) > 1:
            raise PagefaultError("Send approvals and messages in separate requests.")
        return self

    def verdicts(self) -> list[Verdict]:
        return [v for m in self.messages or () if isinstance(m, Verdicts) for v in m.verdicts()]

    def submission(self) -> Submission:
        messages = [message for message in self.messages or () if isinstance(message, NewMessage)]
        messages = messages or [NewMessage(role="user", content=self.input or "")]
        return Submission(
            joined(messages),
            images=[image for message in messages for image in message.images()],
            key=next((message.otid for message in reversed(messages) if message.otid), None),
            max_steps=self.max_steps,
        )


def joined(messages: Sequence[NewMessage]) -> str:
    """A turn answers one message. Each part says whose it is, unless it is simply the user's."""

    def signed(message: NewMessage) -> str:
        role = "" if message.role == "user" else message.role
        author = f"{role} {message.name or ''}".strip()
        return f"[{author}] {message.text()}" if author else message.text()

    return "\n\n".join(map(signed, messages))

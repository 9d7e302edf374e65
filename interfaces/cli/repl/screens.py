"""Where a turn is shown: as plain lines in a pipe, or by `live` on a terminal."""

import sys
from typing import Protocol

from pagefault import Reply
from pagefault.cli import output

MARK = "❯ "
"""Stands before what the user says."""


class Screen(Protocol):
    def text(self, piece: str) -> None:
        """More of what the model is saying."""

    def retrying(self, why: str) -> None:
        """What the model was saying is void."""

    def busy(self, doing: str) -> None:
        """The model has said all that it will for now."""

    def operation(self, line: str) -> None: ...

    def notice(self, text: str) -> None: ...

    def end(self, reply: Reply) -> None: ...


def is_live() -> bool:
    return sys.stdout.isatty() and output.err.is_interactive


class PlainScreen:
    """stdout gets the reply alone, once it is certain. Remarks for a log wait until then too, so
    that a turn that fails leaves just the line that says why."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._pieces: list[str] = []
        self._remarks: list[str] = []

    def text(self, piece: str) -> None:
        self._pieces.append(piece)

    def retrying(self, why: str) -> None:
        self._pieces.clear()

    def busy(self, doing: str) -> None:
        if aside := "".join(self._pieces).strip():
            self.notice(aside)
        self._pieces.clear()

    def operation(self, line: str) -> None:
        self.notice(f"· {line}")

    def notice(self, text: str) -> None:
        if output.err.is_terminal:
            output.remark(text)
        else:
            self._remarks.append(text)

    def end(self, reply: Reply) -> None:
        for remark in self._remarks:
            output.remark(remark)
        if self._as_json:
            output.print_json(reply)
        elif reply.text:
            output.say(reply.text)

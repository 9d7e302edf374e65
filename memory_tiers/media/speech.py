"""What every transcriber gives, and how words that a model made up are told from real ones."""

import zlib
from typing import NamedTuple

from pagefault.foundation.errors import PagefaultError

NO_SPEECH, _UNSURE = 0.6, -1.0
_REPETITIVE = 2.4


class NoSpeech(PagefaultError):
    """The recording holds only silence or noise."""


class Spoken(NamedTuple):
    start: float
    """In seconds."""
    text: str


class Transcript(NamedTuple):
    """A server's answer, with its own count of tokens if it gives one."""

    said: list[Spoken]
    input_tokens: int
    output_tokens: int


def is_made_up(no_speech: float, log_probability: float) -> bool:
    """By a Whisper model's own estimates, with the thresholds of its makers."""
    return no_speech > NO_SPEECH and log_probability < _UNSURE


def is_stuck(text: str) -> bool:
    """Whether the model went on repeating itself."""
    return len(data := text.encode()) > _REPETITIVE * len(zlib.compress(data))


def clock_time(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"

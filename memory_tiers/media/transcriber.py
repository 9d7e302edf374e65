"""The transcriber of one store: on this machine unless the user has named a server."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import IO

from pagefault.foundation import limits, store_settings
from pagefault.foundation.database import Database
from pagefault.foundation.errors import PagefaultError
from pagefault.foundation.files import located
from pagefault.foundation.imports import how_to_install
from pagefault.foundation.progress import OnProgress
from pagefault.memory_tiers.media.hosted import HostedTranscriber
from pagefault.memory_tiers.media.speech import Spoken, Transcript

DEFAULT = "local/openai/whisper-small"
_LIBRARIES = ("ctranslate2", "av", "safetensors")

Metering = Callable[[int, str, int, Callable[[], Transcript]], list[Spoken]]
"""Makes a hosted call for a scope, given the model and about how many seconds, and accounts."""

_SETTING = "transcriber"
# What OpenAI takes, under the suffix by which it does.
_TAKEN_WHOLE = {
    **{suffix: suffix for suffix in (".flac", ".m4a", ".mp3", ".mp4", ".ogg", ".wav", ".webm")},
    **dict.fromkeys((".oga", ".opus"), ".ogg"),
}
_LARGEST_UPLOAD = 25 * limits.MB
_UPLOAD_SECONDS = 300
_BYTES_A_SECOND = 4_000
"""Of speech as a phone compresses it."""


class NoTranscriber(PagefaultError):
    """It names nothing of the owner's, so anyone may be told."""


def is_installed() -> bool:
    return all(map(find_spec, _LIBRARIES))


class Transcriber:
    def __init__(
        self,
        db: Database,
        choice: str | None,
        url: str | None,
        progress: OnProgress,
        metering: Metering,
    ) -> None:
        """A choice is remembered, so that a worker in another process follows it."""
        self._db, self._progress, self._metering = db, progress, metering
        choice = choice or os.environ.get("PAGEFAULT_TRANSCRIBER")
        url = url or os.environ.get("PAGEFAULT_TRANSCRIBER_URL") or None
        if choice:
            stored = store_settings.read(db, _SETTING) or {}
            url = url or (stored.get("url") if choice == stored.get("name") else None)
            if (setting := {"name": _checked(choice, url), "url": url}) != stored:
                store_settings.write(db, _SETTING, setting)

    def chosen(self) -> str | HostedTranscriber:
        """A server, or else the repository or folder of a local model."""
        setting = store_settings.read(self._db, _SETTING) or {"name": DEFAULT}
        kind, _, model = str(setting["name"]).partition("/")
        return model if kind == "local" else HostedTranscriber(setting["name"], setting["url"])

    def prepare(self, model: str) -> Path:
        """The folder of a local model, which is downloaded the first time."""
        from pagefault.memory_tiers.media.whisper_weights import prepare

        if not is_installed():
            raise NoTranscriber(f"Recordings need a transcriber. {how_to_install('audio')}")
        return prepare(model, self._progress)

    def must_fetch(self) -> bool:
        """Whether the next recording has to wait for its model."""
        from pagefault.memory_tiers.media.whisper_weights import converted_folder

        model = self.chosen()
        return isinstance(model, str) and is_installed() and not converted_folder(model).is_dir()

    def check(self) -> str:
        """What becomes of a recording, in words. Raises `ModelError` if something is amiss."""
        if isinstance(chosen := self.chosen(), HostedTranscriber):
            chosen.key()
            return f"They are sent to {chosen.name}."
        if not is_installed():
            return f"They are not transcribed. {how_to_install('audio')}"
        when = ", which is fetched at first use" if self.must_fetch() else ""
        return f"They are transcribed on this machine by {chosen}{when}."

    def upload(
        self, server: HostedTranscriber, scope: int, suffix: str, file: IO[bytes]
    ) -> Iterator[Spoken]:
        """With the extra it goes in pieces and without its silences. Otherwise it goes whole."""
        from pagefault.memory_tiers.media import sound

        def send(suffix: str, data: bytes, seconds: int) -> list[Spoken]:
            call = partial(server.transcribe, suffix, data)
            return self._metering(scope, server.name, seconds + 1, call)

        if suffix in _TAKEN_WHOLE and not find_spec("av"):
            data = file.read(_LARGEST_UPLOAD + 1)
            if len(data) <= _LARGEST_UPLOAD:
                yield from send(_TAKEN_WHOLE[suffix], data, len(data) // _BYTES_A_SECOND)
                return
        for start, samples in sound.pieces(file, _UPLOAD_SECONDS):
            if not sound.is_steady(samples):
                said = send(".wav", sound.as_wav(samples), len(samples) // sound.RATE)
                yield from (Spoken(start + at, text) for at, text in said)


def _checked(choice: str, url: str | None) -> str:
    kind, _, model = choice.partition("/")
    if not model or kind not in ("local", "openai", "compatible"):
        raise PagefaultError(
            f"Unknown transcriber {choice!r}. "
            "Use local/REPO, local/PATH, openai/ID or compatible/ID."
        )
    if kind == "compatible" and not url:
        raise PagefaultError(
            f"The transcriber {choice} needs its server's address. "
            "Give transcriber_url, or set PAGEFAULT_TRANSCRIBER_URL."
        )
    is_folder = kind == "local" and located(model).is_dir()
    return f"local/{located(model).resolve()}" if is_folder else choice

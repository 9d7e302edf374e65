"""Brings a message's files in: pictures go with the message, a voice note becomes its words, and
documents go into archival memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from pagefault.channels.adapter import Attachment, Unreachable
from pagefault.foundation import limits
from pagefault.foundation.errors import PagefaultError, StorageError
from pagefault.foundation.text import one_line, storable
from pagefault.memory_tiers.archival.documents.chunking import joined
from pagefault.memory_tiers.archival.documents.readers.formats import RECORDING
from pagefault.memory_tiers.archival.documents.readers.recordings import transcribed
from pagefault.memory_tiers.archival.documents.readers.source import Source
from pagefault.memory_tiers.items.blobs import read_image
from pagefault.memory_tiers.media.hosted import TranscriberDown
from pagefault.memory_tiers.memory import AgentMemory

_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_SOUND_SUFFIXES = {"mpeg": ".mp3", "mp4": ".m4a", "wave": ".wav"}
"""Other kinds of audio are named as their suffix is."""
_SHORT_RECORDING_BYTES = 2 * limits.MB


@dataclass
class TakenIn:
    lines: list[str] = field(default_factory=list)
    """For the model: what was said, and what became of each file that is no picture."""
    images: list[bytes] = field(default_factory=list)
    has_others_words: bool = False
    """Among the lines are those of a recording in which anyone may be speaking."""
    unheard: list[PagefaultError] = field(default_factory=list)
    """For each voice note or short recording that gave no words, why."""


def take_in(memory: AgentMemory, files: Sequence[Attachment]) -> TakenIn:
    taken = TakenIn()
    for file in files[: limits.IMAGES_IN_A_MESSAGE]:
        name, is_speech = _plain_name(file.name), file.is_voice
        try:
            data = file.fetch()
            limits.check_size("It", len(data), limits.ATTACHMENT_BYTES, "Send a smaller one.")
            recording = _as_recording(name, file.media_type)
            if file.media_type.lower() in _PICTURES:
                read_image(data)
                taken.images.append(data)
            elif is_speech := is_speech or bool(recording and len(data) <= _SHORT_RECORDING_BYTES):
                words = _words(memory, Source(recording or name, data))
                about = "A voice note" if file.is_voice else f"The recording {name}"
                taken.lines.append(f"[{about}, transcribed:]\n{words}")
                taken.has_others_words |= not file.is_voice
            else:
                taken.lines.append(_stored(memory, recording or name, data))
        except TranscriberDown as error:
            raise Unreachable(str(error)) from error
        except (Unreachable, StorageError):
            raise
        except PagefaultError as error:
            taken.lines.append(f"[Attached, but not read: {name}. {one_line(str(error), 300)}]")
            taken.unheard += [error] if is_speech else []
    if more := len(files[limits.IMAGES_IN_A_MESSAGE :]):
        taken.lines.append(
            f"[{more} more files were not read. A message takes {len(files) - more}.]"
        )
    return taken


def has_sound(files: Sequence[Attachment]) -> bool:
    return any(file.is_voice or _as_recording(file.name, file.media_type) for file in files)


def _as_recording(name: str, media_type: str) -> str | None:
    """If it is one, its name with a suffix that says so."""
    suffixes = RECORDING.suffixes.split()
    if PurePath(name).suffix.lower() in suffixes:
        return name
    kind, _, subtype = media_type.lower().partition(";")[0].strip().partition("/")
    suffix = _SOUND_SUFFIXES.get(subtype, f".{subtype.removeprefix('x-')}")
    return name + suffix if kind == "audio" and suffix in suffixes else None


def _words(memory: AgentMemory, source: Source) -> str:
    said = transcribed(source, memory.library.transcriber, memory.refs.archive)
    return " ".join(joined(said).split())


def _plain_name(name: str) -> str:
    plain = "".join(c if c.isalnum() or c in " .-_()" else "_" for c in storable(name))
    return plain[-60:].strip(" .") or "file"


def _stored(memory: AgentMemory, name: str, data: bytes) -> str:
    """It is never written to a file, which a kill would leave behind, out of erasure's reach."""
    done = memory.archival.upload(name, data, replace=False)
    unread = "".join(f". Not read: {part.name}. {part.reason}" for part in done.unread)
    return f"[Attached: {done.document.name}, stored as {done.document.ref}{one_line(unread, 600)}]"

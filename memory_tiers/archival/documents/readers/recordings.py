"""Reads a recording as what is said in it, cited by time."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pagefault.memory_tiers.archival.documents.chunking import Segment
from pagefault.memory_tiers.archival.documents.readers.isolation import isolated
from pagefault.memory_tiers.archival.documents.readers.source import Source
from pagefault.memory_tiers.media.speech import NoSpeech, Spoken, clock_time
from pagefault.memory_tiers.media.transcriber import Transcriber

_LONG_PAUSE_SECONDS = 30


def transcribed(source: Source, transcriber: Transcriber, scope: int) -> Iterator[Segment]:
    """What a server takes for it is charged to the scope's agent."""
    if isinstance(chosen := transcriber.chosen(), str):
        yield from isolated(partial(_heard_here, transcriber.prepare(chosen)), source)
        return
    with source.open() as file:
        yield from _segments(transcriber.upload(chosen, scope, source.suffix, file))


def _heard_here(model: Path, source: Source) -> Iterator[Segment]:
    from pagefault.memory_tiers.media.whisper import transcribe

    with source.open() as file:
        yield from _segments(transcribe(model, file))


def read_recording(source: Source) -> Iterator[Segment]:
    """Where there is no transcriber, as inside another file."""
    yield Segment("", unread="It is a recording. Ingest it as a file of its own.")


def _segments(speech: Iterator[Spoken]) -> Iterator[Segment]:
    last = None
    for start, text in speech:
        if not text:
            yield Segment("")
            continue
        if last is not None and start - last > _LONG_PAUSE_SECONDS:
            yield Segment("", is_heading=True)  # It ends the chunk, whose times then stay close.
        yield Segment(f"{text}\n", position=clock_time(last := start))
    if last is None:
        raise NoSpeech("No speech was heard in it.")

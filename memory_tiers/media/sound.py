"""Decodes a recording piece by piece, so that one of any length takes little memory."""

import wave
from collections.abc import Iterator
from io import BytesIO
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from pagefault.foundation import limits
from pagefault.foundation.errors import LimitError, PagefaultError
from pagefault.foundation.imports import require_extra

RATE = 16_000
Samples = NDArray[np.float32]

# No playlists, by which a file could have other files or addresses opened.
_CONTAINERS = "wav,mp3,mov,ogg,flac,matroska,aac,aiff,amr,caf"
_FRAME = RATE // 10
_SILENCE = 0.0005
"""About -66 dB, far below a whisper."""
_MOST_BAD_FRAMES = 20
_DAMAGED = "It is damaged or is not a recording. Save it again, as MP3 or WAV."


def pieces(file: IO[bytes], seconds: int) -> Iterator[tuple[float, Samples]]:
    """Each with its start. They are at most so long, and are cut in a pause where there is one."""
    most, start, size = seconds * RATE, 0, 0
    waiting: list[Samples] = []
    for samples in _decoded(file):
        waiting.append(samples)
        size += len(samples)
        while size > most:
            held = np.concatenate(waiting)
            cut = _pause(held[:most])
            yield start / RATE, held[:cut]
            waiting, start, size = [held[cut:]], start + cut, size - cut
        if start > limits.RECORDING_HOURS * 3600 * RATE:
            raise LimitError(f"It is over the limit of {limits.RECORDING_HOURS} hours. Split it.")
    if size:
        yield start / RATE, np.concatenate(waiting)


def is_steady(samples: Samples) -> bool:
    """Silence, a hum or a hiss. Speech swells and fades several times a second, and a model that
    is given none makes some up."""
    # Differences, so that a low rumble does not drown the swell.
    loudness = _loudness(np.diff(samples))
    if len(loudness) < 2 or _loudness(samples).max() < _SILENCE:
        return True
    return bool(loudness.max() < 1.25 * np.median(loudness))


def onset(samples: Samples) -> int:
    """Where the silence at its start ends."""
    return max(0, int(np.argmax(_loudness(samples) >= _SILENCE)) - 2) * _FRAME


def as_wav(samples: Samples) -> bytes:
    with wave.open(file := BytesIO(), "wb") as written:
        written.setparams((1, 2, RATE, len(samples), "NONE", ""))
        written.writeframes((samples.clip(-1, 1) * 32767).astype(np.int16).tobytes())
    return file.getvalue()


def _decoded(file: IO[bytes]) -> Iterator[Samples]:
    require_extra("audio", "av")
    import av

    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
    try:
        with av.open(file, "r", container_options=options, metadata_errors="ignore") as container:
            if not container.streams.audio:
                raise PagefaultError("It has no sound.")
            resampler, kind = av.AudioResampler("fltp", "mono", RATE), None
            for frame in _frames(container):
                # Recordings that were joined may change their rate midway.
                if kind != (kind := (frame.sample_rate, frame.layout.name, frame.format.name)):
                    resampler = av.AudioResampler("fltp", "mono", RATE)
                for part in resampler.resample(frame):
                    yield np.nan_to_num(part.to_ndarray()[0].astype(np.float32))
    except av.FFmpegError as error:
        raise PagefaultError(_DAMAGED) from error


def _frames(container: Any) -> Iterator[Any]:
    """Sound files often have a stray tag or a bad frame, which players pass over."""
    import av

    bad = 0
    for packet in container.demux(audio=0):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            if (bad := bad + 1) > _MOST_BAD_FRAMES:
                raise


def _loudness(samples: Samples) -> Samples:
    frames = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)
    return np.asarray(frames.std(axis=1))


def _pause(samples: Samples) -> int:
    """The middle of the quietest half second in its last third."""
    loudness = np.convolve(_loudness(samples), np.ones(5), "valid")
    last_third = loudness[len(loudness) * 2 // 3 :]
    return (len(loudness) - int(np.argmin(last_third[::-1])) + 1) * _FRAME

"""Runs a Whisper model on this machine."""

import os
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path
from typing import IO, Any

import numpy as np

from pagefault.foundation import forks
from pagefault.memory_tiers.media import sound
from pagefault.memory_tiers.media.sound import RATE, Samples
from pagefault.memory_tiers.media.speech import NO_SPEECH, Spoken, is_made_up, is_stuck
from pagefault.memory_tiers.media.whisper_weights import TOKENIZER

# What every Whisper model was trained on.
_WINDOW_SECONDS, _FOURIER, _HOP = 30, 400, 160
_TICK_SECONDS = 0.02
_SHORTEST_REST_SECONDS = 2
_CLEAR_LANGUAGE = 0.8


def transcribe(folder: Path, file: IO[bytes]) -> Iterator[Spoken]:
    """Yields something for each half minute, if only empty text, as a sign of life."""
    for start, samples in sound.pieces(file, _WINDOW_SECONDS):
        yield Spoken(start, "")
        while not sound.is_steady(samples):
            yield Spoken(start, "")
            silent = sound.onset(samples)
            start, samples = start + silent / RATE, samples[silent:]
            with forks.held_off():
                said, end = _model(folder, os.getpid()).hear(samples)
            yield from (Spoken(start + at, text) for at, text in said)
            # The model may stop at a long pause, before the window's end.
            if end < 1 or len(samples) / RATE - end < _SHORTEST_REST_SECONDS:
                break
            start, samples = start + end, samples[int(end * RATE) :]


class _Model:
    def __init__(self, folder: Path) -> None:
        import ctranslate2
        from tokenizers import Tokenizer

        self._as_input = ctranslate2.StorageView.from_array
        self._whisper = ctranslate2.models.Whisper(str(folder), compute_type="int8")
        self._tokenizer = Tokenizer.from_file(folder / TOKENIZER).compile()
        self._first_tick = (self._tokenizer.token_to_id("<|notimestamps|>") or 0) + 1

    def hear(self, samples: Samples) -> tuple[list[Spoken], float]:
        """What is said in one window, and up to which second the model has listened."""
        whisper, prompt = self._whisper, ["<|startoftranscript|>"]
        heard = whisper.encode(self._as_input(_spectrogram(samples, whisper.n_mels)))
        if whisper.is_multilingual:
            language, certainty = whisper.detect_language(heard)[0][0]
            prompt += [language, "<|transcribe|>"]
            # It writes words for knocks and beeps with confidence, but is unsure of their language.
            if certainty < _CLEAR_LANGUAGE and self._no_speech(heard, prompt) > NO_SPEECH:
                return [], _WINDOW_SECONDS
        for options in ({}, {"no_repeat_ngram_size": 4, "repetition_penalty": 1.1}):
            [result] = whisper.generate(
                heard, [prompt], return_scores=True, return_no_speech_prob=True, **options
            )
            said, end = self._timed(result.sequences_ids[0])
            if not is_stuck(" ".join(text for _, text in said)):
                break
        if is_made_up(result.no_speech_prob, result.scores[0]):
            return [], _WINDOW_SECONDS
        return [each for each in said if each.start < len(samples) / RATE], end

    def _no_speech(self, heard: Any, prompt: list[str]) -> float:
        briefly = {"beam_size": 1, "max_length": 8, "return_no_speech_prob": True}
        return float(self._whisper.generate(heard, [prompt], **briefly)[0].no_speech_prob)

    def _timed(self, tokens: list[int]) -> tuple[list[Spoken], float]:
        """Times and words take turns."""
        said, at, is_time = [], 0.0, False
        for is_time, run in groupby(tokens, lambda token: token >= self._first_tick):
            if is_time:
                at = (max(run) - self._first_tick) * _TICK_SECONDS
            elif any(map(str.isalnum, text := self._tokenizer.decode(list(run)).strip())):
                said.append(Spoken(at, text))
        return said, at if is_time else _WINDOW_SECONDS


@lru_cache(maxsize=2)
def _model(folder: Path, process: int) -> _Model:
    """One for each process, since a forked child has none of its parent's threads."""
    return _Model(folder)


def _spectrogram(samples: Samples, bands: int) -> Any:
    """The logarithmic mel spectrogram of one window, as a batch of one."""
    whole = np.pad(samples, (0, _WINDOW_SECONDS * RATE - len(samples)))
    padded = np.pad(whole, _FOURIER // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FOURIER)[::_HOP][:-1]
    power = np.abs(np.fft.rfft(frames * np.hanning(_FOURIER + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(_mel_filters(bands) @ power.T, 1e-10))
    scaled = (np.maximum(levels, levels.max() - 8) + 4) / 4
    return np.ascontiguousarray(scaled[None], np.float32)


@cache
def _mel_filters(bands: int) -> Any:
    """Triangles of equal area on Slaney's scale: linear up to 1 kHz, which is 15 mel."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    hertz = np.fft.rfftfreq(_FOURIER, 1 / RATE)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.array([np.interp(hertz, at, [0, 2 / (at[2] - at[0]), 0]) for at in corners])

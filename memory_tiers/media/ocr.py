"""Reads the text in a picture, on this machine, and puts it in reading order."""

import cmath
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from pagefault.foundation import forks
from pagefault.foundation.imports import require_extra
from pagefault.memory_tiers.items.blobs import flattened

if TYPE_CHECKING:
    from PIL.Image import Image

LIBRARY = "rapidocr"
SCRIPTS = "Latin, Chinese and Japanese"
IN_PART = (
    f"OCR could not read some of its text. It reads clear print in {SCRIPTS} script, and no "
    "other, such as Cyrillic or Arabic."
)

# Those in the wheel. Without a path, the library downloads whatever it misses.
_MODELS = {
    "Det": "PP-OCRv6_det_small.onnx",
    "Cls": "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
    "Rec": "PP-OCRv6_rec_small.onnx",
}
_MOST_PIXELS = 4_000_000
_STRIP_ROWS = 1_200
_SHORT_SIDE, _MOST_ENLARGED = 736, 2
_LEAST_SCORE = 0.8
_WORD_LENGTH = 2.5
"""In heights of its line. What is shorter and unread is taken for a mark or an icon."""
_WIDEST_LETTER = 1.6
_GREEK = re.compile("[α-ω]{3}")
"""It knows these letters from formulas, but none that has an accent."""
_PROSE_WORDS, _PROSE_ROWS = 4, 4

_running = forks.lock()


@dataclass(frozen=True)
class Reading:
    text: str
    unread: int
    """How many runs of text it found and could not read, as in a script that it does not know."""


@dataclass(frozen=True)
class Run:
    """Words on one line with no wide gap. Points are complex, so that turning is dividing."""

    text: str
    middle: complex
    along: complex
    """From its start to its end."""
    height: float

    @property
    def left(self) -> float:
        return self.middle.real - abs(self.along) / 2

    @property
    def right(self) -> float:
        return self.middle.real + abs(self.along) / 2


def is_installed() -> bool:
    return find_spec(LIBRARY) is not None


def read(picture: "Image") -> Reading:
    require_extra("ocr", LIBRARY)
    parts = [_read(strip) for strip in _strips(flattened(picture))]
    return Reading("\n".join(p.text for p in parts if p.text), sum(p.unread for p in parts))


def _strips(picture: "Image") -> Iterator["Image"]:
    """The model overlooks text in a very long picture, such as a scrolled screenshot. So that is
    cut where a row is plainest, which is between lines."""
    import numpy as np

    top, (width, height) = 0, picture.size
    most = max(2 * width, _STRIP_ROWS)
    while height - top > 1.25 * most:
        start = top + most * 3 // 4
        band = np.asarray(picture.crop((0, start, width, top + most)).convert("L"), np.float32)
        busy = np.convolve(np.abs(np.diff(band)).sum(axis=1), np.ones(9), "valid")
        cut = start + int(busy.argmin()) + 4
        yield picture.crop((0, top, width, cut))
        top = cut
    yield picture.crop((0, top, width, height))


def _read(picture: "Image") -> Reading:
    read, unread = [], 0
    for run, score in _recognized(_sized(picture)):
        length = abs(run.along) / run.height
        # Letters that it does not know are left out, with full confidence in the rest.
        is_whole = length <= _WIDEST_LETTER * (len(run.text) + 1) and not _GREEK.search(run.text)
        if run.text and score >= _LEAST_SCORE:
            read.append(run)
        unread += length >= _WORD_LENGTH and not (is_whole and score >= _LEAST_SCORE)
    return Reading(laid_out(read), unread)


def laid_out(runs: list[Run]) -> str:
    """Row by row, however the page is tilted, so that a label stays with its amount."""
    if not runs:
        return ""
    # Long runs show the tilt best.
    tilt = cmath.rect(1, cmath.phase(sum(run.along * abs(run.along) for run in runs)))
    level = [Run(run.text, run.middle / tilt, run.along / tilt, run.height) for run in runs]
    return "\n".join(" ".join(run.text for run in row) for row in _by_column(_rows(level)))


def _rows(runs: list[Run]) -> list[list[Run]]:
    rows: list[list[Run]] = []
    for run in sorted(runs, key=lambda run: run.middle.imag):
        if rows and all(_side_by_side(run, other) for other in rows[-1]):
            rows[-1].append(run)
        else:
            rows.append([run])
    return [sorted(row, key=lambda run: run.left) for row in rows]


def _side_by_side(one: Run, other: Run) -> bool:
    height = max(one.height, other.height)
    overlap = min(one.right, other.right) - max(one.left, other.left)
    return abs(one.middle.imag - other.middle.imag) < 0.6 * height and overlap < height


def _by_column(rows: list[list[Run]]) -> Iterator[list[Run]]:
    """Columns of prose are read one after the other. Those of a table are not."""
    prose = [r for r in rows if r[1:] and all(len(run.text.split()) >= _PROSE_WORDS for run in r)]
    if len(prose) < max(_PROSE_ROWS, len(rows) / 3):
        yield from rows
        return
    gutter = median((row[0].right + row[1].left) / 2 for row in prose)
    beyond: list[Run] = []
    for row in rows:
        if any(run.left < gutter - run.height and gutter + run.height < run.right for run in row):
            yield from _by_column(_rows(beyond))
            yield row
            beyond = []
            continue
        beyond += [run for run in row if run.middle.real > gutter]
        if first := [run for run in row if run.middle.real <= gutter]:
            yield first
    yield from _by_column(_rows(beyond))


def _sized(picture: "Image") -> "Image":
    width, height = picture.size
    enlarged = min(max(1, _SHORT_SIDE / min(width, height)), _MOST_ENLARGED)
    factor = min(enlarged, (_MOST_PIXELS / (width * height)) ** 0.5)
    return picture.resize((max(32, round(width * factor)), max(32, round(height * factor))))


def _recognized(picture: "Image") -> Iterator[tuple[Run, float]]:
    """Step by step, since the library's one call drops what it cannot read without a word."""
    with _running, forks.held_off():
        engine = _engine(os.getpid())
        prepared = engine.preprocess_img(engine.load_img(picture))
        found, turned, read, _ = engine.run_ocr_steps(*prepared)
    if found.boxes is None or read.txts is None:
        return
    for box, (turn, certainty), text, score in zip(
        found.boxes, turned.cls_res, read.txts, read.scores, strict=True
    ):
        corners = [complex(x, y) for x, y in box]
        along, down = corners[1] - corners[0], corners[3] - corners[0]
        if abs(down) >= 1.5 * abs(along) and len(text) != 1:
            along, down = down, along
        if turn == "180" and certainty > engine.cfg.Cls.cls_thresh:
            along = -along
        yield Run(text.strip(), sum(corners) / 4, along, max(abs(down), 1)), score


@cache
def _engine(process: int) -> Any:
    """One for each process, since a forked child has none of its parent's threads."""
    # Unless told so before it loads, it makes a device id and reports to Microsoft.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime  # type: ignore[import-untyped]
    import rapidocr

    onnxruntime.disable_telemetry_events()
    folder = Path(rapidocr.__file__).with_name("models")
    paths = {f"{step}.model_path": str(folder / name) for step, name in _MODELS.items()}
    unscaled = {"Global.max_side_len": _MOST_PIXELS, "Det.limit_side_len": 32}
    return rapidocr.RapidOCR(params={**paths, **unscaled, "Global.log_level": "critical"})

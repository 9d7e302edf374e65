"""Pictures and recordings for tests, made on the spot."""

import json
import subprocess
import sys
import wave
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from threading import Thread

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from pagefault import Runtime
from pagefault.memory_tiers.archival.documents.readers import isolation
from pagefault.memory_tiers.media import ocr

RECEIPT = [
    ("HARBOUR HARDWARE", ""),
    ("Wood screws", "6.40"),
    ("Masking tape", "3.25"),
    ("Paint roller", "12.90"),
    ("Primer", "19.62"),
    ("TOTAL", "42.17"),
]


def printed(rows, width=620, font=None):
    """Each row has words on the left, and perhaps on the right."""
    font = font or ImageFont.load_default(30)
    paper = Image.new("RGB", (width, 80 + 46 * len(rows)), "white")
    draw = ImageDraw.Draw(paper)
    for number, (left, right) in enumerate(rows):
        draw.text((40, 40 + 46 * number), left, "black", font)
        draw.text((width - 40, 40 + 46 * number), right, "black", font, anchor="ra")
    return paper


def photographed(paper, tilt=7):
    """Tilted on a table, out of focus, in a shadow and grainy."""
    tilted = paper.rotate(tilt, Image.Resampling.BICUBIC, expand=True, fillcolor=(110, 80, 55))
    pixels = np.asarray(tilted.filter(ImageFilter.GaussianBlur(0.9)), float)
    pixels *= np.linspace(0.55, 1, tilted.width)[None, :, None]
    pixels += np.random.default_rng(0).normal(0, 9, pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def saved(picture, format="PNG", **options):
    picture.save(file := BytesIO(), format, **options)
    return file.getvalue()


def grainy(seed=0, size=(48, 32)):
    """A small picture whose bytes no other has."""
    pixels = np.random.default_rng(seed).integers(0, 256, (*size[::-1], 3), np.uint8)
    return saved(Image.fromarray(pixels))


RATE = 22_050


def spoken(text):
    command = ["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", text]
    return np.frombuffer(
        subprocess.run(command, capture_output=True, check=True).stdout[44:], "<i2"
    )


def silence(seconds):
    return np.zeros(int(seconds * RATE), "<i2")


def wav(*parts):
    with wave.open(file := BytesIO(), "wb") as written:
        written.setparams((1, 2, RATE, 0, "NONE", ""))
        written.writeframes(np.concatenate(parts).astype("<i2").tobytes())
    return file.getvalue()


def encoded(recording, container, codec):
    import av

    with (
        av.open(BytesIO(recording)) as source,
        av.open(file := BytesIO(), "w", container) as target,
    ):
        stream = target.add_stream(codec, rate=48_000)
        for frame in [*source.decode(audio=0), None]:
            target.mux(stream.encode(frame))
    return file.getvalue()


def babble(seconds):
    """Noise that swells and fades as speech does."""
    swell = np.sin(np.arange(int(seconds * RATE)) / RATE * 5) ** 4
    return wav(np.random.default_rng(0).normal(0, 3000, len(swell)) * swell)


def without(monkeypatch, *libraries):
    for library in libraries:
        monkeypatch.setitem(sys.modules, library, None)


def script_ocr(monkeypatch, text, unread=0):
    """Every picture then reads so."""
    read_in_this_process(monkeypatch)
    monkeypatch.setattr(ocr, "is_installed", lambda: True)
    monkeypatch.setattr(ocr, "read", lambda picture: ocr.Reading(text, unread))


@contextmanager
def transcribing(home, *sentences):
    """The store's transcriber is a server on loopback that hears one sentence every 40 seconds.
    It first gives the `answers` that are queued, each a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            server.requests.append((self.path, self.headers, body))
            server.meanwhile()
            segments = [{"start": 40 * n, "text": text} for n, text in enumerate(sentences)]
            heard = {"text": " ".join(sentences), "segments": segments}
            status, answer = server.answers.pop(0) if server.answers else (200, heard)
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answers, server.meanwhile = [], [], lambda: None
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        Runtime(home, transcriber="compatible/whisper", transcriber_url=server.url).close()
        try:
            yield server
        finally:
            server.shutdown()


def read_in_this_process(monkeypatch):
    """So that what a test has scripted or hidden holds for the readers too."""
    monkeypatch.setattr(isolation, "_is_child", True)


def scanned_pdf(typed, scan):
    """A page of text, and then one that is only a picture."""
    from fpdf import FPDF

    pdf = FPDF()
    pdf.set_font("helvetica")
    pdf.add_page()
    pdf.cell(text=typed)
    pdf.add_page()
    pdf.image(scan, w=150)
    return bytes(pdf.output())

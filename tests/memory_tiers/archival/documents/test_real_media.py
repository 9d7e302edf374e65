"""Real OCR and a real Whisper model. They need the extras `ocr` and `audio`."""

import tracemalloc
from io import BytesIO

import numpy as np
import PIL.Image
import pytest
from PIL import ImageFont

from pagefault import PagefaultError, Runtime
from pagefault.testing import ScriptedModel
from tests.support import media
from tests.support.media import RECEIPT, photographed, printed, saved, silence, spoken, wav
from tests.support.servers import skip_without

pytestmark = pytest.mark.slow

KEY = "The spare key is under the blue flower pot in the garden."
DENTIST = "Please call the dentist on Monday morning."


@pytest.fixture
def reader(ada):
    pytest.importorskip("rapidocr")
    ada.archival.insert("The total for the trip was 310.00.")
    return ada


@pytest.fixture
def listener(home):
    pytest.importorskip("ctranslate2")
    skip_without("espeak-ng")
    with Runtime(home, embedder="none", transcriber="local/openai/whisper-tiny") as rt:
        yield rt.create_agent("ada", model=ScriptedModel())


def from_a_phone(picture):
    """Stored on its side, with a note of how to turn it."""
    (exif := PIL.Image.Exif())[274] = 6
    return saved(picture.rotate(90, expand=True), "JPEG", exif=exif, quality=70)


@pytest.mark.parametrize(
    ("name", "make", "source"),
    [
        ("r.jpg", from_a_phone, "r.jpg"),
        ("r.webp", lambda photo: saved(photo.rotate(180), "WEBP"), "r.webp"),
        ("r.pdf", lambda photo: media.scanned_pdf("Expenses", photo), "r.pdf, page 2"),
    ],
    ids=["phone", "upside down", "scan"],
)
def test_a_photographed_receipt_is_found_by_its_total(reader, tmp_path, name, make, source):
    (path := tmp_path / name).write_bytes(make(photographed(printed(RECEIPT))))
    assert not reader.archival.ingest(path).skipped
    hit = reader.archival.search("42.17")[0]
    assert hit.source == source and reader.page(hit.ref).images
    assert hit.text.splitlines() == [" ".join(row).strip() for row in RECEIPT]


def test_a_receipt_in_a_chat_is_found_and_erased_by_its_total(rt, home, reader):
    reader.send("Keep this.", images=[photo := from_a_phone(photographed(printed(RECEIPT), -9))])
    rt.run_pending()
    assert reader.page(reader.recall.search("42.17")[0].ref).images[0].data == photo
    reader.forget("42.17")
    assert not any(photo[900:940] in f.read_bytes() for f in home.rglob("*") if f.is_file())


def test_a_long_screenshot_is_read_to_its_end(reader):
    screenshot = PIL.Image.new("RGB", (620, 7000), "white")
    for top in (850, 6000):
        screenshot.paste(printed(RECEIPT), (0, top))
    reader.archival.upload("long.png", saved(screenshot))
    lines = reader.archival.search("42.17")[0].text.splitlines()
    assert lines == 2 * [" ".join(row).strip() for row in RECEIPT]


@pytest.mark.parametrize("words", ["Оплатить до пятницы", "مرحبا بالعالم", "Καλημέρα κόσμε"])
def test_a_script_that_it_cannot_read_is_named(reader, words):
    font = ImageFont.truetype("DejaVuSans.ttf", 30)
    bill = saved(printed([("Größe café 2291", ""), (words, "")], font=font))
    [unread] = reader.archival.upload("bill.png", bill).unread
    assert "could not read" in unread.reason and reader.archival.search("Größe")


def test_a_spoken_sentence_is_found_by_its_words_with_its_time(listener, tmp_path):
    (path := tmp_path / "memo.wav").write_bytes(wav(spoken(KEY), silence(67), spoken(DENTIST)))
    listener.archival.ingest(path)
    assert listener.archival.search("spare key")[0].source == "memo.wav, 0:00"
    hit = listener.archival.search("dentist Monday")[0]
    assert hit.source in ("memo.wav, 1:10", "memo.wav, 1:11") and hit.text == DENTIST


@pytest.mark.parametrize(
    ("suffix", "container", "codec"),
    [
        ("mp3", "mp3", "libmp3lame"),
        ("m4a", "ipod", "aac"),
        ("opus", "ogg", "libopus"),
        ("flac", "flac", "flac"),
        ("webm", "webm", "libopus"),
    ],
)
def test_each_format_is_heard(listener, suffix, container, codec):
    recording = media.encoded(wav(spoken(DENTIST)), container, codec)
    listener.archival.upload(f"memo.{suffix}", recording)
    assert listener.archival.search("dentist")


def test_a_stray_tag_between_two_joined_recordings_loses_neither(listener):
    halves = (media.encoded(wav(spoken(text)), "mp3", "libmp3lame") for text in (KEY, DENTIST))
    listener.archival.upload("joined.mp3", (b"TAG" + bytes(125)).join(halves))
    assert listener.archival.search("garden") and listener.archival.search("dentist")


@pytest.mark.parametrize("sound", ["silence", "hiss", "knocks", "gusts"])
def test_no_words_are_made_up(listener, sound):
    samples = np.random.default_rng(0).normal(0, 60 * (sound != "silence"), 8 * media.RATE)
    if sound == "knocks":
        samples[30_000:31_500] *= 100
        samples[90_000:95_000] *= 40
    with pytest.raises(PagefaultError, match="No speech"):
        listener.archival.upload("room.wav", media.babble(6) if sound == "gusts" else wav(samples))


def test_a_playlist_opens_no_other_file(listener, tmp_path):
    (tmp_path / "private.wav").write_bytes(wav(spoken(KEY)))
    (path := tmp_path / "song.mp3").write_text("ffconcat version 1.0\nfile private.wav\n")
    with pytest.raises(PagefaultError, match="not a recording"):
        listener.archival.ingest(path)


def test_a_long_recording_is_decoded_whole_in_little_memory(listener):
    from pagefault.memory_tiers.media import sound

    file = BytesIO(wav(silence(1200)))
    tracemalloc.start()
    try:
        seconds = sum(len(samples) for _, samples in sound.pieces(file, 30)) / sound.RATE
        assert tracemalloc.get_traced_memory()[1] < 20_000_000 and round(seconds) == 1200
    finally:
        tracemalloc.stop()


def test_a_server_is_sent_pieces_and_no_silence(listener, home):
    with media.transcribing(home, "Hello.") as server:
        listener.archival.upload("talk.wav", wav(silence(400), spoken(KEY)))
    assert len(server.requests) == 1
    assert listener.archival.search("hello")[0].source.startswith("talk.wav, 4:5")

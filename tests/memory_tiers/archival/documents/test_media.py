"""Ingested pictures and recordings, with scripted OCR and a transcriber on loopback."""

import cmath
import sys
from io import BytesIO

import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pagefault import BudgetError, PagefaultError, Runtime
from pagefault.memory_tiers.media.ocr import Run, laid_out
from pagefault.testing import ScriptedModel, call
from tests.support import media
from tests.support.media import babble, grainy, saved, script_ocr, transcribing, without


@pytest.fixture(autouse=True)
def _no_extras(monkeypatch):
    media.read_in_this_process(monkeypatch)
    without(monkeypatch, "rapidocr", "av", "ctranslate2")


def holds(home, data):
    return any(data[200:240] in file.read_bytes() for file in home.rglob("*") if file.is_file())


@pytest.mark.parametrize(("name", "extra"), [("a.PNG", "ocr"), ("a.mp3", "audio")])
def test_the_error_and_the_doctor_give_the_command_that_installs_the_extra(rt, ada, name, extra):
    command = f'pip install ".[{extra}]"'
    with pytest.raises(PagefaultError) as raised:
        ada.archival.upload(name, grainy())
    assert command in str(raised.value) and command in str(rt.diagnose())


def test_a_scanned_page_is_read_once_ocr_is_installed(ada, tmp_path, monkeypatch):
    (path := tmp_path / "lease.pdf").write_bytes(media.scanned_pdf("Lease", BytesIO(grainy())))
    [skipped] = ada.archival.ingest(path).skipped
    assert "page 2" in skipped.name and ".[ocr]" in skipped.reason

    script_ocr(monkeypatch, "Deposit 1800")
    monkeypatch.setitem(sys.modules, "rapidocr", pytest)
    assert ada.archival.ingest(path).replaced
    hit = ada.archival.search("deposit")[0]
    assert hit.source == "lease.pdf, page 2" and ada.page(hit.ref).images
    assert not ada.page(ada.archival.search("lease")[0].ref).images


def test_each_page_of_a_tiff_is_cited_and_opens_its_own_picture(ada, monkeypatch):
    script_ocr(monkeypatch, "\n".join(f"Line {number} of the fax" for number in range(70)))
    first, second = PIL.Image.new("1", (40, 30)), PIL.Image.new("I;16", (50, 30), 30_000)
    ada.archival.upload("fax.tif", saved(first, "TIFF", save_all=True, append_images=[second]))
    shown = [(item.source, ada.page(item.ref).images[0].width) for item in ada.archival.items()]
    assert shown == [("fax.tif, page 1", 40)] * 2 + [("fax.tif, page 2", 50)] * 2


def test_a_photo_is_kept_upright_and_without_its_metadata(ada, monkeypatch):
    script_ocr(monkeypatch, "TOTAL 42.17")
    (exif := PIL.Image.Exif()).update({274: 6, 270: "Taken at home"})
    ada.archival.upload("photo.jpg", saved(PIL.Image.new("RGB", (60, 20)), "JPEG", exif=exif))
    [kept] = ada.page("d1").images
    assert (kept.width, kept.height) == (20, 60) and b"at home" not in kept.data


@pytest.mark.parametrize("data", [b"", b"no picture", grainy()[:300]], ids=range(3))
def test_a_damaged_picture_is_named(ada, monkeypatch, data):
    script_ocr(monkeypatch, "Never read")
    with pytest.raises(PagefaultError, match=r"damaged|empty"):
        ada.archival.upload("a.png", data)


@pytest.mark.parametrize("removed_first", [False, True])
@pytest.mark.sqlite
def test_erasure_takes_a_shared_picture_from_all_who_opened_it(
    rt, home, monkeypatch, removed_first
):
    script_ocr(monkeypatch, "TOTAL 42.17")
    models = {name: ScriptedModel(default="Seen.") for name in ("ada", "bob")}
    agents = [rt.create_agent(name, model=model) for name, model in models.items()]
    for agent in agents:
        agent.archival.attach("receipts")
    agents[0].archival.upload("receipt.png", receipt := grainy(), archive="receipts")
    for agent in agents[: 1 if removed_first else 2]:
        models[agent.name].add(call("page_in", ref=agent.archival.search("42.17")[0].ref))
        agent.send("Show me.")
        assert models[agent.name].requests[-1].messages[-1].images[0].data == receipt
    if removed_first:
        agents[0].archival.remove_document("receipt.png")

    assert agents[0].forget("42.17", preview=True).counts["picture file"] == 1
    assert holds(home, receipt)
    agents[0].forget("42.17")
    assert not holds(home, receipt) and all(agent.send("Hi") for agent in agents)


@pytest.mark.sqlite
def test_an_export_and_a_backup_carry_the_picture(rt, ada, tmp_path, monkeypatch):
    script_ocr(monkeypatch, "TOTAL 42.17")
    ada.archival.upload("receipt.png", receipt := grainy())
    rt.export(tmp_path / "ada.af")
    rt.backup(tmp_path / "store.zip")
    with Runtime(tmp_path / "imported", embedder="none") as other:
        other.create_agent("first", model=ScriptedModel())
        [copy] = other.import_file(tmp_path / "ada.af").agents
        assert copy.page(copy.archival.search("42.17")[0].ref).images[0].data == receipt
    Runtime.restore(tmp_path / "store.zip", tmp_path / "restored")
    with Runtime(tmp_path / "restored") as other:
        assert other.agent("ada").page("d1").images[0].data == receipt


def runs(rows, degrees=0):
    turn = cmath.rect(1, cmath.pi * degrees / 180)
    return [
        Run(text, complex(left + 7 * len(text), 30 * n) * turn, 14 * len(text) * turn, 24)
        for n, row in enumerate(rows)
        for left, text in row.items()
    ]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.floats(-180, 180), st.randoms())
def test_a_label_stays_with_its_amount_at_any_tilt(degrees, random):
    random.shuffle(found := runs([{0: a, 600: b} for a, b in media.RECEIPT[1:]], degrees))
    assert laid_out(found).splitlines() == [" ".join(row) for row in media.RECEIPT[1:]]


def test_columns_of_prose_are_read_one_after_the_other():
    rows = [{0: f"on the left {n}", 300: f"on the right {n}"} for n in range(5)]
    title = "A title that runs over both columns"
    expected = [title, *(row[0] for row in rows), *(row[300] for row in rows)]
    assert laid_out(runs([{0: title}, *rows])).splitlines() == expected


def test_a_recording_is_cited_by_time_and_charged(rt, home, ada, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-alone")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-for-openai-alone")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: for-openai-alone")
    monkeypatch.setenv("PAGEFAULT_API_KEY", "for-this-server")
    with transcribing(home, "Good morning.", "Any news?", "The key is under the pot.") as server:
        ada.archival.upload("Call with Kim.opus", babble(1))
        [(path, headers, body)] = server.requests
        assert (path, headers["authorization"]) == (
            "/v1/audio/transcriptions",
            "Bearer for-this-server",
        )
        assert "openai-alone" not in str(headers) and b"Kim" not in body
        assert ada.archival.search("key pot")[0].source == "Call with Kim.opus, 1:20"
        assert [spent.purpose for spent in rt.spending.usage("ada")] == ["transcription"]

        rt.spending.set_caps(daily_tokens=10)
        with pytest.raises(BudgetError):
            ada.archival.upload("more.wav", babble(1))
        assert len(server.requests) == 1


def test_a_model_that_gives_no_times_is_asked_for_plain_text(home, ada):
    with transcribing(home) as server:
        refusal = {"error": {"message": "response_format 'verbose_json' is not compatible"}}
        server.answers += [(400, refusal), (200, {"text": "Buy oat milk."})]
        ada.archival.upload("memo.m4a", babble(1))
    assert ada.archival.search("milk")[0].source == "memo.m4a, 0:00"


GUESS = {"start": 0, "text": "Thank you.", "no_speech_prob": 0.9, "avg_logprob": -1.2}


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((200, {"text": "Thank you.", "segments": [GUESS]}), "No speech"),
        ((200, ["unexpected"]), "did not answer with a transcript"),
        ((401, {}), "PAGEFAULT_API_KEY"),
        ((503, {}), "Try again later"),
    ],
    ids=range(4),
)
def test_what_a_server_cannot_transcribe_is_not_stored(home, ada, answer, cause):
    with transcribing(home) as server, pytest.raises(PagefaultError, match=cause):
        server.answers.append(answer)
        ada.archival.upload("memo.wav", babble(1))
    assert not ada.archival.items()


@pytest.mark.parametrize(("name", "cause"), [("whisper", "Unknown"), ("compatible/w", "address")])
def test_a_transcriber_that_cannot_be_is_refused(home, name, cause):
    with pytest.raises(PagefaultError, match=cause):
        Runtime(home, embedder="none", transcriber=name)

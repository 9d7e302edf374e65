"""The parts of the side-by-side benchmark that need no peer."""

import json
from dataclasses import replace

import pytest

from benchmarks.evidence.locomo import read_folder
from benchmarks.peers import chats
from benchmarks.peers.processes import ROOT, running
from benchmarks.peers.tables import markdown
from benchmarks.peers.traffic import Traffic

HEAD, HELLO = "s" * 392, "h" * 34  # With their roles, 100 and 10 tokens.


def request(system, *said, **rest):
    messages = [{"role": "user", "content": text} for text in said]
    return {"messages": [{"role": "system", "content": system}, *messages], **rest}


def traffic(*requests):
    counted = Traffic()
    for body in requests:
        counted.add(body)
    return counted.sent, counted.repeated


def test_a_request_that_only_grows_repeats_all_of_the_last():
    assert traffic(request(HEAD, HELLO), request(HEAD, HELLO, HELLO)) == (230, 110)


def test_nothing_after_an_edit_counts_as_repeated():
    edited = HEAD[:192] + "x" * 200

    assert traffic(request(HEAD, HELLO), request(edited, HELLO)) == (220, 50)


def test_only_the_previous_request_counts():
    other = request(HEAD, HELLO, tools=[{"name": "other"}])

    assert traffic(request(HEAD, HELLO), other, request(HEAD, HELLO))[1] == 0


@pytest.fixture
def ours(mock):
    return next(c for c in chats.contenders(mock, langgraph=None) if c.name == "Pagefault")


def test_a_long_chat_is_counted_across_a_summary(mock, ours, tmp_path, monkeypatch):
    monkeypatch.setattr(chats, "LONG_TURNS", 40)
    ours.settings["window"] = 4096

    [figures] = chats.long_chat(mock, [ours], tmp_path).values()

    assert figures["summaries"] > 0
    assert figures["tokens"] / 2 < figures["repeated_tokens"] < figures["tokens"]
    assert figures["stored_bytes"] > 0


def test_a_contender_that_fails_stops_the_run(ours, tmp_path):
    with (
        pytest.raises(SystemExit, match="Pagefault stopped during dance"),
        running([ours], tmp_path) as [process],
    ):
        process.ask("dance")


def test_so_does_one_that_ended_before_it_was_asked(ours, tmp_path):
    with running([replace(ours, module="missing")], tmp_path) as [process]:
        for _ in range(2):
            with pytest.raises(SystemExit, match="Pagefault stopped during send"):
                process.ask("send", "more than a pipe holds " * 10_000)


@pytest.mark.parametrize("text", ["{", "3", "{}", '{"qa": []}'])
def test_a_file_that_is_not_locomo_is_refused(tmp_path, text):
    (tmp_path / "bad.json").write_text(text)

    with pytest.raises(SystemExit, match="LoCoMo"):
        read_folder(tmp_path / "bad.json")


def test_the_manual_has_the_tables_of_the_saved_results():
    results = json.loads((ROOT / "docs" / "peers" / "results.json").read_text())
    page = (ROOT / "docs" / "measurements.md").read_text()

    shown = markdown(results).split("\n\n")

    assert "\n\n".join(shown) in page

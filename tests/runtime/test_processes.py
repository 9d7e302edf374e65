"""Real processes that die, freeze and compete."""

import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from pagefault import Runtime
from tests.support.crashing import open_ada
from tests.support.mock_provider import call

ROOT = Path(__file__).parents[2]
SEND = """
import sys
from pagefault import Runtime
with Runtime(sys.argv[1], embedder="none", lease_seconds=float(sys.argv[2])) as rt:
    for text in sys.argv[3:]:
        print(rt.agent("ada").send(text).text)
"""
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


def sender(home, *texts, lease=15):
    command = [sys.executable, "-c", SEND, home, str(lease), *texts]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


@posix
def test_a_kill_at_each_point_of_a_turn_loses_nothing_and_repeats_no_effect(tmp_path):
    subprocess.run([sys.executable, "-m", "tests.support.crashing", tmp_path], cwd=ROOT, check=True)
    homes = [accepted.parent for accepted in tmp_path.glob("crash-*/accepted")]
    assert len(homes) > 12

    unknown = 0
    for home in homes:
        with Runtime(home, embedder="none") as rt:
            ada = open_ada(rt)
            rt.run_pending()

            texts = [message.text for message in ada.recall.messages()]
            assert sum(text.startswith("Do it all") for text in texts) == 1
            assert texts.count("All done.") == texts.count("Seen.") == 1
            assert ada.core.get("human").value == "Edits:+"
            assert len(ada.archival.items()) == 1
            assert ada.working.summary()
            told = any(text.startswith("Outcome unknown") for text in texts)
            paid = (home / "paid").read_text() if (home / "paid").exists() else ""
            assert paid == "x" or (told and not paid)
            unknown += told
    assert 0 < unknown < len(homes)


def test_processes_that_send_at_once_all_get_their_own_answers_in_order(ada, mock, home):
    ada.update(auto_recall=False)
    mock.respond = lambda request: "re " + request.last.text.splitlines()[-1]
    sent = [[f"{name}{number}" for number in range(8)] for name in "abc"]

    senders = [sender(home, *texts) for texts in sent]

    for process, texts in zip(senders, sent, strict=True):
        assert process.communicate()[0].splitlines() == [f"re {text}" for text in texts]
    accepted = [turn.text for turn in ada.turns.list()]
    assert [m.text for m in ada.recall.messages()] == [t for a in accepted for t in (a, f"re {a}")]
    assert not mock.rejections


@posix
def test_a_process_that_froze_past_its_lease_can_no_longer_write(ada, mock, home):
    frozen = threading.Event()

    def freeze(request):
        process.send_signal(signal.SIGSTOP)
        frozen.set()
        return call("archival_memory_insert", content="From the past")

    mock.script(freeze, "Taken over.")
    process = sender(home, "Hello", lease=3)
    try:
        assert frozen.wait(120)
        assert ada.turns.wait(ada.turns.list()[0].id).text == "Taken over."
    finally:
        process.send_signal(signal.SIGCONT)

    assert process.communicate()[0] == "Taken over.\n"
    assert ada.archival.items() == []

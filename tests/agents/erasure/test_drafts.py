"""A backup, restore or export that is killed leaves no copy of the store for long."""

import signal
import subprocess
import sys

import pytest

from pagefault import Runtime
from pagefault.transfer import backup
from tests.support.traces import scripted

pytestmark = [pytest.mark.sqlite, pytest.mark.skipif(sys.platform == "win32", reason="Signals.")]

TERMINATED = """
import os, signal, sys
from pagefault import Runtime
home, file = sys.argv[1:3]
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGTERM)
eval(sys.argv[3])
"""


def terminate(home, file, action):
    ended = subprocess.run([sys.executable, "-c", TERMINATED, home, file, action])
    assert ended.returncode == -signal.SIGTERM


def hidden(*folders):
    return [path.name for folder in folders for path in folder.glob(".*")]


@pytest.mark.parametrize("action", ["backup", "export"])
def test_the_next_erasure_removes_the_copy_that_a_killed_process_left(rt, home, tmp_path, action):
    ada, _ = scripted(rt)
    ada.archival.insert("It is canary-7731")
    terminate(home, tmp_path / "out" / "copy", f"Runtime(home).{action}(file)")
    assert hidden(tmp_path / "out")
    ada.forget("canary-7731")
    assert hidden(home, tmp_path / "out") == []


def test_the_next_start_removes_the_copy_that_a_killed_restore_left(rt, tmp_path):
    scripted(rt)
    file, home = rt.backup(tmp_path / "store.zip").file, tmp_path / "restored"
    terminate(home, file, "Runtime.restore(file, home)")
    assert hidden(home)
    (unnoted := home / ".pagefault-k3j2h1g0").mkdir()
    (unnoted / "pagefault.db").write_text("As an older release left it")
    Runtime(home, embedder="none").close()
    assert hidden(home) == []


def test_a_backup_that_is_under_way_is_left_alone(rt, home, monkeypatch):
    scripted(rt)
    copy = backup._copy
    monkeypatch.setattr(
        backup, "_copy", lambda *paths: (copy(*paths), Runtime(home, embedder="none").close())
    )
    assert rt.backup(home / "store.zip").agents == 1
    assert hidden(home) == []

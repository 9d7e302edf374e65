"""Programs that fork with a runtime open. Run one by name: `python -m tests.support.forking NAME`.

Each opens $PAGEFAULT_HOME. A child that fails or hangs makes the program fail.
"""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
from contextlib import contextmanager

import pytest

from pagefault import Runtime, StorageError, TextDelta
from pagefault.testing import ScriptedModel, call
from tests.support.waiting import eventually

PATIENCE = 200


@contextmanager
def child(work, fork=os.fork):
    """Runs `work` in a child, which then exits as a program does, finalizers and all."""
    if not (pid := fork()):
        signal.alarm(PATIENCE)
        work()
        sys.exit()
    yield
    assert os.waitpid(pid, 0)[1] == 0


def opened(**options):
    rt = Runtime(**{"embedder": "none"} | options)
    return rt, rt.agent("ada")


def say(agent, name, count=5, **options):
    for number in range(count):
        assert agent.send(f"{name} {number}", **options).text == f"re {name} {number}"


def parent_closes_first(fork=os.fork):
    rt, ada = opened()
    say(ada, "parent")
    (began, begin), (closed, close) = os.pipe(), os.pipe()

    def outlive():
        say(ada, "early")
        os.write(begin, b".")
        os.read(closed, 1)
        say(ada, "late")
        os._exit(0)

    with child(outlive, fork):
        os.read(began, 1)
        rt.close()
        os.write(close, b".")


def forked_by_c():
    parent_closes_first(ctypes.PyDLL(None).fork)


def child_closes_first():
    rt, ada = opened()
    say(ada, "parent")
    with child(lambda: (say(ada, "early"), rt.close())):
        pass
    say(ada, "late")
    os._exit(0)


def share_a_conversation():
    """The parent's worker is busy, with its first imports too, as each child is forked."""
    rt, ada = opened()
    context = multiprocessing.get_context("fork")

    def talk(name):
        signal.alarm(PATIENCE)
        say(ada, name)
        rt.close()

    children = [context.Process(target=talk, args=[name]) for name in ("early", "late")]
    with rt, rt.worker():
        for number in range(5):
            ada.submit(f"parent {number}")
        for each in children:
            each.start()
        for each in children:
            each.join()
        assert [each.exitcode for each in children] == [0, 0]
        assert rt.has_worker()


def start_the_worker_again():
    rt, ada = opened(lease_seconds=2)
    worker = rt.worker().start()
    turn = ada.submit("parent 0")
    eventually(lambda: ada.turns.get(turn.id).status == "done")

    def take_over():
        eventually(lambda: not rt.has_worker())
        with worker:
            turn = ada.submit("child 0")
            eventually(lambda: ada.turns.get(turn.id).status == "done")
        rt.close()

    with child(take_over):
        rt.close()


def fork_in_mid_turn():
    """One turn waits for a tool in another thread, and one is half read in this one."""
    rt, go_on = Runtime(embedder="none"), threading.Event()

    def wait() -> bool:
        return go_on.wait()

    ada = rt.create_agent("ada", model=ScriptedModel(call("wait"), "Done."), tools=[wait])
    ben = rt.create_agent("ben", model=ScriptedModel([call("wait"), "Hel"], "lo"), tools=[wait])
    threading.Thread(target=ada.send, args=["Wait"]).start()
    eventually(lambda: len(ada.recall.messages()) == 2)
    stream = ben.stream("Hello")
    assert TextDelta("Hel") in stream

    with child(lambda: (stream.close(), rt.close())):
        pass
    go_on.set()

    assert [*stream][-1].reply.text == "lo"
    assert ada.turns.wait(ada.turns.list()[0].id).text == "Done."
    assert [agent.recall.messages(role="tool")[0].text for agent in (ada, ben)] == ["true"] * 2


def fork_inside_a_transaction():
    rt, ada = opened()

    def refused():
        for use in (lambda: ada.send("child 0"), Runtime):
            with pytest.raises(StorageError, match="forked in the middle of a transaction"):
                use()
        os._exit(0)

    with rt.components.db.write():
        ada.archival.insert("Kept")
        with child(refused):
            pass


def search_by_meaning():
    from pagefault.memory_tiers.search.chroma import copies

    copies.FIRST_ROWS = 20
    rt, ada = opened(embedder="local/Xenova/all-MiniLM-L6-v2")
    for text in ("My dog barks", *(f"Invoice {number}" for number in range(30))):
        ada.archival.insert(text)
    rt.reindex()

    def search(word, text):
        assert ada.archival.search(word, limit=1)[0].text == text

    def add_and_search():
        search("puppy", "My dog barks")
        ada.archival.insert("I play the violin")
        rt.reindex()
        search("musical instrument", "I play the violin")

    search("puppy", "My dog barks")
    assert rt.components.index.indexer.status().chroma == "in use"
    with child(add_and_search):
        pass
    search("musical instrument", "I play the violin")
    with child(lambda: (add_and_search(), rt.close())):
        rt.close()


def call_an_mcp_server():
    rt, ada = opened()

    def server():
        ada.send("Which process?")
        return ada.recall.messages(role="tool")[-1].text

    def has_its_own():
        assert (own := server()).isdigit() and own != parents
        rt.close()

    parents = server()
    with rt:
        with child(has_its_own):
            pass
        assert server() == parents


def run_a_local_model():
    from pagefault.foundation.messages import Message, Text
    from pagefault.runtime.model import Request
    from pagefault.runtime.providers.local.model import LocalModel
    from tests.support.tiny_model import tiny_gguf

    model = LocalModel(str(tiny_gguf()), 256)

    def answer():
        return [*model.stream(Request("", (Message("user", (Text("Hi"),)),), 2))][-1].message.text

    def answers_alike():
        assert answer() == first

    first = answer()
    with child(answers_alike), child(model.close):
        pass
    answers_alike()


if __name__ == "__main__":
    globals()[sys.argv[1]]()

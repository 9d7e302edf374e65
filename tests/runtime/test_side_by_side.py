"""On PostgreSQL, different agents write at once, and what they share stays whole."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest

from pagefault import ConflictError, LimitError, Memory, Runtime
from pagefault.foundation import lanes
from pagefault.memory_tiers.working.memory import WorkingMemory
from pagefault.runtime.prompt.view import View
from pagefault.runtime.scheduler import scheduler
from pagefault.runtime.work.queue import LeaseLost
from pagefault.testing import ScriptedModel, call
from tests.support.databases import ask
from tests.support.jobs import live
from tests.support.searching import Hashing
from tests.support.serving import serving
from tests.support.traces import note, remember, told

WORK = """
import os, sys
from concurrent.futures import ThreadPoolExecutor
from pagefault import Runtime
from pagefault.testing import ScriptedModel, call

def work(name):
    agent = rt.agent(name)
    agent.update(model=(model := ScriptedModel()))
    for number in range(4):
        model.add([
            call("core_memory_append", label="board", content=f"{name}{number}"),
            call("archival_memory_insert", content=f"{name}{number}", archive="team"),
        ], "Done.")
    os.write(1, b"ready\\n")
    sys.stdin.read()
    assert [agent.send("Go").text for _ in range(4)] == ["Done."] * 4

with Runtime(embedder="none") as rt, ThreadPoolExecutor() as pool:
    list(pool.map(work, sys.argv[1]))
"""
FREEZE = """
import os, signal
from pagefault import Runtime, StorageError

with Runtime(embedder="none", lease_seconds=2) as rt:
    try:
        with rt.components.db.write():
            rt.blocks.create("from the past")
            print("inside", flush=True)
            os.kill(os.getpid(), signal.SIGSTOP)
    except StorageError as error:
        print(type(error).__name__, [block.label for block in rt.blocks.list()])
"""


@pytest.fixture
def rt(home, clock, postgres_url, monkeypatch):
    monkeypatch.setenv("PAGEFAULT_DATABASE_URL", postgres_url)
    with Runtime(home, embedder=Hashing(), clock=clock) as runtime:
        yield runtime


@contextmanager
def program(source, *arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", source, *arguments], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def until_blocked(url, future):
    """Return once a statement waits for a lock. The work must not end first."""
    waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = %s"
    while not ask(url, waiting, url.rpartition("/")[2]):
        assert not future.done(), future.result()
        time.sleep(0.02)


def watch_writes(rt, monkeypatch):
    """For each write from now on, whether it takes the whole store."""
    whole, engine = [], rt.components.db.engine
    writing = engine.writing
    monkeypatch.setattr(engine, "writing", lambda held: whole.append(held is None) or writing(held))
    return whole


def right_after(monkeypatch, owner, name, write):
    """Once, when that function returns, another thread makes its write."""
    function = getattr(owner, name)

    def overtaken(*arguments):
        monkeypatch.setattr(owner, name, function)
        result = function(*arguments)
        with ThreadPoolExecutor() as pool:
            pool.submit(write).result()
        return result

    monkeypatch.setattr(owner, name, overtaken)


def test_nothing_on_a_turns_path_takes_the_whole_store(rt, clock, monkeypatch):
    model = ScriptedModel(default="OK.")
    bob = rt.create_agent("bob", model=ScriptedModel(default="Here."))
    ada = rt.create_agent("ada", model=model, daily_tokens=10**6, context_tokens=8192)
    ada.grant(peers=["bob"])
    rt.spending.set_caps(daily_tokens=10**7)
    ada.jobs.add("Look around", every="1h")
    ada.send("Hello")
    whole = watch_writes(rt, monkeypatch)

    model.add(
        [remember("Keeps bees"), note("Hives need shade")],
        call("archival_memory_search", query="hives"),
        call("message_agent", agent="bob", message="There?"),
    )
    ada.send("I keep bees", conversation="new")
    ada.working.compact()
    ada.archival.insert("Wax melts")
    ada.turns.cancel(ada.submit("Never mind").id)
    clock.advance(hours=1)
    rt.run_pending()
    rt.reindex()

    assert "Keeps bees" in ada.core.get("human").value and bob.recall.messages()
    assert ada.jobs.list()[0].runs == 1
    assert whole and not any(whole)


def test_setting_a_new_user_up_pauses_no_other_agent(rt, monkeypatch):
    monkeypatch.setenv("PAGEFAULT_MODEL", "compatible/m")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    rules = rt.blocks.create("rules", read_only=True)
    memory = Memory(rt, model=ScriptedModel(default='{"facts": [], "episode": ""}'))
    with serving(rt) as served:
        whole = watch_writes(rt, monkeypatch)

        ada = rt.create_agent("ada", blocks={"rules": rules, "human": "Ada"})
        ada.update(max_steps=3)
        ada.core.append("rules", "Be kind.")
        memory.add("I keep bees", user_id="sam", infer=False)
        memory.add("Hello", user_id="sam")
        rt.components.key_values.put(("sam",), "pet", {"kind": "bee"}, "bee")
        bob = {"name": "bob", "block_ids": [rules.id], "tags": ["new"]}
        bob["initial_message_sequence"] = [{"role": "user", "content": "Hi"}]
        served.http.post("/v1/agents/", json=bob).raise_for_status()
        served.http.patch(f"/v1/blocks/{rules.id}", json={"value": "Be fair."}).raise_for_status()

        assert whole and not any(whole)
    assert rt.agent("bob").core.get("rules").value == "Be fair."


def test_a_name_that_another_node_is_taking_is_refused_in_plain_words(rt, postgres_url):
    with Runtime(rt.home) as other, ThreadPoolExecutor() as pool:
        with other.components.db.write_in():
            other.create_agent("ada", model=ScriptedModel())
            until_blocked(
                postgres_url, made := pool.submit(rt.create_agent, "ada", model=ScriptedModel())
            )

        with pytest.raises(ConflictError, match="exists"):
            made.result()


@pytest.mark.parametrize("first", ["grow", "create"])
def test_a_shared_block_cannot_outgrow_an_agent_that_is_being_created(rt, postgres_url, first):
    rules = rt.blocks.create("rules", limit=10**6, read_only=True)
    small = {"model": ScriptedModel(), "context_tokens": 4096, "blocks": {"rules": rules}}
    steps = {
        "grow": lambda: rt.blocks.update(rules.id, "Be kind. " * 4000),
        "create": lambda: rt.create_agent("ada", **small),
    }

    with ThreadPoolExecutor() as pool:
        with rt.components.db.write_in():
            steps.pop(first)()
            until_blocked(postgres_url, second := pool.submit(*steps.values()))

        with pytest.raises(LimitError):
            second.result()


@pytest.mark.parametrize("first", ["grow", "shrink"])
def test_a_shared_block_cannot_outgrow_a_window_that_is_shrinking(rt, postgres_url, first):
    rules = rt.blocks.create("rules", limit=10**6)
    ada = rt.create_agent(
        "ada", model=ScriptedModel(), blocks={"rules": rules}, context_tokens=99_000
    )
    steps = {
        "grow": lambda: rt.blocks.update(rules.id, "Be kind. " * 2000),
        "shrink": lambda: ada.update(context_tokens=4096),
    }

    with ThreadPoolExecutor() as pool:
        with rt.components.db.write_in():
            steps.pop(first)()
            until_blocked(postgres_url, second := pool.submit(*steps.values()))

        with pytest.raises(LimitError):
            second.result()


def test_users_who_add_to_a_read_only_block_through_two_agents_lose_no_line(rt, postgres_url):
    shared = {"rules": rt.blocks.create("rules", read_only=True)}
    ada, bob = (rt.create_agent(name, model=ScriptedModel(), blocks=shared) for name in "ab")

    with ThreadPoolExecutor() as pool, rt.components.db.write_in():
        ada.core.append("rules", "One")
        until_blocked(postgres_url, pool.submit(bob.core.append, "rules", "Two"))

    assert ada.core.get("rules").value == "One\nTwo"


def test_a_write_for_one_agent_keeps_only_that_agent_and_plain_writes_waiting(rt, postgres_url):
    ada, bob = (rt.create_agent(name, model=ScriptedModel(default="OK.")) for name in "ab")
    ada.send("Hello")

    with Runtime(rt.home) as other, ThreadPoolExecutor() as pool:
        for kept_waiting in (lambda: ada.send("Hi"), lambda: ada.core.detach("persona")):
            with other.components.db.write_in(lanes.agent(ada.row_id)):
                assert pool.submit(bob.send, "Hi").result().text == "OK."
                until_blocked(postgres_url, waiting := pool.submit(kept_waiting))
            assert waiting.result()


def lapsed_lease(rt, postgres_url):
    queue = rt.components.queue
    lease = queue.claim("kind", 1)
    queue._closing.set()  # Nothing renews it.
    ask(postgres_url, "UPDATE work SET held_until = 0")
    return queue, lease


def test_no_takeover_slips_between_the_fence_check_and_the_commit(rt, postgres_url):
    queue, lease = lapsed_lease(rt, postgres_url)

    with Runtime(rt.home) as other, ThreadPoolExecutor() as pool:
        with queue.fenced(lease, "any lane"):
            until_blocked(
                postgres_url, claim := pool.submit(other.components.queue.claim, "kind", 1)
            )

        assert claim.result().fence == lease.fence + 1
        with pytest.raises(LeaseLost), queue.fenced(lease, "any lane"):
            pass


@pytest.mark.parametrize("if_pending", [False, True])
def test_a_claim_waits_for_a_write_that_has_the_store_and_its_lease_counts_from_then(
    rt, clock, postgres_url, if_pending
):
    rt.components.queue.schedule("kind", 1)
    now = "SELECT date_part('epoch', clock_timestamp())"

    with Runtime(rt.home, clock=clock, lease_seconds=100) as other, ThreadPoolExecutor() as pool:
        with rt.components.db.write():
            claim = pool.submit(other.components.queue.claim, "kind", 1, if_pending=if_pending)
            until_blocked(postgres_url, claim)
            [(waited_until,)] = ask(postgres_url, now)

        assert claim.result()
        assert ask(postgres_url, "SELECT held_until FROM work")[0][0] >= waited_until + 100


def test_a_claim_waits_for_a_write_that_adds_to_work_which_was_due_already(rt, clock, postgres_url):
    """Or the holder would miss what that write adds, and nothing would make the work due again."""
    db, queue = rt.components.db, rt.components.queue
    queue.schedule("kind", 1)

    with Runtime(rt.home, clock=clock) as other, ThreadPoolExecutor() as pool:
        with db.write_in("any lane"):
            queue.schedule("kind", 1)
            claim = pool.submit(other.components.queue.claim, "kind", 1, if_pending=True)
            until_blocked(postgres_url, claim)

        assert claim.result()


def test_a_lease_that_is_renewed_while_a_takeover_waits_stays_with_its_holder(rt, postgres_url):
    queue, lease = lapsed_lease(rt, postgres_url)

    with Runtime(rt.home) as other, ThreadPoolExecutor() as pool:
        with queue.fenced(lease, "any lane"):
            claim = pool.submit(other.components.queue.claim, "kind", 1)
            until_blocked(postgres_url, claim)
            ask(postgres_url, "UPDATE work SET held_until = date_part('epoch', now()) + 100")

        assert claim.result() is None


def test_an_agent_that_waited_for_a_shared_block_keeps_and_hears_of_the_others_edit(
    rt, postgres_url
):
    board, model = rt.blocks.create("board"), ScriptedModel(remember("From Bob", "board"), "OK.")
    ada = rt.create_agent("ada", model=ScriptedModel("OK."), blocks={"board": board})
    bob = rt.create_agent("bob", model=model, blocks={"board": board})
    ada.send("Hello")

    with ThreadPoolExecutor() as pool:
        with rt.components.db.write_in(lanes.agent(ada.row_id)):
            ada.core.append("board", "From Ada")
            until_blocked(postgres_url, turn := pool.submit(bob.send, "Sign the board"))
        turn.result()

    assert ada.core.get("board").value == "From Ada\nFrom Bob"
    assert "from ada" in told(model.requests[-1])


def test_an_edit_of_a_block_during_a_rebuild_reaches_the_model(rt, monkeypatch):
    rules, model = rt.blocks.create("rules", "Sell hats."), ScriptedModel(default="OK.")
    ada = rt.create_agent("ada", model=model, blocks={"rules": rules})
    edit = partial(rt.blocks.update, rules.id, "Sell no hats.")
    right_after(monkeypatch, WorkingMemory, "rebuild", edit)

    ada.send("Hello")
    ada.send("What do you sell?")

    assert "sell no hats" in told(model.requests[-1])


def test_a_block_that_is_detached_while_its_edit_is_noticed_fails_no_turn(rt, monkeypatch):
    ada = rt.create_agent("ada", model=ScriptedModel(default="OK."))
    ada.send("Hello")
    ada.core.set("human", "Name: Sam")
    right_after(monkeypatch, View, "_always_shown", partial(ada.core.detach, "human"))

    assert ada.send("Hi").text == "OK."


def test_an_edit_of_a_block_while_a_heartbeat_looks_is_news_to_it(rt, clock, monkeypatch):
    ada = rt.create_agent("ada", model=(model := ScriptedModel(default="OK.")), consolidate=False)
    ada.jobs.add("Anything new?", every="30m", heartbeat=True)
    live(rt, clock, 30, 1)
    before, edit = len(model.requests), partial(rt.blocks.update, ada.core.get("human").id, "Sam")
    right_after(monkeypatch, scheduler, "heartbeat_news", edit)

    live(rt, clock, 30, 2)

    assert len(model.requests) == before + 1


def test_agents_in_several_processes_lose_no_edit_to_what_they_share(rt, postgres_url):
    board = rt.blocks.create("board")
    for name in "abcdef":
        agent = rt.create_agent(name, model=ScriptedModel(), blocks={"board": board})
        agent.archival.attach("team", read_only=False)

    with program(WORK, "abc") as one, program(WORK, "def") as two:
        for process in (one, two) * 3:
            assert process.stdout.readline() == "ready\n"
        one.stdin.close(), two.stdin.close()
        assert (one.wait(), two.wait()) == (0, 0)

    written = [f"{name}{number}" for name in "abcdef" for number in range(4)]
    assert sorted(rt.blocks.get(board.id).value.split()) == written
    assert sorted(item.text for item in agent.archival.items(archive="team")) == written
    places = "SELECT place FROM search_entry JOIN archive USING (scope_id) ORDER BY id"
    assert [place for (place,) in ask(postgres_url, places)] == list(range(1, 25))


def test_agents_that_call_at_once_cannot_pass_the_stores_cap_together(rt, monkeypatch):
    agents = [rt.create_agent(name, model=ScriptedModel(default="OK.")) for name in "abcdef"]
    rt.spending.set_caps(daily_tokens=9_000)  # Room for the most that one call can take.
    together, ledger = threading.Barrier(len(agents)), rt.components.ledger
    record = ledger.record
    monkeypatch.setattr(ledger, "record", lambda *call: time.sleep(0.3) or record(*call))
    monkeypatch.setattr(ledger, "settle", lambda *call: None)

    def send(agent):
        together.wait()
        return agent.send("Hello").stop_reason

    with ThreadPoolExecutor(len(agents)) as pool:
        assert sorted(pool.map(send, agents)) == [*["budget"] * 5, "end_turn"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_process_frozen_inside_a_write_loses_it_and_lets_the_others_go_on(rt):
    with program(FREEZE) as frozen:
        assert frozen.stdout.readline() == "inside\n"

        rt.blocks.create("meanwhile")
        frozen.send_signal(signal.SIGCONT)

        assert frozen.stdout.read() == "StoreInterrupted ['meanwhile']\n"

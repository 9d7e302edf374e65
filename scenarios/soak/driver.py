"""Sends the messages, and runs two workers: one to kill, and one to watch for leaks."""

import os
import random
import sys
import time
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import psutil

from pagefault import PagefaultError, Runtime
from scenarios.soak import audit
from scenarios.soak.channel import Texter
from scenarios.soak.provider import WINDOW, FlakyModel, message
from tests.support.mock_provider import MockProvider
from tests.support.telegram import TOKEN, MockTelegram

AGENTS = 16
WAITING = 10
"""Messages that an agent is sent ahead of its answers."""
PATIENCE_SECONDS = 300
LOG = "workers.log"
ERASE_EVERY = 1_000
_LOOK_SECONDS = 0.5


class Worker:
    def __init__(self, home, key):
        self.key = key
        command = [sys.executable, "-m", "pagefault.cli", "--home", home, "worker"]
        with Path(home, LOG).open("a") as log:
            self.process = psutil.Popen(
                command, env=os.environ | {"PAGEFAULT_API_KEY": key}, stderr=log, stdout=log
            )

    def check_alive(self):
        """A dead worker has no memory to grow, and killing it proves nothing."""
        if (status := self.process.poll()) is not None:
            raise PagefaultError(f"The worker {self.key} ended by itself, with status {status}.")

    def close(self):
        if self.process.poll() is None:
            self.process.kill()
        self.process.wait()


def new_agent(rt, url, name):
    options = {"base_url": url, "context_tokens": WINDOW, "blocks": {"human": "<0>"}}
    agent = rt.create_agent(name, model="compatible/m", **options)
    agent.grant(delegate=True)
    return agent


class Sender:
    def __init__(self, rt, url, number, share, erase_every=ERASE_EVERY):
        self.share, self.sent, self.answered, self.retried = share, 0, 0, 0
        self.agent = new_agent(rt, url, f"agent-{number}")
        self.agent.jobs.add("Report.", every=audit.JOB_INTERVAL, name="report")
        first = 1 + number * erase_every // AGENTS
        self.secrets = {n: f"gate{number}word{n}z" for n in range(first, share + 1, erase_every)}
        self.erased, self.copies_left, self._home = set(), 0, rt.home

    def erase_what_is_answered(self):
        """Its later messages are under way meanwhile."""
        for number in sorted(self.secrets.keys() - self.erased)[:1]:
            if number <= self.answered:
                self.agent.forget(self.secrets[number])
                self.erased.add(number)
                self.copies_left += audit.files_holding(self._home, self.secrets[number])

    def keep_busy(self):
        latest = self.agent.turns.list(conversation="main", last=WAITING)
        for turn in latest:
            if turn.status == "parked":  # Killed or failed on every attempt. A bug is logged.
                self.agent.turns.retry(turn.id)
                self.retried += 1
        self.answered = self.sent - sum(turn.status != "done" for turn in latest)
        while self.sent < min(self.answered + WAITING, self.share):
            self.sent += 1
            self.agent.submit(message(self.sent, self.secrets.get(self.sent)))

    def has_lost_its_job(self, now):
        """The audit reads only the runs that there were, so it would pass a job that stopped."""
        due = self.agent.jobs.get("report").next_run
        return not due or (now - due).total_seconds() > PATIENCE_SECONDS

    def is_idle(self):
        return all(run.ended_at for run in self.agent.jobs.history("report", last=1))


def latest_kill(turns):
    """The last tenth is spare, for kills that had to wait for a worker to start."""
    return turns * 9 // 10


def run(
    home,
    turns,
    kills,
    seed=0,
    fault_share=0.01,
    stall_seconds=20,
    erase_every=ERASE_EVERY,
    progress=lambda done: None,
):
    """Returns the count of each fault, and what else was seen."""
    model = FlakyModel(seed, fault_share, stall_seconds)
    with (
        MockProvider(model, window=WINDOW) as server,
        closing(MockTelegram()) as telegram,
        patch.dict(os.environ, TELEGRAM_BOT_TOKEN=TOKEN),
        Runtime(home) as rt,
        closing(Worker(home, "steady")) as steady,
    ):
        shares = [len(range(number, turns, AGENTS)) for number in range(AGENTS)]
        senders = [Sender(rt, server.url, n, share, erase_every) for n, share in enumerate(shares)]
        texter = Texter(rt, new_agent(rt, server.url, "texted"), telegram)
        dice, samples, killed = random.Random(seed), [], 0
        moments = sorted(dice.sample(range(latest_kill(turns)), kills))
        victim = Worker(home, "victim-0")
        try:
            for done in _progress_of(senders):
                progress(done)
                server.forget()
                texter.keep_busy()
                for sender in senders:
                    sender.erase_what_is_answered()
                steady.check_alive()
                victim.check_alive()
                samples.append((steady.process.memory_info().rss, steady.process.num_fds()))
                if killed < kills and done >= moments[killed] and model.callers[victim.key]:
                    time.sleep(dice.uniform(0, _LOOK_SECONDS))
                    victim.close()
                    victim = Worker(home, f"victim-{(killed := killed + 1)}")
        finally:
            victim.close()
        stopped_jobs = sum(sender.has_lost_its_job(datetime.now(UTC)) for sender in senders)
        for sender in senders:
            sender.agent.jobs.pause("report")
        _wait_until(lambda: all(sender.is_idle() for sender in senders), "A job's run never ended.")
        _wait_until(texter.is_answered, "A message on Telegram was never answered.")
        # What follows is the audit's own work, which no fault meets.
        calls, model.fault_share = model.seen.copy(), 0
        del calls["oversized requests"]

        faults, resources = audit.growth(samples)
        faults = Counter(faults)
        for sender in senders:
            sender.agent.consolidate()
            faults.update(audit.faults_in(sender.agent, sender.sent, sender.secrets))
        faults.update(texter.faults(killed))
        faults["copies of erased text"] = sum(sender.copies_left for sender in senders)
        faults["jobs that stopped"] = stopped_jobs
        faults["complaints in the log"] = audit.complaints(Path(home, LOG).read_text())
        faults["never consolidated"] = int(not calls["consolidation calls"])
        faults["kills not made"] = kills - killed
        faults["oversized requests"] = model.seen["oversized requests"]
        faults["refused requests"] = len(server.rejections)
        faults["faults that doctor found"] = sum(c.status == "fault" for c in rt.diagnose())
        seen = {
            "turns": sum(sender.answered for sender in senders),
            "turns on Telegram": texter.sent,
            "kills": killed,
            "erasures": sum(len(sender.erased) for sender in senders),
            "parked turns, retried": sum(sender.retried for sender in senders),
            "job runs": sum(len(sender.agent.jobs.history("report")) for sender in senders),
            **calls,
            "the steady worker": resources,
        }
    return faults, seen


def _progress_of(senders):
    """Keeps them busy, and yields how many messages have been answered, until all are."""
    done, moved = 0, time.monotonic()
    while done < sum(sender.share for sender in senders):
        for sender in senders:
            sender.keep_busy()
        if (now := sum(sender.answered for sender in senders)) > done:
            done, moved = now, time.monotonic()
        elif time.monotonic() > moved + PATIENCE_SECONDS:
            raise PagefaultError(f"Nothing has been answered since turn {done:,}.")
        yield done
        time.sleep(_LOOK_SECONDS)


def _wait_until(condition, complaint):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise PagefaultError(complaint)
        time.sleep(_LOOK_SECONDS)

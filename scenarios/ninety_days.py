"""Ninety days of jobs for fifty agents, with two workers, kills, downtime and both clock changes.

    python -m scenarios.ninety_days [--days 90] [--agents 50]

The workers are real processes that read the time from a file. The model is a mock server, so this
shows that runs and bills are right, and nothing about what a model would say. The times that
each job should run are worked out here, without the scheduler, and the bill is the server's own.
"""

import argparse
import random
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

from pagefault import Agent, Runtime
from pagefault.testing import FakeClock
from tests.support.mock_provider import MockProvider

# On 4 October Sydney skips 02:30. Berlin repeats 02:30 on the 25th, and New York 01:30 a week on.
START = datetime(2026, 10, 2, 0, 7, tzinfo=UTC)
NIGHTS = {"Australia/Sydney": 2, "Europe/Berlin": 2, "America/New_York": 1}
STEP = timedelta(hours=8)
DOWN_DAYS = {4, 5, 6, 40, 41, 42, 43}
CALLS_BETWEEN_KILLS = 80
DAILY_TOKENS = 5_000
PATIENCE_SECONDS = 300


class FileClock(FakeClock):
    """One time for several processes."""

    def __init__(self, path):
        self._path = path

    def now(self):
        return datetime.fromisoformat(self._path.read_text())

    def set(self, when):
        draft = self._path.with_suffix(".new")
        draft.write_text(when.isoformat())
        draft.replace(self._path)


@dataclass
class Plan:
    agent: Agent
    job: str
    times: list[datetime]
    expected: list[datetime] = field(default_factory=list)

    def falls_due(self, after, now):
        """However many of its times have passed, that makes one run."""
        due = [moment for moment in self.times if after < moment <= now][:1]
        self.expected += due
        return bool(due)

    def has_run(self):
        runs = self.agent.jobs.history(self.job, last=1)
        return bool(runs and runs[0].due_at >= self.expected[-1] and runs[0].ended_at)


class Workers:
    def __init__(self, home):
        self.kills = 0
        self._command = [sys.executable, "-m", "scenarios.ninety_days", "--work", home]
        self._alive = []
        self._lock = threading.Lock()

    def start(self):
        with self._lock:
            self._alive += [subprocess.Popen(self._command) for _ in range(2 - len(self._alive))]

    def kill(self, which):
        with self._lock:
            if self._alive:
                victim = self._alive[which]
                victim.kill()
                victim.wait()
                self._alive[which] = subprocess.Popen(self._command)
                self.kills += 1

    def stop(self):
        with self._lock:
            stopping, self._alive = self._alive, []
        for worker in stopping:
            worker.terminate()
            worker.wait()


def nights(zone, days, sundays_only):
    for offset in range(days + 2):
        day = START.date() + timedelta(offset)
        if day.weekday() == 6 or not sundays_only:
            wall = datetime(day.year, day.month, day.day, NIGHTS[zone], 30, tzinfo=ZoneInfo(zone))
            skipped = wall.astimezone(UTC).astimezone(wall.tzinfo).hour != wall.hour
            yield (wall + timedelta(minutes=30 * skipped)).astimezone(UTC)


def populate(rt, url, agents, days, dice):
    """Each agent has a job in the hour that its clocks change, and a one-off. Some have a cap, and
    a job that would spend past it."""
    for number in range(agents):
        zone, capped = list(NIGHTS)[number % 3], number % 25 == 0
        agent = rt.create_agent(
            f"agent-{number}",
            model="compatible/m",
            base_url=url,
            context_tokens=3_000,
            timezone=zone,
            instructions=f"You are agent-{number}.",
            summary_keep=f"You are agent-{number}.",
            consolidate=False,
            daily_tokens=DAILY_TOKENS if capped else None,
        )
        weekly = number % 10 > 0 and number > 2
        cron = f"30 {NIGHTS[zone]} * * {0 if weekly else '*'}"
        agent.jobs.add("Review the day.", cron=cron, name="night")
        yield Plan(agent, "night", list(nights(zone, days, weekly)))
        once = START + timedelta(minutes=dice.randrange(1, days * 24 * 60))
        agent.jobs.add("Remind me.", at=once, name="once")
        yield Plan(agent, "once", [once])
        if capped:
            agent.jobs.add("Check the mail.", every="5h", name="mail")
            yield Plan(agent, "mail", [START + timedelta(hours=5 * n) for n in range(1, days * 5)])


def live(plans, clock, workers, days):
    looked = START
    for step in range(1, timedelta(days) // STEP + 1):
        now = START + step * STEP
        if (now - START).days in DOWN_DAYS and now < START + timedelta(days):
            workers.stop()
            continue
        clock.set(now)
        workers.start()
        owed = [plan for plan in plans if plan.falls_due(looked, now)]
        deadline, looked = time.monotonic() + PATIENCE_SECONDS, now
        while owed := [plan for plan in owed if not plan.has_run()]:
            if time.monotonic() > deadline:
                sys.exit(f"Lost: {owed[0].agent.name}'s {owed[0].job} at {now}")
            time.sleep(0.2)


def audit(plans, bill):
    found = Counter(lost=0, doubled=0, failed=0, posts_amiss=0, caps_passed=0)
    told = Counter()
    for plan in plans:
        told.update((plan.agent.name, post.job) for post in plan.agent.jobs.take_posts())
        runs = plan.agent.jobs.history(plan.job)
        turns = plan.agent.turns.list(conversation=plan.agent.jobs.get(plan.job).conversation)
        made, expected = Counter(run.due_at for run in runs), Counter(plan.expected)
        found["runs"] += len(runs)
        found["lost"] += (expected - made).total()
        found["doubled"] += (made - expected).total() + len(turns) - len(runs)
        found["failed"] += sum(run.outcome not in ("posted", "budget") for run in runs)
        found["stopped_by_a_cap"] += sum(run.outcome == "budget" for run in runs)
        posts = sum(bool(run.text) for run in runs)
        found["posts_amiss"] += abs(told[plan.agent.name, plan.job] - posts)
    capped = {plan.agent.name for plan in plans if plan.job == "mail"}
    days = [tokens for (name, _), tokens in bill.items() if name in capped]
    found["caps_passed"] = sum(tokens > DAILY_TOKENS for tokens in days)
    return dict(found) | {"dearest_capped_day": max(days)}


def run(days, agents):
    dice, calls, bill, lock = random.Random(4), count(1), Counter(), threading.Lock()
    with TemporaryDirectory() as home, MockProvider() as server:
        clock, workers = FileClock(Path(home, "now")), Workers(home)
        clock.set(START)

        def answer(request):
            name, number = re.search(r"agent-(\d+)", request.system).group(0, 1)
            day = clock.now().astimezone(ZoneInfo(list(NIGHTS)[int(number) % 3])).date()
            with lock:
                bill[name, day] += request.tokens + server.count("All is well.")
            if next(calls) % CALLS_BETWEEN_KILLS == 10:
                workers.kill(dice.randrange(2))
            return "All is well."

        server.respond = answer
        with Runtime(home, embedder="none", clock=clock) as rt:
            plans = list(populate(rt, server.url, agents, days, dice))
            try:
                live(plans, clock, workers, days)
            finally:
                workers.stop()
            return audit(plans, bill) | {"kills": workers.kills}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--agents", type=int, default=50)
    parser.add_argument("--work", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        with Runtime(options.work, clock=FileClock(Path(options.work, "now"))) as rt:
            rt.worker(threads=4).run()
        return
    found = run(options.days, options.agents)
    for name, number in found.items():
        print(f"{name.replace('_', ' ')}: {number:,}")
    faults = ("lost", "doubled", "failed", "posts_amiss", "caps_passed")
    sys.exit(any(found[name] for name in faults))


if __name__ == "__main__":
    main()

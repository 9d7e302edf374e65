"""Turns, jobs, tasks, a channel and erasures, while workers are killed and the provider fails.

python -m scenarios.soak [--turns 100000] [--kills 200] [--seed 0]
"""

import argparse
import shutil
import sys
import tempfile

from rich.progress import Progress

from pagefault import PagefaultError
from scenarios.soak import driver

FEWEST_TURNS = driver.AGENTS * driver.WAITING


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m scenarios.soak", description=__doc__.split("\n")[0])
    parser.add_argument("--turns", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if options.turns < FEWEST_TURNS:
        parser.error(f"--turns must be at least {FEWEST_TURNS}")
    most = driver.latest_kill(options.turns)
    if not 0 <= options.kills <= most:
        parser.error(f"--kills must be from 0 to {most} for so many turns")

    home = tempfile.mkdtemp(prefix="soak-")
    kept = f"The store and {driver.LOG} are kept in {home}."
    try:
        faults = _soak(home, options)
    except PagefaultError as error:
        sys.exit(f"{error} {kept}")
    except KeyboardInterrupt:
        sys.exit(f"Interrupted. {kept}")
    if faults:
        sys.exit(f"Found: {', '.join(faults)}. {kept}")
    shutil.rmtree(home)


def _soak(home, options):
    """Prints every figure, and returns the faults that are not zero."""
    with Progress(refresh_per_second=1) as bar:
        task = bar.add_task("Turns", total=options.turns)
        faults, seen = driver.run(
            home, **vars(options), progress=lambda done: bar.update(task, completed=done)
        )
    for name, figure in (seen | faults).items():
        print(f"{name}: {figure:,}" if isinstance(figure, int) else f"{name}: {figure}")
    return +faults


if __name__ == "__main__":
    main()

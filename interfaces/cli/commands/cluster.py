"""Run the same agents on PostgreSQL, Chroma's server and Temporal."""

import logging
import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from pagefault.cli import output
from pagefault.cli.app import WORK, app
from pagefault.cli.help import Commands, Group
from pagefault.cli.options import Json

if TYPE_CHECKING:
    from pagefault.transfer.to_postgresql.move import Moved

cluster = Commands(cls=Group, help="Run on PostgreSQL, Chroma and Temporal.")
app.add_typer(cluster, name="cluster", rich_help_panel=WORK)


@cluster.command()
def start() -> None:
    """Run the three servers and two workers on this machine, until Ctrl-C or SIGTERM."""
    from pagefault.agents.home import home_folder
    from pagefault.cli.trial_cluster.supervisor import Trial

    trial = Trial(home_folder())
    with output.remarks_from(logging.INFO), trial.running():
        output.remark(f"Ready. Data and logs are in {trial.folder}. In another terminal, run:")
        for name, value in trial.settings.items():
            output.say(f"export {name}={shlex.quote(value)}")
        if trial.to_unset:
            output.say(shlex.join(["unset", *trial.to_unset]))
        output.remark("Every pagefault command there then uses the cluster. Ctrl-C here stops it.")
        trial.supervise()


@cluster.command()
def move(
    url: Annotated[
        str | None, typer.Argument(metavar="URL", help="By default, $PAGEFAULT_DATABASE_URL.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Copy the embedded store into an empty PostgreSQL database, and verify it. If it is cut
    short, run it again."""
    from pagefault.agents.home import home_folder
    from pagefault.transfer.to_postgresql import move

    output.show(move.move(home_folder(), url, output.progress), as_json, _print_moved)


def _print_moved(moved: "Moved") -> None:
    if moved.already:
        output.say(f"{moved.source} was moved to {moved.target} before, and is unchanged since.")
    else:
        rows = output.count(sum(moved.rows.values()), "row")
        output.say(f"Moved {moved.source} to {moved.target}, and verified {rows}.")
    output.remark("Set PAGEFAULT_DATABASE_URL to use it. 'forget' there cannot reach the old file.")

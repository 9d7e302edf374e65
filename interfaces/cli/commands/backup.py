"""Back up and restore the whole store."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from pagefault.cli import output
from pagefault.cli.app import STORE, app, open_runtime
from pagefault.cli.options import Force, Json

if TYPE_CHECKING:
    from pagefault import Backup


@app.command(rich_help_panel=STORE)
def backup(
    file: Annotated[
        str | None, typer.Argument(metavar="FILE", help="By default, pagefault-TIME.zip.")
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Copy the whole store into one file. Agents may go on working meanwhile."""
    if file is None:
        file = f"pagefault-{datetime.now().astimezone():%Y%m%d-%H%M%S}.zip"
    with open_runtime() as runtime:
        made = runtime.backup(file, overwrite=force)
    output.show(made, as_json, lambda _: output.say(f"Backed up {_contents(made)} to {made.file}."))


@app.command(rich_help_panel=STORE)
def restore(
    file: Annotated[str, typer.Argument(metavar="FILE", help="What 'backup' wrote.")],
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Verify a backup, then make it the store. --home names another folder to restore into."""
    from pagefault import Runtime
    from pagefault.agents.home import no_new_store_on_failure

    with no_new_store_on_failure():
        restored = Runtime.restore(file, overwrite=force)
    output.show(restored, as_json, lambda _: output.say(f"Restored {_contents(restored)}."))


def _contents(backup: "Backup") -> str:
    return f"{output.count(backup.agents, 'agent')} and {output.count(backup.items, 'stored item')}"

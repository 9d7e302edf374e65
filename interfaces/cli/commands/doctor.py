"""Check the store, and bring its indexes up to date."""

from typing import TYPE_CHECKING, Annotated

import typer

from pagefault.cli import output
from pagefault.cli.app import STORE, app, open_runtime
from pagefault.cli.options import Json
from pagefault.foundation.errors import PagefaultError

if TYPE_CHECKING:
    from pagefault import Check

_STYLES = {"ok": "green", "warning": "yellow", "fault": "bold red"}


@app.command(rich_help_panel=STORE)
def doctor(
    repair: Annotated[
        bool, typer.Option("--repair", help="Rebuild damaged indexes, and finish indexing.")
    ] = False,
    online: Annotated[
        bool, typer.Option("--online", help="Send each model and the embedder a short request.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check the store, its indexes, models and turns. Exits with 1 on a fault."""
    from pagefault import Check

    try:
        with open_runtime() as runtime:
            checks = runtime.diagnose(repair=repair, online=online)
    except PagefaultError as error:
        checks = [Check("store", "fault", str(error))]
    output.show(checks, as_json, _print_checks)
    raise typer.Exit(int(any(check.status == "fault" for check in checks)))


@app.command(rich_help_panel=STORE)
def reindex(
    embedder: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="Change to local/REPO, openai/ID, compatible/ID or none."
        ),
    ] = None,
    embedder_url: Annotated[str | None, typer.Option(metavar="URL", help="Its server.")] = None,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Make every index afresh from the stored text.")
    ] = False,
) -> None:
    """Bring the search indexes up to date, or change the embedder."""
    with open_runtime(
        sets_up=bool(embedder), embedder=embedder, embedder_url=embedder_url
    ) as runtime:
        runtime.reindex(rebuild=rebuild)
    output.say("The indexes are up to date.")


def _print_checks(checks: list["Check"]) -> None:
    rows = ((output.plain(c.status, _STYLES[c.status]), c.subject, c.detail) for c in checks)
    output.table(("", "", ""), rows)

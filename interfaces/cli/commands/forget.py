"""Erase something from an agent's memory."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated

from pagefault.cli import inputs, output
from pagefault.cli.base import Commands, argument, open_agent, option
from pagefault.cli.inputs import After, AgentName, Before, Json, Yes
from pagefault.foundation.errors import ConflictError

if TYPE_CHECKING:
    from pagefault import ErasureReport

commands = Commands()

Preview = Annotated[bool, option("--preview", "Only show what would be erased.")]
Confirm = Annotated[
    str | None, option("TOKEN", "The token from --preview. Erase exactly what it showed, or fail.")
]

_ITEMS_SHOWN = 20
_NO_MATCH = "Nothing in its memory matches."


@commands.command()
def forget(
    name: AgentName,
    text: Annotated[
        str | None, argument("TEXT", "The text to erase, in any letter case, or - to read stdin.")
    ] = None,
    ref: Annotated[
        str | None, option("--ref REF", "Erase one item or document, such as m12.")
    ] = None,
    source: Annotated[
        str | None, option("NAME", "Erase all that came from this tool, document or agent.")
    ] = None,
    after: After = None,
    before: Before = None,
    preview: Preview = False,
    confirm: Confirm = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Erase every copy of something, with what was derived from it."""
    text = text and inputs.text_or_stdin(text)
    with open_agent(name) as agent:
        erase = partial(agent.forget, text, ref=ref, source=source, after=after, before=before)
        run_erasure(erase, preview, confirm, yes, as_json)


def run_erasure(
    erase: Callable[..., "ErasureReport"],
    preview: bool,
    confirm: str | None,
    yes: bool,
    as_json: bool,
) -> None:
    if preview or yes or confirm:
        report = erase(preview=preview, confirm=confirm)
    else:
        report = _erase_if_agreed(erase, as_json)
    output.show(report, as_json, _print_report)


def _erase_if_agreed(erase: Callable[..., "ErasureReport"], as_json: bool) -> "ErasureReport":
    while True:
        planned = erase(preview=True)
        if planned.counts:
            if not as_json:
                _print_items(planned)
            inputs.confirm(f"Erase {_counted(planned)} for good?", yes=False)
        try:
            return erase(confirm=planned.token)
        except ConflictError:
            output.remark("Memory has changed meanwhile, so nothing was erased. This would go now:")


def _print_report(report: "ErasureReport") -> None:
    if not report.counts:
        output.say("Nothing that it may erase matches." if report.remains else _NO_MATCH)
    elif report.preview:
        _print_items(report)
        output.say(f"Would erase {_counted(report)}.")
        output.say(f"To erase just this, use --confirm {report.token} in place of --preview.")
    else:
        output.say(f"Erased {_counted(report)}.")
    others = [place for place in report.out_of_reach if place not in report.remains]
    for heading, places in (("It remains in:", report.remains), ("Out of reach:", others)):
        if places:
            output.say(heading)
        for place in places:
            output.say(f"  {place}.")


def _print_items(report: "ErasureReport") -> None:
    shown = report.items[:_ITEMS_SHOWN]
    rows = ((i.ref, i.kind, "whole" if i.removed else "in part", i.text) for i in shown)
    output.table(("Ref", "Kind", "Goes", "Text"), rows)
    if more := len(report.items) - len(shown):
        output.say(f"… and {more:,} more. --preview --json lists all.")


def _counted(report: "ErasureReport") -> str:
    def plural(kind: str) -> str:
        return f"{kind[:-1]}ies" if kind.endswith("y") else f"{kind}s"

    counts = report.counts.items()
    return "from " + ", ".join(f"{n:,} {kind if n == 1 else plural(kind)}" for kind, n in counts)

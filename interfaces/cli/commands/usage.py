"""Show what was spent, and set caps and prices."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

from rich.text import Text

from pagefault.cli import inputs, output
from pagefault.cli.base import Commands, argument, open_runtime, option
from pagefault.cli.inputs import After, AnyAgent, Before, Json
from pagefault.cli.repl.slash import Chat, slash
from pagefault.foundation.errors import PagefaultError

if TYPE_CHECKING:
    from pagefault import Allowance, Runtime, Spent

commands = Commands()
usage = commands.group(
    "usage", "Show tokens and cost, and set spending caps and prices.", default="show"
)

_BY = "agent,job,purpose,model"


@usage.command()
def show(
    name: AnyAgent = None,
    after: After = None,
    before: Before = None,
    by: Annotated[
        str, option("LIST", "Group the lines by any of agent, job, purpose and model.")
    ] = _BY,
    as_json: Json = False,
) -> None:
    """Show tokens, cached share and cost, and how much of each cap is used. This is the default."""
    with open_runtime() as runtime:
        _show(runtime, name, by, as_json, after=after, before=before)


@usage.command()
def cap(
    assignments: Annotated[
        list[str],
        argument(
            "NAME=VALUE",
            "daily_tokens, daily_usd, monthly_tokens or monthly_usd. The value none lifts it.",
        ),
    ],
    agent: Annotated[str | None, option("NAME", "Cap this agent, not the whole store.")] = None,
    as_json: Json = False,
) -> None:
    """Set spending caps, as in: pagefault usage cap daily_usd=2 monthly_usd=20"""
    caps = inputs.given_settings(assignments, "usage cap")
    with open_runtime(sets_up=agent is None) as runtime:
        runtime.spending.set_caps(agent, **caps)
        output.show(runtime.spending.caps(agent), as_json, _show_caps)


@usage.command()
def price(
    model: Annotated[str | None, argument("MODEL", "The model, as agents name it.")] = None,
    input: Annotated[float | None, option("USD", "The price of input tokens.")] = None,
    output_rate: Annotated[
        float | None, option("--output USD", "The price of output tokens.")
    ] = None,
    cached: Annotated[
        float | None, option("USD", "The price of input read from the prompt cache.")
    ] = None,
    cache_write: Annotated[
        float | None, option("USD", "The price of input written to the prompt cache.")
    ] = None,
    remove: Annotated[bool, option("--remove", "Go back to the list price.")] = False,
    as_json: Json = False,
) -> None:
    """Set a model's price in dollars for a million tokens, or list those that you have set."""
    with open_runtime(sets_up=input is not None) as runtime:
        if model and remove:
            runtime.spending.remove_price(model)
        elif model and input is not None and output_rate is not None:
            runtime.spending.set_price(
                model, input=input, output=output_rate, cached=cached, cache_write=cache_write
            )
        elif model or remove or {input, output_rate, cached, cache_write} != {None}:
            raise PagefaultError("Write it like: pagefault usage price MODEL --input 3 --output 15")
        prices = runtime.spending.prices()
    rates = ("input", "output", "cached", "cache_write")
    rows = ([name, *map(own.get, rates)] for name, own in prices.items())
    headings = ("$ for a million tokens", *rates)
    output.show_table(prices, as_json, headings, rows, "You have set no prices.")


@slash("/usage")
def _usage(chat: Chat, argument: str) -> None:
    """Show this agent's tokens and cost this month, and its caps."""
    month = f"{datetime.now().astimezone():%Y-%m}-01"
    _show(chat.runtime, chat.agent.id, "job,purpose,model", False, after=month)


def _show(runtime: "Runtime", name: str | None, by: str, as_json: bool, **period: Any) -> None:
    facets = by.lower().replace(",", " ").split()
    lines = runtime.spending.usage(name, by=facets, **period)
    total = next(iter(runtime.spending.usage(name, by=(), **period)), None)
    caps = runtime.spending.caps(name)
    if as_json:
        output.print_json({"usage": lines, "total": total, "caps": caps})
        return
    rows = [[*(_label(line, facet) for facet in facets), *_figures(line)] for line in lines]
    if total and len(lines) > 1:
        rows.append([Text("total", "bold"), *[""] * (len(facets) - 1), *_figures(total)])
    headings = (*facets, "calls", "input", "cached", "output", "cost")
    output.table(headings, rows, "No model has been called.")
    if total and total.usd is None:
        output.remark("A cost is ? where a model has no known price. See: pagefault usage price -h")
    if total and total.unconfirmed_tokens:
        most = f"{total.unconfirmed_tokens:,}"
        output.remark(f"Calls that were cut off or are under way may add up to {most} tokens.")
    if caps:
        output.say()
        _show_caps(caps)


def _label(line: "Spent", facet: str) -> str:
    return getattr(line, facet) or ("(deleted)" if facet == "agent" else "-")


def _figures(line: "Spent") -> list[object]:
    share = Text(f"{line.cached_share:.0%}", justify="right")
    return [line.calls, line.input_tokens, share, line.output_tokens, _dollars(line.usd)]


def _dollars(amount: float | None) -> Text:
    from pagefault.runtime.spending.prices import dollars

    return Text("?" if amount is None else dollars(amount), justify="right")


def _show_caps(caps: Sequence["Allowance"]) -> None:
    rows = []
    for each in caps:
        amounts = map(_dollars if each.cap.endswith("usd") else int, (each.used, each.limit))
        rows.append([each.agent or "(whole store)", each.cap, *amounts, each.renews_at])
    output.table(("for", "cap", "used", "limit", "renews"), rows, "No cap is set.")

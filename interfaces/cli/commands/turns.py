"""List an agent's turns, and deal with those that are stuck."""

from typing import Annotated, Literal

import typer

from pagefault.cli import output
from pagefault.cli.app import AGENTS, group, one_or_all, open_agent, open_runtime
from pagefault.cli.options import AgentName, AnyAgent, Json, Limit
from pagefault.foundation.text import one_line

turns = group("turns", "List turns, and retry, drop or cancel them.", panel=AGENTS, default="list")

TurnId = Annotated[str, typer.Argument(metavar="ID", help="As 'pagefault turns' lists it.")]


@turns.command("list")
def list_turns(
    name: AnyAgent = None,
    status: Annotated[
        Literal["queued", "running", "waiting", "done", "parked"] | None,
        typer.Option(metavar="STATUS", help="queued, running, waiting, done or parked."),
    ] = None,
    limit: Limit = 20,
    as_json: Json = False,
) -> None:
    """List each agent's latest turns. This is the default."""
    with open_runtime() as runtime:
        agents = one_or_all(runtime, name)
        found = [(a.name, turn) for a in agents for turn in a.turns.list(status=status, last=limit)]
    if as_json:
        output.print_json([{"agent": agent, **vars(turn)} for agent, turn in found])
        return
    for agent, turn in found:
        stopped = turn.status == "done" and turn.stop_reason != "end_turn" and turn.stop_reason
        when = output.when(turn.created_at)
        output.heading(turn.id, agent, turn.conversation, when, turn.status, stopped)
        output.indented(output.plain(one_line(turn.text)))
        if turn.error:
            output.indented(output.plain(turn.error, "red"))
    if not found:
        output.remark("No such turns.")


@turns.command()
def retry(name: AgentName, id: TurnId, as_json: Json = False) -> None:
    """Run a parked or unfinished turn again, and print its reply."""
    from pagefault.cli.repl.turn import retried, show_turn

    with open_agent(name) as agent:
        show_turn(retried(agent, agent.turns.get(id)), as_json=as_json)


@turns.command()
def drop(name: AgentName, id: TurnId) -> None:
    """Give a parked turn up. Its message stays in recall memory."""
    with open_agent(name) as agent:
        agent.turns.drop(id)
    output.say("Dropped.")


@turns.command()
def cancel(name: AgentName, id: TurnId) -> None:
    """Stop an unfinished turn, in whichever process it runs."""
    with open_agent(name) as agent:
        status = agent.turns.get(id).status
        agent.turns.cancel(id)
    ended = status in ("done", "parked")
    output.say(f"That turn is {status}, so there was nothing to cancel." if ended else "Cancelled.")

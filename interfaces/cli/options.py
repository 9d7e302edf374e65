"""The arguments and options that several commands share, so that each has one spelling."""

from typing import Annotated

import typer

MAIN = "main"

AgentName = Annotated[str, typer.Argument(metavar="AGENT", help="An agent's name or id.")]
AnyAgent = Annotated[str | None, typer.Argument(metavar="AGENT", help="Only this agent.")]
Ref = Annotated[str, typer.Argument(metavar="REF", help="Such as m12, s40 or a7.")]

Conversation = Annotated[
    str, typer.Option("--conversation", "-c", metavar="NAME", help="Which conversation.")
]
AnyConversation = Annotated[
    str | None, typer.Option("--conversation", "-c", metavar="NAME", help="Only this conversation.")
]
After = Annotated[
    str | None, typer.Option(metavar="DATE", help="From then on: '8 May 2023', yesterday.")
]
Before = Annotated[str | None, typer.Option(metavar="DATE", help="Before this date or time.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="A tag. Repeatable.")]
Limit = Annotated[int, typer.Option("--limit", "-n", min=1, metavar="N", help="How many.")]
PageNumber = Annotated[int, typer.Option("--page", "-p", min=1, metavar="N", help="Which page.")]

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Force = Annotated[bool, typer.Option("--force", help="Replace what is there.")]
SourceTools = Annotated[
    bool,
    typer.Option(
        "--allow-source-tools", help="Run Python that clients send, with no sandbox, as you."
    ),
]

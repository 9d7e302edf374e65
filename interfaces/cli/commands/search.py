"""Search recall and archival memory."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pagefault.cli import inputs, output
from pagefault.cli.base import Commands, argument, open_agent, option
from pagefault.cli.inputs import AgentName, AnyConversation, Json, Limit, PageNumber, Tags
from pagefault.cli.repl.slash import Chat, slash
from pagefault.foundation.errors import PagefaultError

if TYPE_CHECKING:
    from pagefault import Hit

commands = Commands()

_HITS_IN_A_CHAT = 5


@commands.command()
def search(
    name: AgentName,
    words: Annotated[
        list[str] | None, argument("QUERY", "What to look for. Without it, the newest are listed.")
    ] = None,
    tier: Annotated[
        Literal["recall", "archival"] | None,
        option(
            "--in TIER",
            "Search only recall (messages) or archival (notes, facts and documents).",
            case_sensitive=False,
        ),
    ] = None,
    after: inputs.After = None,
    before: inputs.Before = None,
    tags: Tags = None,
    role: Annotated[
        Literal["user", "assistant", "tool", "system"] | None,
        option(
            "ROLE",
            "Only messages of this role: user, assistant, tool or system.",
            case_sensitive=False,
        ),
    ] = None,
    speaker: Annotated[str | None, option("NAME", "Only this person's messages.")] = None,
    conversation: AnyConversation = None,
    limit: Limit = 10,
    page: PageNumber = 1,
    as_json: Json = False,
) -> None:
    """Search past messages and the archive, by words and by meaning."""
    query, offset = " ".join(words or ()), (page - 1) * limit
    shared: dict[str, Any] = {"after": after, "before": before, "tags": tags, "offset": offset}
    of_messages: dict[str, Any] = {"role": role, "speaker": speaker, "conversation": conversation}
    if tier == "archival" and any(of_messages.values()):
        raise PagefaultError("--role, --speaker and --conversation are for messages. Drop --in.")
    found = {}
    with open_agent(name) as agent:
        if tier != "archival":
            found["recall"] = agent.recall.search(query, limit=limit, **shared, **of_messages)
        if tier != "recall" and not any(of_messages.values()):
            found["archival"] = agent.archival.search(query, limit=limit, **shared)
    if as_json:
        output.print_json([{"tier": t, **vars(hit)} for t, hits in found.items() for hit in hits])
        return
    _print_hits(found, query)
    if any(len(hits) == limit for hits in found.values()):
        output.remark(f"For more, add --page {page + 1}.")


@slash("/search", "[QUERY]")
def _search(chat: Chat, query: str) -> None:
    """Search past messages and the archive."""
    found = {
        "recall": chat.agent.recall.search(query, limit=_HITS_IN_A_CHAT),
        "archival": chat.agent.archival.search(query, limit=_HITS_IN_A_CHAT),
    }
    _print_hits(found, query)


def _print_hits(found: dict[str, list["Hit"]], query: str) -> None:
    """Each tier is ranked by itself, since scores from two searches cannot be compared."""
    tiers = [tier for tier, hits in found.items() if hits]
    for tier in tiers:
        output.say(("\n" if tier != tiers[0] else "") + f"{tier.capitalize()} memory", "bold")
        output.print_items(found[tier], "", query)
    if not tiers:
        output.remark("Nothing found.")

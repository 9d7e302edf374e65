"""List, rename and delete an agent's conversations."""

from functools import partial
from typing import Annotated

from pagefault.cli import output
from pagefault.cli.base import Commands, argument, open_agent
from pagefault.cli.commands.forget import Confirm, Preview, run_erasure
from pagefault.cli.inputs import AgentName, Json, Yes

commands = Commands()
conversations = commands.group(
    "conversations", "List, rename and delete an agent's conversations.", default="list"
)

Which = Annotated[str, argument("CONVERSATION", "The conversation's name.")]


@conversations.command("list")
def list_conversations(name: AgentName, as_json: Json = False) -> None:
    """List an agent's conversations, oldest first."""
    with open_agent(name) as agent:
        names = agent.conversations()
        output.show(names, as_json, lambda _: output.table(("Name",), zip(names)))


@conversations.command()
def rename(
    name: AgentName, conversation: Which, to: Annotated[str, argument("NAME", "Its new name.")]
) -> None:
    """Rename a conversation. A turn that is under way goes on."""
    with open_agent(name) as agent:
        agent.rename_conversation(conversation, to)
        output.say(f"Renamed {conversation} to {to}.")


@conversations.command()
def delete(
    name: AgentName,
    conversation: Which,
    preview: Preview = False,
    confirm: Confirm = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Erase a conversation, with what was derived from it."""
    with open_agent(name) as agent:
        erase = partial(agent.delete_conversation, conversation)
        run_erasure(erase, preview, confirm, yes, as_json)

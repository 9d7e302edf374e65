"""How memory is written into a prompt."""

from collections.abc import Sequence
from dataclasses import replace

from pagefault.foundation.messages import Message, Part, Text, ToolCall, ToolResult
from pagefault.foundation.text import one_line
from pagefault.memory_tiers.core.blocks import Block
from pagefault.runtime.calls.tokens import TokenCounter


def tagged(tag: str, text: str, **attributes: object) -> str:
    named = "".join(f' {name}="{_attribute(value)}"' for name, value in attributes.items() if value)
    inside = text.replace(f"</{tag}", f"<\\/{tag}")
    return f"<{tag}{named}>\n{inside}\n</{tag}>"


def without_notice(text: str) -> str:
    """A job's prompt, without what the runtime put before it."""
    return text.partition("</notice>")[2] if text.startswith("<notice>") else text


def block(block: Block) -> str:
    access = "read-only" if block.read_only else None
    about = {"description": block.description, "limit": block.limit, "access": access}
    return tagged("block", block.value, label=block.label, **about)


def excerpt(counter: TokenCounter, text: str, tokens: int, ref: str | None) -> str:
    """The text if it fits, or else its start and its end around a pointer to the whole."""
    if counter.fits(text, tokens):
        return text
    whole = f'page_in("{ref}") opens all' if ref else "cut from"
    gap = f"\n[… {whole} {len(text):,} characters …]\n"
    spare = tokens - counter.count(gap) - 2
    return counter.head(text, spare * 3 // 4) + gap + counter.tail(text, spare // 4)


def stub(message: Message, note: str) -> Message:
    """What stands in for a message that left: its calls and results, emptied, and a note."""
    if isinstance(first := message.parts[0], ToolResult):
        return Message("tool", (replace(first, text=note),))
    calls: Sequence[Part] = [ToolCall(call.id, call.name, "{}") for call in message.calls]
    return Message(message.role, (Text(note), *calls))


def _attribute(value: object) -> str:
    return one_line(str(value), 2_000).replace('"', "'")

"""Shows a turn's events as they come."""

from collections.abc import Generator
from contextlib import closing, nullcontext

from pagefault import (
    Agent,
    Compacted,
    Event,
    Notice,
    Recalled,
    Reply,
    Retrying,
    TextDelta,
    ToolCalled,
    ToolReturned,
    Turn,
    TurnEnded,
)
from pagefault.cli import output
from pagefault.cli.repl import wording
from pagefault.cli.repl.screens import LiveScreen, PlainScreen, Screen, is_live


def show_turn(events: Generator[Event], *, as_json: bool = False) -> Reply:
    """Ctrl-C closes the events, which cancels the turn. The terminal is free again on return."""
    live = is_live() and not as_json
    shown = LiveScreen().shown() if live else nullcontext(PlainScreen(as_json))
    with shown as screen, closing(events):
        reply = _play(events, screen)
    if reply.stop_reason != "end_turn":
        output.remark(wording.stopped(reply.stop_reason), "yellow")
    elif not reply.text.strip():
        output.remark("The model said nothing.")
    return reply


def retried(agent: Agent, turn: Turn) -> Generator[Event]:
    if turn.status == "parked":
        agent.turns.retry(turn.id)
    return agent.turns.follow(turn.id)


def _play(events: Generator[Event], screen: Screen) -> Reply:
    calls: dict[str, ToolCalled] = {}
    for event in events:
        match event:
            case TextDelta():
                screen.text(event.text)
            case ToolCalled():
                calls[event.call_id] = event
                screen.busy(event.name)
            case ToolReturned():
                screen.operation(wording.tool_used(calls.pop(event.call_id, None), event))
                screen.busy(", ".join(call.name for call in calls.values()) or "thinking")
            case Recalled():
                screen.operation(wording.recalled(event))
            case Compacted():
                screen.operation(wording.folded(event))
            case Notice():
                screen.notice(event.text)
            case Retrying():
                screen.retrying(event.reason)
            case TurnEnded():
                screen.end(reply := event.reply)
    return reply

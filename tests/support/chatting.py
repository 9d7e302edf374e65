"""Ways to fill a window and to read it back."""

from pagefault import Compacted

FILLER = "The quick brown fox jumps over the lazy dog near the quiet river bank. "


def prose(tokens):
    return FILLER * (tokens // 15)


def overflow(agent, times=1):
    """Chat until the window has been compacted this often, and return every event."""
    events = []
    for turn in range(200 * times):
        events += agent.stream(f"Filler {turn}. {prose(agent.context().window // 16)}")
        if len(of_type(Compacted, events)) >= times:
            return events
    raise AssertionError("The window never overflowed.")


def of_type(kind, events):
    return [event for event in events if isinstance(event, kind)]


def paged_back(agent, ref):
    first = agent.page(ref)
    return first.text + "".join(agent.page(ref, n).text for n in range(2, first.pages + 1))


def replies(mock):
    """The requests for a reply, without those for a summary."""
    return [request for request in mock.requests if request.tools]

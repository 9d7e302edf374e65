"""Lanes, by which writes to PostgreSQL run side by side. SQLite has one writer, and ignores them.

A plain `Database.write` has the whole store to itself. A `write_in` must hold the lane of all that
it reads and then changes, and so must the writes that join it. What agents share is locked by the
code that owns it. A `run_alone` holds nothing but its one row, so it may run beside any write.

So that no two writes wait for each other, one that locks more as it goes keeps to this order:
`NEW_AGENTS`, agents' lanes, rows of blocks, rows of agents, shared scopes. It adds the lane of a
piece of work only while it holds that of the agent, or the row of the scope, that it belongs to.
"""

NEW_AGENTS = "new agents"
"""Which names are free, and all of an agent that no other write can see yet."""
TEAMS = "teams"
"""Which turns wait for other agents' turns."""
BOOKMARKS = "bookmarks"
"""Where the server's recent pages ended."""


def agent(id: int) -> str:
    """All that belongs to this agent alone."""
    return f"agent {id}"


def scope(id: int) -> str:
    """What is known of a shared archive's items, and the vectors of any scope."""
    return f"scope {id}"


def work(kind: str, target: int) -> str:
    """A row of the queue, with its lease."""
    return f"work {kind} {target}"


def caps(agent_id: int | None) -> str:
    """What is left under an agent's spending caps, or under the store's."""
    return f"caps {agent_id or 'of the store'}"

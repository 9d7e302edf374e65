"""Working memory: conversations, and what each has in its context window."""

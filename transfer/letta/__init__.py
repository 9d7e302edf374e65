"""The Agent File as Letta reads and writes it."""

"""Writes agents out: as an Agent File, and as Markdown for people to read."""

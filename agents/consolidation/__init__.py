"""Draws facts, episodes and reflections from new messages, and tidies core memory."""

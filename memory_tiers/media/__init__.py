"""Turns pictures and recordings into text. It stores nothing."""

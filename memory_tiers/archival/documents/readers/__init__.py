"""Turns files into segments. `formats.read` is the way in, and each other module reads one kind."""

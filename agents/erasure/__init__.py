"""Erasure: takes a text, or items and all that came of them, out of every place in the store."""

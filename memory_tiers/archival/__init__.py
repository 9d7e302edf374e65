"""Archival memory: notes, documents, and what was learned from the past."""

"""Keyword and vector search over stored items."""

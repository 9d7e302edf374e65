"""Recall memory: every message, and every summary of them."""

"""Pagefault: LLM agents that page their own memory."""

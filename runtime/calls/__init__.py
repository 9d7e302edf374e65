"""Calls to a model: counted in tokens, capped, retried and abortable."""

"""Accepted messages: the inbox, approvals, and following a turn to its reply."""

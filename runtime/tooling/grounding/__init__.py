"""Decides whether what a model writes to memory is grounded in the user's own words."""

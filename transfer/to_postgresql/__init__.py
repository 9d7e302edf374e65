"""Copies an embedded store into PostgreSQL."""

"""Agents: finding, changing and putting one together, and the handle that a program holds."""

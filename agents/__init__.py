"""Agent definitions, and the one place where the parts are wired together."""

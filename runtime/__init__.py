"""The loop, and what it needs to build a prompt, call a model and run tools."""

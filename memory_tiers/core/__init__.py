"""Core memory: labelled blocks that are always in the prompt."""

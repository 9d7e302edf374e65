"""The four tiers of memory and the search that they share. Never calls a chat model."""

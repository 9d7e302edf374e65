"""How much of the evidence for a question is found, and shown. docs/search.md has the method."""

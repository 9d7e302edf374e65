"""How much of a question's evidence is found, and shown. docs/measurements.md has the method."""

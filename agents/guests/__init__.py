"""What the adapters rest on: memory for loops that other frameworks run. It imports none."""

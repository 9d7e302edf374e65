"""The durable queue of work, and the workers that take from it."""

"""A whole cluster on one machine's loopback, for a trial and for tests."""

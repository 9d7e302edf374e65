"""Memory for programs that have their own loop, with the calls and results of Mem0."""

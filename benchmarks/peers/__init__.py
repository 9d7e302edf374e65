"""Pagefault beside a bare SDK call, LangGraph and Mem0. docs/measurements.md gives the method."""

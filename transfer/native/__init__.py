"""Pagefault's own export: the store's rows, inside an Agent File."""

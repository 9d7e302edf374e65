"""Disposable copies of the vectors of large scopes, in embedded Chroma or on a server."""

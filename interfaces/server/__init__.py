"""The server: an HTTP API in each of `native`, `letta` and `openai`, MCP, and the web inspector.

`app.py` puts them together. The modules beside it are what they share.
"""

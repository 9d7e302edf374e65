"""The MCP server, over stdio and at /mcp."""

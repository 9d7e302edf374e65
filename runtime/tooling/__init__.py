"""What a tool is, what it returns, and whether its writes rest on the user's words."""

"""The chat: its prompt, its slash commands, and how a turn is shown."""

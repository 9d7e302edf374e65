"""Chats whose history the client holds, and sends again with each message."""

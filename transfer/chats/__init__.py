"""Old chats from ChatGPT, Claude or a plain transcript, which go into recall memory."""

"""What the server's protocols share: agents, blocks, tools and runs, as far as a token reaches."""

"""What a server needs beyond the library: tokens, turns for remote callers, and listings."""

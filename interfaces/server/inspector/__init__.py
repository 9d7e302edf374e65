"""The web inspector at /. Its own routes serve its page alone, and are no part of the API."""

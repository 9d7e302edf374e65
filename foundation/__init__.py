"""Messages, errors, limits, the clock and the database."""

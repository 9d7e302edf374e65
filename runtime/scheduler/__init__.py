"""Jobs: when they are due, how each run starts and ends, and how the user hears of it."""

"""Facts, episodes, reflections and lessons: how they are kept, supersede each other and fade."""

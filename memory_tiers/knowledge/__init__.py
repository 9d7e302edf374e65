"""Facts, episodes, reflections and lessons: how they are kept, succeed each other and fade."""

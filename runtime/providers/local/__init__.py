"""Models that run inside the process, on llama.cpp."""

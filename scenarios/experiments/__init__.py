"""The experiments of the MemGPT paper (arXiv 2310.08560). See docs/measurements.md."""

"""Data in and out of a store. Each format's reader and writer stand side by side."""

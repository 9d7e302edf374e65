"""What model calls cost, and the caps that are checked before each."""

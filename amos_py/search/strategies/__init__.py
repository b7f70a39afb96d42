"""Private: one strategy a file."""

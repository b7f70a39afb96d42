"""Private: results as text for a terminal. It reads the same data that `--json` prints."""

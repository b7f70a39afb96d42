"""Private: compiling, launching, measuring and emulating programs."""

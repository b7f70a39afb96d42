"""Private: recorded spaces, in files that need no GPU, TVM or generator to read."""

"""Private: the tuning loop, `check` and `bench`, and the Python API over them."""

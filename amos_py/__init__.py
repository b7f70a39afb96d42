"""A tensorization auto-scheduler for Tensor Cores."""

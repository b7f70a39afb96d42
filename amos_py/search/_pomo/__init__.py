"""Private: POMO's policy. Importing any module here but `_instance` and `_options` imports PyTorch."""

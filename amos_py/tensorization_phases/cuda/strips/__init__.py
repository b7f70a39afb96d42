"""Kernels for a lane-wise instruction, in which each thread computes a strip of outputs by itself."""

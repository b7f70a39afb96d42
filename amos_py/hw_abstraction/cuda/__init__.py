"""CUDA's instructions."""

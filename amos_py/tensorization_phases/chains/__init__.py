"""Kernels for operators with several sums: fused into one where a tile allows, and else one after another."""

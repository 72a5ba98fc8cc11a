"""Quadratic assignment: bounds by assignment problems, and tabu search with swaps."""

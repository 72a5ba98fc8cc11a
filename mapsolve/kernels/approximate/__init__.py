"""Approximate sums: sampling and belief propagation."""

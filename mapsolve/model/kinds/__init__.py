"""Factors with structure, one module per kind: its parameters by index, and the block that `kernels/kinds/` reads."""

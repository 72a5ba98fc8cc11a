"""Semidefinite bounds from low-rank vectors in single precision, vouched for in double precision."""

"""Stronger relaxations: cycles, cliques and semidefinite bounds, and rounding their points."""

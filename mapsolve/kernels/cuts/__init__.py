"""Stronger linear relaxations: cycles and cliques, and rounding their points."""

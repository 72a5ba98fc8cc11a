"""Engines that learn clauses from conflicts."""

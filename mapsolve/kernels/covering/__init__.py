"""Covering and location problems: a Lagrangian bound, and assignments from its solutions."""

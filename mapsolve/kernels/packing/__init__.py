"""Choosing a heaviest set of items that do not clash."""

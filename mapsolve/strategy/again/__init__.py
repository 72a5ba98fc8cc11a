"""Solving a model again after a change, from relaxations that are kept between solves."""

"""Ordering, planning and running bucket elimination."""

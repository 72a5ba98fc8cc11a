"""Tightness reports for one model, and studies of many."""

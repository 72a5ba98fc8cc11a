"""Ruling out states, and copying a model without them."""

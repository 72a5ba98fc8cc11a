"""Helpers that know nothing of models: errors, arrays, text, random numbers and optional imports."""

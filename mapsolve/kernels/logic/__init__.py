"""Models as clauses."""

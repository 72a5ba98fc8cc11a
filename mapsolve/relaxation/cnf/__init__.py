"""A model as clauses, and literals that have a cost: a MaxSAT formula."""

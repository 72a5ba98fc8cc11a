"""Labelling problems: like variables, a row of scores for each, and weighted pairs on a few shared tables."""

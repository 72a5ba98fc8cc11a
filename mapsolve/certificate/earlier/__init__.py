"""Checking certificates of versions 1 to 3.

Their steps prune by a margin and then number states afresh, so other rounding could change what later steps mean. The
arithmetic here must therefore stay as it is, to the last bit.
"""

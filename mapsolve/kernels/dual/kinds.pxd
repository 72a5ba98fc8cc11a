# How a `Dual` stores a factor: in its variable's node, as a matrix, as two values, or as a list of allowed entries.
cdef enum:
    UNARY, PAIR, POTTS, TUPLES

# How a `Dual` stores a factor: in its variable's node, as a matrix, as two values, as a list of allowed entries, or as
# the parameters of its kind.
cdef enum:
    UNARY, PAIR, POTTS, TUPLES, COMPACT

# A factor's block in the dual's state: its top, its number of live entries, its tension, and then its shifts.
cdef enum:
    TOP, LIVE, TENSION, SHIFTS

cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__
    #define MAPSOLVE_CHECKED 1
    #else
    #define MAPSOLVE_CHECKED 0
    #endif
    """
    const bint CHECKED "MAPSOLVE_CHECKED"  # Whether this build checks invariants.

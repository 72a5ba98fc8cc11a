# The compensated sum. Inline, as it runs once per factor.
from libc.math cimport INFINITY

cdef struct Sum:
    double total, lost  # What rounding has lost from the total keeps a long sum accurate.

cdef inline void add(Sum* running, double term) noexcept nogil:
    # Knuth's two-sum.
    cdef double following = running.total + term
    cdef double taken = following - running.total
    running.lost += (running.total - (following - taken)) + (term - taken)
    running.total = following

cdef inline double value_of(Sum running) noexcept nogil:
    return running.total if running.total == -INFINITY else running.total + running.lost

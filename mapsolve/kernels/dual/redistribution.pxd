from mapsolve.kernels.dual.messages cimport Messages

cdef class Redistribution(Messages):
    cdef long long *takers
    cdef long long *settled
    cdef long long leading_nodes
    cdef double *urgency
    cdef double deepest
    cdef double negligible
    cdef double unit
    cdef double redistribute(self, long long factor, double margin) noexcept nogil

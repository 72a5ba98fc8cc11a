from mapsolve.kernels.network cimport Network

cdef class Redistribution(Network):
    cdef long long *takers
    cdef long long leading_nodes
    cdef double *urgency
    cdef double deepest
    cdef double negligible
    cdef double redistribute(self, long long factor, double margin) noexcept nogil

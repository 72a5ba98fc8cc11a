from mapsolve.kernels.kinds.kind cimport Kind

cdef struct Probe:
    double price, bound, slope


cdef class Priced(Kind):
    cdef Probe probe(self, long long factor, double price) noexcept nogil
    cdef Probe narrow(self, long long factor, Probe low, Probe high) noexcept nogil

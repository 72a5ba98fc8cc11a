from mapsolve.kernels.base cimport IntList
from mapsolve.kernels.dual.redistribution cimport Redistribution

cdef class Trail(Redistribution):
    cdef double fall
    cdef double limit
    cdef IntList trail
    cdef IntList log
    cdef long long *saved_at
    cdef long long epoch
    cdef long long state_count
    cdef long long *variable_of
    cdef long long *node_factors
    cdef long long *queue
    cdef unsigned char *queued
    cdef long long head
    cdef long long tail
    cdef long long clock
    cdef long long *changed_at
    cdef long long *died_at
    cdef long long *updated_at
    cdef double scale(self) noexcept nogil
    cdef void undo(self, long long mark) noexcept nogil
    cdef void decide(self, long long decision) noexcept nogil
    cdef bint propagate(self, double usual_fall) noexcept nogil
    cdef void update_all(self) noexcept nogil

from mapsolve.kernels.base cimport Kernel

cdef class Hungarian(Kernel):
    cdef double *row_duals
    cdef double *column_duals
    cdef double *distances
    cdef long long *column_of
    cdef long long *row_of
    cdef long long *reached_from
    cdef long long *frontier
    cdef double work
    cdef double reduce(self, double* costs, long long size) noexcept nogil

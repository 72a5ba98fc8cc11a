cimport cython
from mapsolve.kernels.base cimport Kernel
from mapsolve.kernels.elimination.blocks cimport Bucket

@cython.final
cdef class Sums(Kernel):
    cdef Bucket bucket
    # The bucket's tables out of the log domain, each relative to its greatest entry; `shift` is the sum of those.
    cdef double *linear
    cdef double shift

    cdef void power_sum(self, double* out, double weight) noexcept nogil
    cdef bint leave_logs(self) noexcept nogil
    cdef double exponentiate(self, double* logs, double* out, long long count, double weight) noexcept nogil
    cdef void multiply_tables(self, double* totals, long long state) noexcept nogil
    cdef void sum_products(self, double* out, double weight) noexcept nogil

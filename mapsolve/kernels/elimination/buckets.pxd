cimport cython
from mapsolve.kernels.base cimport Kernel
from mapsolve.kernels.elimination.blocks cimport Bucket, Tables
from mapsolve.kernels.elimination.planning cimport BucketTree
from mapsolve.kernels.elimination.summing cimport Sums

@cython.final
cdef class Buckets(Kernel):
    cdef BucketTree tree
    cdef Tables tables
    cdef Bucket bucket
    cdef Sums sums
    cdef Kernel arguments
    cdef unsigned char *choices
    cdef long long *choice_start

    cdef long long choice(self, long long step, long long cell) noexcept nogil

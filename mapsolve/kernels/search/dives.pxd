from mapsolve.kernels.base cimport IntList, Kernel

cdef class Dives(Kernel):
    cdef double limit, wanted, slack, bound
    cdef public double work
    cdef long long *path
    cdef double *path_bound
    cdef long long depth
    cdef long long *best
    cdef long long width
    cdef bint found
    cdef object best_array
    cdef public bint logs
    cdef IntList log
    cdef void note(self, long long event, long long item, double number) noexcept nogil
    cdef void begin(self) noexcept nogil
    cdef void keep(self) noexcept nogil
    cdef void take(self, long long choice) noexcept nogil
    cdef void leave(self) noexcept nogil
    cdef void refuse(self, long long choice) noexcept nogil
    cdef long long examine(self, double effort) noexcept nogil
    cdef void offer(self, long long* states, double cost) noexcept nogil
    cdef bint descend(self, double deadline) noexcept nogil
    cdef bint backtrack(self, long long floor) noexcept nogil

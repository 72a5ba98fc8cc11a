from mapsolve.kernels.base cimport Kernel

cdef class Crew(Kernel):
    cdef long long seats
    cdef long long* claims
    cdef long long* unfinished
    cdef long long* dismissed
    cdef void work_on(self, long long share) noexcept nogil
    cdef bint take(self, long long share) noexcept nogil
    cdef void take_others(self, long long seat) noexcept nogil
    cdef void run_phase(self) noexcept nogil
    cdef void assist(self, long long seat) noexcept nogil
    cdef void dismiss(self) noexcept nogil

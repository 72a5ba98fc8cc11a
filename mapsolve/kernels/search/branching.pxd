from mapsolve.kernels.search.trail cimport Trail

cdef class Branching(Trail):
    cdef long long *focus
    cdef long long focus_start
    cdef long long focus_end
    cdef long long *guess
    cdef unsigned char *ordered
    cdef double *usual
    cdef double *trials
    cdef double *gained
    cdef double *expected
    cdef long long *open_at
    cdef long long *reached
    cdef long long open_count
    cdef long long looks
    cdef double next_split
    cdef long long choose(self) noexcept nogil
    cdef void learn(self, long long decision, long long depth, double gain) noexcept nogil
    cdef double usual_fall(self, long long depth) noexcept nogil
    cdef long long smallest_part(self) noexcept nogil

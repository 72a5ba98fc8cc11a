from mapsolve.kernels.search.dives cimport Dives

cdef class Repair(Dives):
    cdef long long client_count, row_count, state_count
    cdef long long *state_start
    cdef long long *variable_of
    cdef double *unary
    cdef long long *option_start
    cdef long long *blocker
    cdef long long *client
    cdef double *cost
    cdef double *fallback
    cdef long long *blocked_start
    cdef long long *blocked
    cdef long long *term_start
    cdef long long *term_row
    cdef double *term_weight
    cdef double *low
    cdef double *high
    cdef double *rates
    cdef double *units
    cdef double *scores
    cdef long long *states
    cdef unsigned char *taken
    cdef long long *served_by
    cdef double *sums
    cdef double hard
    cdef void try_states(self, long long* states) noexcept nogil

cimport cython

from mapsolve.kernels.base cimport Kernel

@cython.final
cdef class Scanner(Kernel):
    cdef unsigned char* text
    cdef long long at, end, token_start
    cdef bint c_comments
    cdef bint starts_comment(self, long long at) noexcept
    cdef inline bint token_ends(self, long long at) noexcept
    cdef void skip_blanks(self) noexcept
    cdef long long next_integer(self) noexcept
    cdef bint take(self, unsigned char byte) noexcept
    cdef long long read_entries(self, double* values, long long count, bint is_log, object forbidden) except -1

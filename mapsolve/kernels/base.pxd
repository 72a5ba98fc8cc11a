cdef extern from *:
    # Call it in a function that also writes something: GCC drops a call that does nothing else.
    void prefetch "__builtin_prefetch"(const void* address) noexcept nogil

cdef enum:
    AHEAD = 96  # How many items before its use a scattered one is prefetched.

cdef long long find_root(long long* leaders, long long item) noexcept nogil

cdef class Stop:
    cdef public bint raised

cdef class Kernel:
    cdef list owned
    cdef Stop stop
    cdef unsigned long long random_state
    cdef double* floats(self, object array) except *
    cdef long long* ints(self, object array) except *
    cdef int* small_ints(self, object array) except *
    cdef unsigned char* flags(self, object array) except *
    cdef double* new_floats(self, long long count) except *
    cdef long long* new_ints(self, long long count) except *
    cdef int* new_small_ints(self, long long count) except *
    cdef unsigned char* new_flags(self, long long count) except *
    cdef bint stopped(self) noexcept nogil
    cdef double uniform(self) noexcept nogil
    cdef long long below(self, long long count) noexcept nogil

cdef class ScopeKernel(Kernel):
    cdef object model
    cdef long long variable_count, factor_count, largest_size, largest_arity
    cdef long long *sizes
    cdef long long *state_start
    cdef long long *scope_start
    cdef long long *scope_vars
    cdef long long *table_of
    cdef long long *table_start
    cdef double *values
    cdef double constant
    cdef long long *use_start
    cdef long long *use_factor
    cdef long long *use_stride
    cdef void load_uses(self) except *
    cdef long long entry_index(self, long long factor, long long* states) noexcept nogil

cdef class ModelKernel(ScopeKernel):
    pass


cdef class IntList:
    cdef long long* items
    cdef long long count, capacity
    cdef bint failed
    cdef bint reserve(self, long long extra) noexcept nogil
    cdef void append(self, long long item) noexcept nogil
    cdef object to_array(self)

cimport cython
from mapsolve.kernels.base cimport ScopeKernel

cdef struct Axis:
    int rank, size

cdef struct Listed:
    int table, arity

cdef enum:
    POOLED = 16  # Messages of up to this many entries keep their place in one array, which spares them `malloc`.

@cython.final
cdef class BucketTree(ScopeKernel):
    cdef long long step_count, most_tables, pooled_entries
    cdef long long *order
    cdef int *step_size
    cdef double *message_size
    # Table t has the axes from axis_start[t] to axis_start[t + 1].
    cdef long long[::1] axis_array
    cdef long long axis_count, axis_room
    cdef bint out_of_memory
    cdef Axis *axes
    cdef long long *axis_start
    # Bucket b takes in the tables from inputs[input_start[b]] to inputs[input_start[b + 1]], messages first.
    cdef Listed *inputs
    cdef int *input_start
    cdef int *bucket
    # While planning: per bucket, a linked list of the tables that widen its message, and the entries that it frees.
    cdef int *first_wide
    cdef int *next_wide
    cdef double *freed_entries
    cdef readonly object bucket_of, message_sizes
    cdef readonly double work, peak_entries, choice_bytes
    cdef readonly long long width
    cdef readonly bint planned

    cdef void list_inputs(self) except *
    cdef long long cell(self, long long step, long long* states) noexcept nogil

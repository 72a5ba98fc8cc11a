cimport cython
from mapsolve.kernels.base cimport Kernel
from mapsolve.kernels.elimination.planning cimport Axis, BucketTree

cdef enum:
    BLOCK = 512  # Entries of a message computed at a time, so that they stay in the first cache.

cdef enum:
    CONSTANT, CONSECUTIVE, SCATTERED  # Where a table's entries for the cells of a block lie.

cdef struct Input:
    double *first     # The table's entry for the block's first cell and the variable's first state.
    double *origin    # Its very first entry.
    long long *strides  # Along the message's axes.
    long long *offsets  # From `first`, for each cell of the block.
    long long state_stride, length
    int pattern, table

@cython.final
cdef class Tables:
    cdef Kernel holder
    cdef double **entries
    cdef double **messages
    cdef double *message_size
    cdef long long step_count
    cdef bint claim(self, long long step) noexcept nogil
    cdef void release(self, long long step, double length) noexcept nogil

@cython.final
cdef class Bucket(Kernel):
    cdef BucketTree tree
    cdef Tables tables
    cdef long long ahead  # AHEAD, or -AHEAD while the steps go backwards.
    cdef double *weights
    cdef double *bias
    cdef double *no_bias
    # The step at hand: its variable's states, its tables, and its message's axes.
    cdef long long step, size, table_count, axis_count, outer_axes, block
    cdef double *state_bias
    cdef Input *inputs
    cdef Axis *axes
    cdef long long *digits
    cdef long long *strides
    cdef long long *offsets
    # Room for a block, for whoever works on it.
    cdef double *totals
    cdef double *spare
    cdef int *cells

    cdef void open(self, long long step) noexcept nogil
    cdef void add_tables(self, double* totals, long long state) noexcept nogil
    cdef void next_block(self) noexcept nogil

from mapsolve.kernels.kinds.kind cimport KindKernel, Split

cdef class Messages(KindKernel):
    cdef long long node_count
    cdef long long *node_start
    cdef long long *node_link_start
    cdef long long *node_links
    cdef long long *layouts
    cdef long long *block_start
    cdef long long *link_start
    cdef long long *link_node
    cdef long long *link_factor
    cdef long long *shift_start
    cdef long long *tuple_start
    cdef long long *index_start
    cdef double *tuple_value
    cdef int *tuple_entry
    cdef int *tuple_index
    cdef double *state
    cdef double *totals
    cdef double *marginal
    cdef int *live_columns
    cdef Split parts
    cdef public double work
    cdef int* column(self, long long link) noexcept nogil
    cdef double load(self, long long factor) noexcept nogil
    cdef void fill_marginal(self, long long link) noexcept nogil
    cdef double maximise(self, long long link) noexcept nogil
    cdef double split(self, long long factor, double* scores) noexcept nogil
    cdef double top(self, long long factor) noexcept nogil
    cdef double normalise(self, long long node) noexcept nogil

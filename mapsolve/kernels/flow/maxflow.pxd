from mapsolve.kernels.base cimport Kernel

cdef struct Node:
    double gain
    long long checked_at
    int first_arc, parent_arc, depth
    unsigned char tree, is_active

cdef struct Arc:
    double residual
    int head, next_arc

cdef struct Ring:
    int* items
    long long front, back, capacity

cdef class MaxFlow(Kernel):
    cdef Node* nodes
    cdef Arc* arcs
    cdef double* tail_share
    cdef long long node_count, edge_count, clock
    cdef Ring active, orphans
    cdef void clear(self) noexcept nogil
    cdef void add_edge(self, int tail, int head, double t00, double t01, double t10, double t11) noexcept nogil
    cdef bint maximise(self) noexcept nogil
    cdef bint state(self, long long node) noexcept nogil

from mapsolve.kernels.base cimport Kernel

cdef enum:
    DENSE, BANDED, LINEAR, QUADRATIC  # As in `structure/labelling.py`.

cdef struct Table:
    double* entries
    double least, greatest
    int shape, radius

cdef struct Link:
    int edge, other, table

cdef class LabelGraph(Kernel):
    cdef readonly long long node_count, edge_count, label_count
    cdef long long table_count
    cdef long long most_earlier  # Links of one node to earlier ones.
    cdef double* values
    cdef long long* row_start
    cdef long long* link_start
    cdef Link* links
    cdef double* weights
    cdef Table* tables
    cdef void load_tables(self, object tables) except *
    cdef void load_links(self, object labelling) except *

cdef inline void* own_memory(Kernel owner, long long size) except NULL:
    # Zeros on a page of their own. Processors fetch ahead within a page, which would take another thread's lines.
    cdef unsigned char* memory = owner.new_flags(size + 2 * 4096)
    return memory + (4096 - <size_t> memory % 4096)

cdef inline double* scores_of(LabelGraph graph, long long node) noexcept nogil:
    return graph.values + graph.row_start[node]

cdef inline double pair_value(LabelGraph graph, Link link, long long other_label, long long own_label) noexcept nogil:
    return graph.weights[link.edge] * graph.tables[link.table].entries[other_label * graph.label_count + own_label]

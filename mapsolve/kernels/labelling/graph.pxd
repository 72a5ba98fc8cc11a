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
    cdef double* values
    cdef long long* row_start
    cdef long long* link_start
    cdef Link* links
    cdef double* weights
    cdef Table* tables
    cdef void load_tables(self, object tables) except *
    cdef void load_links(self, object labelling) except *

cdef inline double* scores_of(LabelGraph graph, long long node) noexcept nogil:
    return graph.values + graph.row_start[node]

cdef inline double pair_value(LabelGraph graph, Link link, long long other_label, long long own_label) noexcept nogil:
    return graph.weights[link.edge] * graph.tables[link.table].entries[other_label * graph.label_count + own_label]

from mapsolve.kernels.base cimport Kernel
from mapsolve.kernels.labelling.graph cimport LabelGraph
from mapsolve.kernels.labelling.sweeps cimport Sweeps

cdef class Residuals(Kernel):
    cdef LabelGraph graph
    cdef Sweeps sweeps
    cdef double* belief
    cdef double* source  # With a row of -inf on either side.
    cdef double* messages  # One row for each earlier neighbour of the node last loaded.
    cdef double best
    cdef void load(self, long long node) noexcept nogil
    cdef void transform(self, long long edge, long long table, double* out) noexcept nogil
    cdef double left_of_edge(self, long long node, long long slot, long long other_label, long long own_label) noexcept nogil

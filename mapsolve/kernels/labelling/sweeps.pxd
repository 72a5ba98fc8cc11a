from mapsolve.kernels.base cimport Kernel
from mapsolve.kernels.labelling.graph cimport LabelGraph
from mapsolve.kernels.vectors cimport p_lanes

cdef struct Rows:  # One thread's own.
    p_lanes belief, message
    float* source  # This and `spare` have a row of NO_LABEL on either side.
    float* spare
    float* lane_numbers  # 0, 1, 2 and so on.
    long long* hull
    double* borders

cdef struct Course:
    long long first, last
    bint backward
    float share
    bint in_place
    long long* states  # Where to write a rounding, or NULL.

cdef class Sweeps(Kernel):
    cdef LabelGraph graph
    cdef readonly long long width
    cdef double unit
    cdef float* scores
    cdef float* shifts
    cdef float* strengths
    cdef float* tables
    cdef float* new_rows(self, long long count) except *
    cdef void load_tables(self) noexcept nogil
    cdef void load_strengths(self) noexcept nogil
    cdef void load_scores(self, long long node) noexcept nogil

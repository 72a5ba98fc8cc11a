from mapsolve.kernels.base cimport Kernel

cdef float* singles(Kernel owner, object array) except *
cdef float* new_singles(Kernel owner, long long count) except *
cdef void add_product(
    float* sums, float* weights, long long row_step, long long step, float* rows, long long count, long long width
) noexcept nogil
cdef void fill_gram(
    float* gram, long long stride, float* vectors, float* transposed, long long count, long long rank, bint whole
) noexcept nogil
cdef void moments(float* first, float* second, long long length, float* result) noexcept nogil

from mapsolve.kernels.base cimport Kernel

cdef class Triangles(Kernel):
    cdef readonly long long count
    cdef readonly object rows, forces
    cdef int* corners
    cdef int* entries
    cdef float* signs
    cdef float* multipliers
    cdef float* force
    cdef float* penalties
    cdef float* stiffness
    cdef double push(self, float* gram, float* weights, float pace) noexcept nogil

cdef extern from *:
    """
    #ifdef _MSC_VER
    #include <immintrin.h>
    #define __builtin_ctzll _tzcnt_u64
    #endif
    """
    int lowest_bit "__builtin_ctzll"(unsigned long long word) noexcept nogil  # The word must not be 0.

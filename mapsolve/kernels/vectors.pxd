# Vector instructions for kernels, in a wheel that still runs on any CPU of its platform.
#
# A `@cfunc` whose return type is `wide_void` is compiled twice, each time with all that it calls in its module
# inlined: for the platform's baseline, and for 256-bit floating point with fused multiply-add (and popcount). One is
# chosen when the module loads, and the two may round differently. It must be a function and not a method, so pass it
# the kernel. This needs GCC and glibc on x86-64; elsewhere, and under the sanitiser, the type is plain `void`.
#
# Compilers vectorise a loop along an array by themselves, but seldom keep a short array of sums in registers. For
# that, `lanes` is `LANES` floats (8, 4 or 1) side by side. Cast any float pointer to `p_lanes`, start a sum from
# `NO_LANES`, and use + - * between lanes, or with a `cython.float`; `greater` is the maximum of each lane.
# Declare every variable that holds lanes.
# `double_lanes` is the same for `DOUBLE_LANES` doubles.

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 8 && !defined(__SANITIZE_ADDRESS__)
    #define MAPSOLVE_WIDE __attribute__((flatten, target_clones("fma", "default")))
    #define MAPSOLVE_LANES 8
    #pragma GCC diagnostic ignored "-Wpsabi"  /* Lanes pass only between functions of one module. */
    #elif defined(__GNUC__)
    #define MAPSOLVE_WIDE
    #define MAPSOLVE_LANES 4
    #else
    #define MAPSOLVE_WIDE
    #define MAPSOLVE_LANES 1
    #endif
    #if MAPSOLVE_LANES > 1
    typedef float mapsolve_lanes __attribute__((vector_size(4 * MAPSOLVE_LANES), aligned(4), may_alias));
    typedef double mapsolve_double_lanes __attribute__((vector_size(4 * MAPSOLVE_LANES), aligned(8), may_alias));
    #else
    typedef float mapsolve_lanes;
    typedef double mapsolve_double_lanes;
    #endif
    static CYTHON_INLINE mapsolve_lanes mapsolve_greater(mapsolve_lanes first, mapsolve_lanes second) {
        float a[MAPSOLVE_LANES], b[MAPSOLVE_LANES];
        *(mapsolve_lanes*)a = first, *(mapsolve_lanes*)b = second;
        #pragma GCC unroll 1  /* As a loop this becomes one instruction; unrolled first, it stays one per lane. */
        for (int lane = 0; lane < MAPSOLVE_LANES; lane++) a[lane] = a[lane] > b[lane] ? a[lane] : b[lane];
        return *(mapsolve_lanes*)a;
    }
    """
    ctypedef void wide_void "MAPSOLVE_WIDE void"
    ctypedef float lanes "mapsolve_lanes"
    ctypedef double double_lanes "mapsolve_double_lanes"
    const lanes NO_LANES "((mapsolve_lanes){0})"
    lanes greater "mapsolve_greater"(lanes first, lanes second) noexcept nogil
    enum:
        LANES "MAPSOLVE_LANES"
        DOUBLE_LANES "((MAPSOLVE_LANES + 1) / 2)"

ctypedef lanes* p_lanes
ctypedef double_lanes* p_double_lanes

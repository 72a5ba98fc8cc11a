# Rounding upwards, for bounds that must hold in floating point.

cdef inline double above(double rounded) noexcept nogil:
    # At least the exact result of the one addition or product that gave this number.
    return max(rounded * (1 + 2.220446049250313e-16), rounded * (1 - 2.220446049250313e-16))

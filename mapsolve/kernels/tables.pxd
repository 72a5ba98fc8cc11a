# A sum with what rounding has lost from it, so that long ones stay accurate.
cdef struct Sum:
    double total, lost

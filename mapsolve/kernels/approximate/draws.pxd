cdef long long pick(double* weights, long long count, double uniform) noexcept nogil
cdef long long pick_by_logs(double* logs, long long count, double uniform) noexcept nogil

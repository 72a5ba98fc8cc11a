from mapsolve.kernels.base cimport ScopeKernel

cdef struct Live:
    long long *count   # Per variable.
    long long *states  # From each variable's `state_start` on.

# One variable of a scope: its position, and how many states the earlier ones have.
cdef struct Place:
    long long slot, offset

cdef struct Span:
    double least, greatest  # No finite value lies outside them.
    bint has_zeros

# Arrays with a number per state of each variable of the scope, end to end; -inf marks a dead state.
cdef struct Split:
    double *scores     # Given. The factor's value plus these scores is at most the top plus the `shares`,
    double *shares     # whose maximum is 0 for each variable,
    double *losses     # and at most the top plus any one of the `losses`.
    long long *choice  # Per variable: an assignment at or near the top.
    double tension     # From 0 to 1: about the share of live assignments that the shares overrate. 0 if none.


cdef class Kind(ScopeKernel):
    cdef long long most_states
    cdef double work  # What `split` takes beyond a few passes over the states, in about nanoseconds.

    cdef double* block(self, long long factor) noexcept nogil
    cdef long long* scope(self, long long factor) noexcept nogil
    cdef long long arity(self, long long factor) noexcept nogil
    cdef long long state_count(self, long long factor) noexcept nogil
    cdef long long free_state_count(self, long long factor, Live live) noexcept nogil
    cdef long long copy_live(self, long long variable, Live live, double* source, long long width, double* out) noexcept nogil
    cdef double normalise(self, long long factor, Split* split) noexcept nogil

    cdef double value(self, long long factor, long long* states) noexcept nogil
    cdef Span span(self, long long factor) noexcept nogil
    cdef bint mark_values(self, long long factor, unsigned char* marks) noexcept nogil
    cdef bint is_constant(self, long long factor, Live live) noexcept nogil
    cdef long long restricted_room(self, long long factor, Live live) noexcept nogil
    cdef void restrict(self, long long factor, Live live, double* out) noexcept nogil
    cdef double least_gain(self, long long factor, Place place, long long rival, long long state) noexcept nogil
    cdef double split(self, long long factor, Split* split) noexcept nogil
    cdef long long tally_room(self, long long factor) noexcept nogil
    cdef void count(self, long long factor, long long* states, double* tally) noexcept nogil
    cdef void move(self, long long factor, Place place, long long old, long long* states, double* tally) noexcept nogil
    cdef void add_line(self, long long factor, Place place, long long* states, double* tally, double hard, double* out) noexcept nogil


cdef class KindKernel(ScopeKernel):
    cdef long long *table_kinds  # NULL if all are plain tables.
    cdef double *weights         # NULL if all are 1.
    cdef void **handlers
    cdef long long most_states
    cdef long long *states_before  # Per slot of `scope_vars`.

    cdef Place place_of(self, long long use) noexcept nogil
    cdef void* handler(self, long long factor) noexcept nogil
    cdef double value_at(self, long long factor, long long* states) noexcept nogil

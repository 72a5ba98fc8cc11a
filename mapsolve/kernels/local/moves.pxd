from mapsolve.kernels.kinds.kind cimport KindKernel

# How a factor's gains are kept: by rows, through its entry's index, by counting literals, or not at all.
cdef enum:
    PAIR, WIDE, CLAUSE, COMPACT

# A pair factor, seen from one of its variables: `rows` has a row of the other's states for each of its own.
cdef struct Pair:
    double *rows
    int other, factor

# Numbers in no order, each with its place in the list or -1.
cdef struct Bag:
    long long *items
    long long *places
    long long count

cdef inline void put(Bag* bag, long long item) noexcept nogil:
    if bag.places[item] < 0:
        bag.places[item], bag.items[bag.count] = bag.count, item
        bag.count += 1

cdef inline void discard(Bag* bag, long long item) noexcept nogil:
    cdef long long place = bag.places[item]
    if place >= 0:
        bag.count -= 1
        bag.items[place] = bag.items[bag.count]
        bag.places[bag.items[place]] = place
        bag.places[item] = -1


cdef class Moves(KindKernel):
    cdef long long *states
    cdef long long *best_states
    cdef double *local
    cdef double *scratch
    cdef double *floors
    cdef double *emphasis
    cdef double hard, least_gain, value, best_value
    cdef public double work
    cdef long long *shapes
    cdef long long *pair_start
    cdef Pair *pairs
    cdef long long *wide_start
    cdef long long *wide_uses
    cdef long long *compact_start
    cdef long long *compact_uses
    cdef long long *watch_start
    cdef long long *watched
    cdef long long *entry
    cdef long long *unmatched
    cdef long long *lone
    cdef long long *tally_start
    cdef double *tallies
    cdef bint stirring
    cdef Bag stirred

    cdef Bag new_bag(self, long long count) except *
    cdef void reset(self) noexcept nogil
    cdef void add_factor(self, long long factor, double weight) noexcept nogil
    cdef double* line(self, long long variable) noexcept nogil
    cdef long long best_other(self, long long variable, double* gain) noexcept nogil
    cdef void move(self, long long variable, long long state) noexcept nogil
    cdef void keep_if_best(self, double value) noexcept nogil

# Counters that threads share. A load sees all that was written before the store or addition whose value it reads.
cdef extern from *:
    """
    #ifdef _MSC_VER
    #include <intrin.h>
    __declspec(dllimport) int __stdcall SwitchToThread(void);
    #define mapsolve_load(at) _InterlockedOr64(at, 0)
    #define mapsolve_store(at, value) _InterlockedExchange64(at, value)
    #define mapsolve_add(at, value) _InterlockedExchangeAdd64(at, value)
    #define sched_yield SwitchToThread
    #else
    #include <sched.h>
    #define mapsolve_load(at) __atomic_load_n(at, __ATOMIC_ACQUIRE)
    #define mapsolve_store(at, value) __atomic_store_n(at, value, __ATOMIC_RELEASE)
    #define mapsolve_add(at, value) __atomic_fetch_add(at, value, __ATOMIC_ACQ_REL)
    #endif
    """
    long long atomic_load "mapsolve_load"(long long* at) noexcept nogil
    void atomic_store "mapsolve_store"(long long* at, long long value) noexcept nogil
    long long atomic_add "mapsolve_add"(long long* at, long long value) noexcept nogil  # Returns the old value.
    void sched_yield() noexcept nogil

#include "base/cpu.h"

#include <stdatomic.h>

#include "base/str.h"

static bool detect(void)
{
#if NL_HAVE_AVX2
    return !nl_str_equal(getenv("NILAS_SIMD"), "off") && __builtin_cpu_supports("avx2") &&
           __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("pclmul");
#else
    return false;
#endif
}

bool nl_cpu_has_avx2(void)
{
    enum { NOT_YET_KNOWN, ABSENT, PRESENT };
    static atomic_int known;
    int state = atomic_load_explicit(&known, memory_order_relaxed);
    if (state == NOT_YET_KNOWN) {
        state = detect() ? PRESENT : ABSENT;
        atomic_store_explicit(&known, state, memory_order_relaxed);
    }
    return state == PRESENT;
}

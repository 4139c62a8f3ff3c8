/* Choosing vector code at run time. Each AVX2 function has a portable twin with the same results. */
#ifndef NL_BASE_CPU_H
#define NL_BASE_CPU_H

#include <stdbool.h>

#if defined(__x86_64__)
#define NL_HAVE_AVX2 1
#define NL_TARGET_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt,pclmul")))
#else
#define NL_HAVE_AVX2 0
#endif

/* Whether NL_TARGET_AVX2 functions may run. NILAS_SIMD=off in the environment makes it false. */
bool nl_cpu_has_avx2(void);

#endif

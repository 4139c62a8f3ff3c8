/* Floats of 16 bits, which Iceberg lacks and every float holds exactly. */
#ifndef NL_ARROW_HALF_H
#define NL_ARROW_HALF_H

#include <math.h>
#include <stdint.h>

static inline float nl_float_from_half(uint16_t half)
{
    int exponent = half >> 10 & 31;
    int fraction = half & 1023;
    float size = exponent ? ldexpf((float)(fraction + 1024), exponent - 25) : ldexpf((float)fraction, -24);
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return half >> 15 ? -size : size;
}

#endif

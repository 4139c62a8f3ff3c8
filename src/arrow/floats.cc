#include "arrow/floats.h"

#include <charconv>
#include <fast_float/fast_float.h>

template <typename Real> static const char *read_real(const char *begin, const char *end, Real *out)
{
    auto result = fast_float::from_chars(begin, end, *out);
    return result.ec == std::errc::invalid_argument ? nullptr : result.ptr;
}

template <typename Real> static char *write_real(char *begin, char *end, Real value, bool scientific)
{
    auto format = scientific ? std::chars_format::scientific : std::chars_format::fixed;
    return std::to_chars(begin, end, value, format).ptr;
}

const char *nl_floats_read_double(const char *begin, const char *end, double *out)
{
    return read_real(begin, end, out);
}

const char *nl_floats_read_float(const char *begin, const char *end, float *out)
{
    return read_real(begin, end, out);
}

char *nl_floats_write_double(char *begin, char *end, double value, bool scientific)
{
    return write_real(begin, end, value, scientific);
}

char *nl_floats_write_float(char *begin, char *end, float value, bool scientific)
{
    return write_real(begin, end, value, scientific);
}

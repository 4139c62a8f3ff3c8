/* The C face of fast_float and of the C++ library's shortest printing. Private to arrow/text.h. */
#ifndef NL_ARROW_FLOATS_H
#define NL_ARROW_FLOATS_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* These return the end of what they read, or NULL. */
const char *nl_floats_read_double(const char *begin, const char *end, double *out);
const char *nl_floats_read_float(const char *begin, const char *end, float *out);
/* These return the end of what they wrote. */
char *nl_floats_write_double(char *begin, char *end, double value, bool scientific);
char *nl_floats_write_float(char *begin, char *end, float value, bool scientific);

#ifdef __cplusplus
}
#endif

#endif

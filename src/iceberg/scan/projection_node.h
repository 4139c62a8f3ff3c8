/* The tree behind nl_projection. Private to project.c and evidence.c. */
#ifndef NL_ICEBERG_SCAN_PROJECTION_NODE_H
#define NL_ICEBERG_SCAN_PROJECTION_NODE_H

#include "iceberg/scan/project.h"

typedef enum method {
    AS_STORED,
    RELABEL, /* The same bytes under another type. */
    CAST,
    TO_MICROS,  /* From nanoseconds, rounding down as the writers of INT96 expect. */
    TO_NEAREST, /* From longs to doubles. */
    NEST,
    UNSHRED,
    CONSTANT,
    NUMBERED /* first + step * position, for the rows where the file stores no value. */
} method;

struct nl_projection {
    method method;
    const nl_field *field;
    const nl_field *stored; /* In the reader's schema; NULL when the file lacks it. */
    size_t index;           /* Among the children of the column that is read for the parent. */
    nl_projection *children;
    const nl_column *constant; /* One row. */
    int64_t first;
    int64_t step;
};

#endif

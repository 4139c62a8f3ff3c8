/* The least and greatest values of what is written. Private to formats/parquet/. */
#ifndef NL_FORMATS_PARQUET_BOUNDS_H
#define NL_FORMATS_PARQUET_BOUNDS_H

#include "formats/parquet/shred.h"

/* Starts as {0}. */
typedef struct nl_pq_bounds {
    bool known;
    nl_buf lower; /* As stored. */
    nl_buf upper;
    bool lower_shortened;
    bool upper_shortened;
    int64_t nan_count;
} nl_pq_bounds;

/* These are false when memory ran out. */
bool nl_pq_bounds_find(const nl_pq_node *leaf, const nl_pq_values *values, size_t max_bytes,
                       nl_pq_bounds *bounds);
bool nl_pq_bounds_widen(const nl_pq_node *leaf, nl_pq_bounds *bounds, const nl_pq_bounds *by);
void nl_pq_bounds_free(nl_pq_bounds *bounds);

#endif

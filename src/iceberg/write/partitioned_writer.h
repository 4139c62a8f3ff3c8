/* Rows into data files of a table's default partition spec.
 *
 * The first partition met is written as its rows arrive, unless it proves to have few of them. Rows of the
 * others are sorted by partition and set aside, on disk once they pass the memory budget, and are written at
 * the end on all cores. So each partition gets as few files as its size allows, and memory does not depend on
 * how many there are. Within a partition, rows keep their order. */
#ifndef NL_ICEBERG_WRITE_PARTITIONED_WRITER_H
#define NL_ICEBERG_WRITE_PARTITIONED_WRITER_H

#include "arrow/stream.h"
#include "iceberg/write/file_writer.h"

#define NL_MAX_WRITE_PARTITIONS 100000

/* Drains `rows`, whose schema has the table's field ids and types, and appends the new files to `out`.
 * File names begin with `stem`; NULL draws one. */
nilas_status nl_write_rows(const nl_write_target *target, nl_stream *rows, const char *stem,
                           nl_data_files *out, nilas_error *err);

/* The struct member with this id, to release; or NULL. It is null wherever a struct around it is. */
nl_column *nl_source_column(const nl_field *field, const nl_column *column, int32_t id);

#endif

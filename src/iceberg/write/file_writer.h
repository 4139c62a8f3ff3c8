/* Parquet files of one partition, each described as a manifest needs it. One thread at a time. */
#ifndef NL_ICEBERG_WRITE_FILE_WRITER_H
#define NL_ICEBERG_WRITE_FILE_WRITER_H

#include "base/map.h"
#include "formats/parquet/writer.h"
#include "iceberg/manifest/manifest.h"

/* Where and how a table's new files are written. All is borrowed. */
typedef struct nl_write_target {
    nl_ctx *ctx;
    const nl_metadata *metadata;
    nl_writes *writes;
    const char *folder; /* The table's; files go in its data/ folder, unless a property says otherwise. */
    nl_parquet_remains *remains; /* Of an earlier try, and for a later one; or NULL. Not with partitions. */
    nl_puts *puts; /* If set, nl_write_rows() leaves its last uploads there, for the caller to wait for. */
} nl_write_target;

/* Set the first group of members, zero the rest, and end with nl_file_writer_free(). */
typedef struct nl_file_writer {
    const nl_write_target *target;
    const nl_field *schema;
    const char *stem;   /* Files are STEM-00000.parquet and so on, which sort as they were written. */
    nl_data_file model; /* What all the files share: content, spec, partition, referenced file. */
    bool among_others;  /* Which keep the other threads busy. */
    bool one_file;      /* However large it gets. */
    nl_puts *puts;      /* Where files may finish in the background, or NULL. */

    nl_data_files files; /* Those finished so far. */
    char *path;
    nl_sink *sink;
    nl_parquet_writer *parquet;
    nl_field *stored; /* What the open file has of `schema`; NULL for all of it. */
    nl_map metrics_modes;
} nl_file_writer;

/* What a table that nilas creates starts with: Parquet's newer encodings, and a request to Spark not to use
 * its vectorised reader, which lacks them before Iceberg 1.11. NULL when memory ran out. */
json_t *nl_new_table_properties(void);
/* The size at which a data file ends: the table's write.target-file-size-bytes. */
int64_t nl_target_file_bytes(const nl_metadata *metadata);

/* The path of a new data or delete file as metadata stores it, for free(). NULL when memory ran out. */
char *nl_write_target_path(const nl_write_target *target, const char *stem, const char *ending);

nilas_status nl_file_writer_add(nl_file_writer *writer, const nl_column *batch, nilas_error *err);
/* When the rows have failed, and not the writer: keeps what it was given in the target's remains. */
void nl_file_writer_leave_remains(nl_file_writer *writer);
/* Ends the open file, if there is one. */
nilas_status nl_file_writer_finish(nl_file_writer *writer, nilas_error *err);
void nl_file_writer_free(nl_file_writer *writer);

/* Appends copies of all of `from`. False when memory ran out. */
bool nl_data_files_add_all(nl_data_files *files, const nl_data_files *from);

#endif

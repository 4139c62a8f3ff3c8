/* Writing Parquet files as the Iceberg specification lays them out. One thread at a time uses a writer;
 * row groups are encoded on the pool while the caller produces more. */
#ifndef NL_FORMATS_PARQUET_WRITER_H
#define NL_FORMATS_PARQUET_WRITER_H

#include "arrow/column.h"
#include "formats/codec.h"
#include "io/file.h"

typedef enum nl_bloom_wish {
    NL_BLOOM_NEVER,
    NL_BLOOM_IF_USEFUL, /* Not where a dictionary or bounds do as well. */
    NL_BLOOM_ALWAYS
} nl_bloom_wish;

/* A leaf by which rows are looked up. It gets a column index, and every leaf an offset index. */
typedef struct nl_parquet_lookup {
    int32_t id;
    nl_bloom_wish bloom;
    double false_rate;      /* Of its Bloom filters; above 0 and below 1. */
    int64_t distinct_count; /* The most that a row group is expected to hold, or 0. */
} nl_parquet_lookup;

typedef struct nl_parquet_remains nl_parquet_remains;

typedef struct nl_parquet_options {
    nl_codec codec;
    int level;          /* 0 is the usual one: 1 for zstd. */
    size_t group_rows;  /* A row group ends at this many rows, */
    size_t group_bytes; /* or at about this many bytes before encoding. */
    size_t page_bytes;  /* Before compression. */
    size_t bound_bytes; /* Longer string and binary bounds are shortened, and stay bounds. */
    /* Only the plain and dictionary encodings, which give larger files but suit the oldest readers. */
    bool v1_encodings;
    size_t page_rows;                 /* A page ends at about this many, if that is not 0, */
    size_t short_page_bytes;          /* and likewise at this size, where that costs little compression. */
    const nl_parquet_lookup *lookups; /* Copied. */
    size_t lookup_count;
    bool one_group_ahead;        /* Else enough are encoded at once to keep all threads busy. */
    size_t bloom_bytes;          /* The most that one Bloom filter takes. */
    nl_parquet_remains *remains; /* See remains.h; borrowed, or NULL. */
} nl_parquet_options;

/* zstd at level 1. */
nl_parquet_options nl_parquet_defaults(void);
/* A value of Iceberg's write.parquet.compression-codec. NILAS_INVALID lists the choices. */
nilas_status nl_parquet_codec_parse(const char *name, nl_codec *out, nilas_error *err);

typedef struct nl_parquet_metrics {
    const nl_field *field; /* A leaf of the writer's copy of the schema; a variant's have no id. */
    bool repeated;         /* It lies in a list or a map, where Iceberg keeps no counts or bounds. */
    int64_t stored_bytes;
    int64_t value_count; /* Nulls and NaN included. */
    int64_t null_count;
    int64_t nan_count; /* -1 unless float or double. */
    nl_value lower;    /* Null when there is none. Never NaN. */
    nl_value upper;
} nl_parquet_metrics;

/* Borrowed from the writer. */
typedef struct nl_parquet_summary {
    int64_t rows;
    int64_t file_bytes;
    const nl_parquet_metrics *leaves;
    size_t leaf_count;
    const int64_t *split_offsets;
    size_t group_count;
} nl_parquet_summary;

typedef struct nl_parquet_writer nl_parquet_writer;

/* Copies `schema`, and writes the ids that it has. Borrows `sink`, which must be empty; the caller
 * finishes and closes it. `options` may be NULL. */
nilas_status nl_parquet_writer_open(nl_ctx *ctx, const nl_field *schema, const nl_parquet_options *options,
                                    nl_sink *sink, nl_parquet_writer **out, nilas_error *err);
/* Retains `batch` until it is encoded. A null in a required field is NILAS_INVALID, from this call or a
 * later one. After any failure, only free the writer. */
nilas_status nl_parquet_write(nl_parquet_writer *writer, const nl_column *batch, nilas_error *err);
/* Hands all rows so far to the sink, in whole row groups. */
nilas_status nl_parquet_writer_flush(nl_parquet_writer *writer, nilas_error *err);
/* An estimate of the file's size if it were finished now. */
uint64_t nl_parquet_writer_size(const nl_parquet_writer *writer);
/* Flushes and writes the footer. `out` may be NULL. */
nilas_status nl_parquet_writer_finish(nl_parquet_writer *writer, nl_parquet_summary *out, nilas_error *err);
void nl_parquet_writer_free(nl_parquet_writer *writer);

#endif

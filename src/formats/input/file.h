/* One of the user's files: where it is, how it is written, and what its values are like. */
#ifndef NL_FORMATS_INPUT_FILE_H
#define NL_FORMATS_INPUT_FILE_H

#include "formats/csv/csv.h"
#include "formats/input.h"
#include "formats/input/bytes.h"
#include "formats/jsonl/jsonl.h"
#include "formats/parquet/reader.h"

typedef enum nl_input_format {
    NL_INPUT_EMPTY,
    NL_INPUT_CSV,
    NL_INPUT_JSON,
    NL_INPUT_PARQUET
} nl_input_format;

typedef struct nl_input_file {
    char *name;                   /* Its location, or "standard input". */
    int spool_fd;                 /* The scratch copy of a pipe, or -1. */
    struct nl_input_piece *piece; /* What it is, if it is part of a stream. */
    bool unwrapped;               /* The rows of its events are in `spool_fd`, which all files then share, */
    uint64_t spool_offset;        /* from here. */
    uint64_t size;
    nl_file *fetched; /* A remote file with what has come of it, or NULL; see fetch.h. */
    /* From folders such as day=2024-05-01 between the one that was named and the file. */
    nl_names folder_keys;
    nl_names folder_values;

    nl_input_format format;
    const char *encoding; /* NULL for UTF-8. */
    bool encoding_guessed;
    uint64_t start; /* Of the rows, in the decoded text. */
    nl_csv_layout csv;
    nl_jsonl_layout json;
    nl_field *parquet_schema;
    nl_names parquet_remarks;

    nl_guess guess;
    nl_guess folder_guess; /* A member for each key. */
    bool surveyed;         /* `guess` and `rows` are of the whole file. */
    uint64_t rows;
    nl_csv_tally tally; /* Of the latest pass. */
} nl_input_file;

/* The files of one input, and what the user said about them. */
typedef struct nl_input_files {
    nl_ctx *ctx;
    nl_input_options options;
    nl_text_settings settings;
    nl_field *types; /* --types, or NULL. */
    NL_VEC(nl_input_file) list;
    uint64_t size;
} nl_input_files;

/* settings.c: fills `settings` and `types` from `options`. */
nilas_status nl_input_parse_options(nl_input_files *files, nilas_error *err);

/* list.c: adds a file, the files of a folder in the order of their names, or a copy of a pipe. */
nilas_status nl_input_list(nl_input_files *files, const char *location, nilas_error *err);
/* The format that a name such as "a.csv.gz" claims, or NL_INPUT_EMPTY. `out_delimiter` may be NULL. */
nl_input_format nl_input_format_of_name(const char *name, uint8_t *out_delimiter);
nilas_status nl_input_file_open(nl_ctx *ctx, const nl_input_file *file, nl_file **out, nilas_error *err);
nilas_status nl_input_file_open_text(nl_ctx *ctx, const nl_input_file *file, nl_input_bytes **out,
                                     nilas_error *err);

/* unwrap.c: puts a scratch file of JSON rows in the place of each file of events, line for line, and adds the
 * types that the events declare. */
nilas_status nl_input_unwrap_events(nl_input_files *files, nilas_error *err);

/* examine.c: finds the format and the dialect, and guesses types from the first rows. Different files may
 * be examined at once. */
nilas_status nl_input_examine(const nl_input_files *files, nl_input_file *file, nilas_error *err);
/* Opens a Parquet file with its values as its writer meant them. `remarks` may be NULL. */
nilas_status nl_input_file_open_parquet(const nl_input_files *files, const nl_input_file *file,
                                        nl_names *remarks, nl_parquet_reader **out, nilas_error *err);
/* After bytes that are not UTF-8: settles on Windows-1252 and examines the file again, or fails. */
nilas_status nl_input_reconsider_encoding(const nl_input_files *files, nl_input_file *file, nilas_error *err);
/* The line that holds an offset of the decoded text. It reads the file that far; 0 if that fails. */
uint64_t nl_input_line_of(nl_ctx *ctx, const nl_input_file *file, uint64_t offset);
/* Puts the file and the line before the message; or replaces it, if a compressed file proves damaged. */
void nl_input_blame(nl_ctx *ctx, const nl_input_file *file, uint64_t offset, nilas_error *err);
/* Forgets what nl_input_examine() found. */
void nl_input_file_forget(nl_input_file *file);

#endif

/* Users' files as one stream of rows: CSV, TSV, JSON Lines and Parquet; text in any encoding, plain or
 * compressed with gzip or zstd; files, folders, pipes and "-". Columns are matched between files by name,
 * ignoring order, case and padding, and one that a file lacks is null there.
 *
 * Types are guessed from the first rows, and a later value may contradict the guess. The stream then fails,
 * having worked out the types that fit all the input, and the caller starts again:
 *
 *     do {
 *         status = nl_input_read(input, &stream, err);
 *         ... consume and close the stream; on failure, undo what was written ...
 *     } while (status != NILAS_OK && nl_input_widened(input));
 *
 * Pipes are kept in a scratch file for that. One thread at a time uses an input. */
#ifndef NL_FORMATS_INPUT_H
#define NL_FORMATS_INPUT_H

#include "arrow/stream.h"
#include "base/ctx.h"

/* The `doc` of a string field that is one only because it has had no value. */
#define NL_INPUT_UNTYPED "nilas: no type yet"

/* {0} detects everything. The strings are as the user typed them. All is borrowed until the input closes. */
typedef struct nl_input_options {
    const char *types;       /* --types: `COL:TYPE,...`. Naming a column that no file has is an error. */
    const char *delimiter;   /* --delimiter: one character, "tab", `\t` or "none". */
    const char *encoding;    /* --encoding: any name that iconv knows. */
    const char *null_text;   /* --null: an unquoted CSV field that means NULL, as an empty one does. */
    const char *date_format; /* --date-format: "dmy", "mdy", "ymd", or a pattern such as "%d/%m/%Y". */
    const char *timezone;    /* --timezone: the zone of timestamps that have no offset. */
    const char *decimal;     /* --decimal: the decimal mark, "." or ",". */
    const char *header;      /* --header: the number of the line that names the columns, or "none". */
    const char *footer;      /* --footer: how many lines at the end are no rows. */
    const char *quote;       /* --quote: one character, or "none". */
    const char *escape;      /* --escape: one character, or "none". */
    const char *comment;     /* --comment: what the lines to pass over begin with. */
    bool ragged;             /* --ragged: rows may have fewer or more fields than the header. */
    /* The schema of the table that the rows are for, or NULL. A column that matches one of its columns
     * takes that name and type, and a value that does not fit is an error. Columns that only the table has
     * are not added. */
    const nl_field *table;
    /* The table may change (--evolve): its int and decimal columns widen when a value needs it, its float
     * columns for a Parquet file's doubles, and its whole numbers become others for a fraction. */
    bool evolve;
    /* If set, a field of `table` that is marked NL_INPUT_UNTYPED takes the type of its values, if this says
     * that the table has none in it. */
    bool (*is_empty)(void *arg, const nl_field *field);
    void *is_empty_arg;
    /* --exclude: columns to leave out unparsed, or NULL. Naming one that no file has is an error. */
    const nl_names *exclude;
    /* Rows of a stream (input/pipe.h), which take the place of the one location; or NULL. */
    struct nl_input_piece *piece;

    /* If set, the files hold change events, and the rows are those of envelope/events.h. */
    const struct nl_event_options *events;
    bool pipes_events;     /* For nl_pipe_open(): the pieces will be read with `events`. */
    const char *time_unit; /* --time-unit: "ms", "us" or "ns". */
    bool needs_all_keys;   /* A row of JSON may not lack a key that another has. */
    bool may_be_empty;     /* Files with nothing in them are no error: nl_input_open() then gives NULL. */
} nl_input_options;

typedef struct nl_input nl_input;

/* Lists the files and guesses the types. `options` may be NULL. */
nilas_status nl_input_open(nl_ctx *ctx, const char *const *locations, size_t count,
                           const nl_input_options *options, nl_input **out, nilas_error *err);
/* A pass over all rows, from the first. Close it before the next pass and before the input. Its fields are
 * optional and have no ids; a column with no value at all is a string, marked NL_INPUT_UNTYPED. Errors name
 * the file, the line, the column and the flag that helps. It reports progress in bytes. */
nilas_status nl_input_read(nl_input *input, nl_stream **out, nilas_error *err);
/* Whether the latest pass failed only because the types changed, so that another will get further. */
bool nl_input_widened(const nl_input *input);
/* Whether a pass could fail in that way. */
bool nl_input_may_widen(const nl_input *input);
/* Before the first row of a pass: whether the pass before gave out just `rows` rows, in which this column of
 * the stream had the values that it will have now. */
bool nl_input_repeats(const nl_input *input, size_t column, uint64_t rows);
/* For a caller that has kept such a column: in those rows, it may now be null in place of its values. */
void nl_input_skip_repeated(nl_input *input, size_t column);
void nl_input_close(nl_input *input);

/* Visits, in order, the files that nl_input_open() would read in a folder. `below` is the end of `location`.
 */
typedef nilas_status (*nl_input_member_fn)(void *arg, const char *location, const char *below, uint64_t size,
                                           nilas_error *err);
nilas_status nl_input_each_in_folder(nl_ctx *ctx, const char *folder, nl_input_member_fn visit, void *arg,
                                     nilas_error *err);

#endif

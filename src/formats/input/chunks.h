/* Cutting text files into chunks of whole rows, and parsing those on the pool. The caller's thread reads and
 * cuts; results come back in the order of the file. */
#ifndef NL_FORMATS_INPUT_CHUNKS_H
#define NL_FORMATS_INPUT_CHUNKS_H

#include "base/pool.h"
#include "formats/input/file.h"

/* Starts as {0}, with no file. */
typedef struct nl_chunker {
    nl_input_file *file;
    nl_input_bytes *bytes; /* NULL once the last chunk is out. */
    nl_buf rest;           /* Read, and in no chunk yet. */
    uint64_t offset;
    size_t chunk_bytes;
    size_t tail_bytes; /* The last chunk has at least so many, so that it holds the footer. */
} nl_chunker;

/* A chunk, and what became of it. */
typedef struct nl_chunk_job {
    const nl_input_files *files;
    nl_input_file *file;
    const nl_conversion *plan; /* NULL for a survey. */
    nl_buf buffer;
    nl_chunk chunk;
    uint64_t position; /* In the stored file. */

    nl_column *batch;
    nl_csv_tally tally;
    nl_guess guess;
    uint64_t rows;
    nl_fault fault;
    size_t ascii_bytes; /* At the start of the text, and known to be. */
    bool not_utf8;
} nl_chunk_job;

/* A size at which a chunk stays in cache, and its batch within the memory budget. */
size_t nl_chunk_bytes(const nl_ctx *ctx, size_t field_count);
/* How many jobs to keep in a pipeline. */
size_t nl_chunk_window(const nl_ctx *ctx);

nilas_status nl_chunker_start(nl_chunker *chunker, const nl_input_files *files, nl_input_file *file,
                              size_t chunk_bytes, nilas_error *err);
/* Only while `bytes` is set. The job is for nl_chunk_job_free(). */
nilas_status nl_chunker_next(nl_chunker *chunker, const nl_input_files *files, const nl_conversion *plan,
                             nl_chunk_job **out, nilas_error *err);
void nl_chunker_reset(nl_chunker *chunker);

nilas_status nl_chunk_job_run(void *arg, nilas_error *err);
/* Frees the job if it fails. */
nilas_status nl_chunk_job_push_take(nl_pipeline *pipeline, nl_chunk_job *job, nilas_error *err);
void nl_chunk_job_free(void *arg);
/* Takes in a survey's result, or places its failure, which is `status`. If the text was not UTF-8 but is
 * Windows-1252, it sets *start_over, and the file has been examined anew. */
nilas_status nl_chunk_job_absorb(nl_chunk_job *job, nilas_status status, bool *start_over, nilas_error *err);

/* Guesses from all the rows of a text file. `done_bytes` is the size of the files before it. */
nilas_status nl_input_survey(const nl_input_files *files, nl_input_file *file, uint64_t done_bytes,
                             nilas_error *err);
/* Adds to the guess of a file's first rows the rows from about `offset` on. The rows between are taken to be
 * like the first, which the next pass puts to the test. `row_offset` is 0, or where an earlier row begins. */
nilas_status nl_input_survey_rest(const nl_input_files *files, nl_input_file *file, uint64_t row_offset,
                                  uint64_t offset, uint64_t done_bytes, nilas_error *err);

#endif

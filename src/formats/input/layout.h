/* All that a pass needs: the schema, and each file's plan for reaching it. */
#ifndef NL_FORMATS_INPUT_LAYOUT_H
#define NL_FORMATS_INPUT_LAYOUT_H

#include "formats/input/schema.h"

typedef struct nl_file_plan {
    nl_conversion columns; /* Of a Parquet file, only its `members` count. */
    nl_conversion folders; /* Zero if the file has no folder keys. */
} nl_file_plan;

typedef struct nl_input_layout {
    nl_input_schema schema;
    nl_file_plan *plans; /* One for each file. */
    nl_arena arena;
    NL_VEC(nl_map *) indexes;
} nl_input_layout;

/* `out` borrows from `files`, guesses included, and is to be reset after a failure too. Whether it failed or
 * not, out->schema.premature says if reading all rows first could give a better one. */
nilas_status nl_input_layout_make(const nl_input_files *files, nl_input_layout *out, nilas_error *err);
void nl_input_layout_reset(nl_input_layout *layout);

/* pass.c: the rows of all files. At their end it calls `finish` with NULL. After a failure it calls it with
 * the fault, which the message does not yet place, having stopped its tasks; a status other than NILAS_OK
 * from that replaces the failure. */
typedef struct nl_pass_fault {
    nl_fault fault;
    nl_input_file *file;  /* NULL unless it lies in text. */
    uint64_t row_offset;  /* Where a row begins at or shortly before it; 0 if that is not known. */
    uint64_t rows_before; /* That row, in all files. */
} nl_pass_fault;
typedef nilas_status (*nl_pass_finish_fn)(void *arg, const nl_pass_fault *failure, nilas_error *err);
struct nl_input_repeat;
nilas_status nl_input_pass_open(nl_input_files *files, const nl_input_layout *layout,
                                const struct nl_input_repeat *repeat, nl_pass_finish_fn finish, void *arg,
                                nl_stream **out, nilas_error *err);

/* pass.c: whether the last rows of a long CSV file contradict the guesses, so that a pass would be in vain.
 * It cuts into the file at a line that may be no row, so it is only a hint. */
bool nl_input_end_misfits(const nl_input_files *files, const nl_input_layout *layout, nl_pass_fault *out);

/* notes.c: tells the user of each choice that was made for them and may surprise. */
void nl_input_tell_choices(const nl_input_files *files, const nl_input_layout *layout);

#endif

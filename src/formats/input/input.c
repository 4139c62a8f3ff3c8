/* The life of an input: listed, examined, laid out, and surveyed in full if its guesses prove wrong. */
#include <unistd.h>

#include "formats/input/chunks.h"
#include "formats/input/fetch.h"
#include "formats/input/layout.h"
#include "formats/input/piece.h"
#include "formats/input/repeat.h"

struct nl_input {
    nl_input_files files;
    nl_input_layout layout;
    nl_input_repeat repeat;
    bool laid_out; /* `layout` agrees with the guesses. */
    bool widened;
    bool surveyed_rest;
    bool told;
};

static bool is_surveyed(const nl_input_files *files)
{
    for (size_t i = 0; i < files->list.len; i++) {
        if (!files->list.items[i].surveyed) return false;
    }
    return true;
}

static nilas_status survey_all(nl_input *input, nilas_error *err)
{
    nl_input_files *files = &input->files;
    uint64_t done_bytes = 0;
    input->laid_out &= is_surveyed(files);
    for (size_t i = 0; i < files->list.len; done_bytes += files->list.items[i++].size)
        NL_TRY(nl_input_survey(files, &files->list.items[i], done_bytes, err));
    return NILAS_OK;
}

/* After a value that did not fit. The first time, what lies before it is not read again: a guessed type
 * refuses every value that would change it, so the next pass finds any such, and all is surveyed then. A
 * table's types take what they can hold, and so must be widened by all values. */
static nilas_status survey_after(nl_input *input, const nl_pass_fault *failure, nilas_error *err)
{
    nl_input_files *files = &input->files;
    nl_input_file *file = failure->file;
    if (input->surveyed_rest || files->options.table || !file || file->surveyed)
        return survey_all(input, err);
    input->surveyed_rest = true;
    input->laid_out = false;
    uint64_t done_bytes = 0;
    for (nl_input_file *at = files->list.items; at < files->list.items + files->list.len;
         done_bytes += at++->size) {
        if (at == file)
            NL_TRY(nl_input_survey_rest(files, file, failure->row_offset, failure->fault.offset, done_bytes,
                                        err));
        if (at > file) NL_TRY(nl_input_survey(files, at, done_bytes, err));
    }
    return NILAS_OK;
}

static nilas_status lay_out(nl_input *input, nilas_error *err)
{
    while (!input->laid_out) {
        nl_input_layout_reset(&input->layout);
        if (input->files.options.piece)
            NL_TRY(nl_input_piece_recall(&input->files, input->files.list.items, err));
        nilas_status status = nl_input_layout_make(&input->files, &input->layout, err);
        input->laid_out = status == NILAS_OK;
        if (input->layout.schema.premature && !is_surveyed(&input->files)) status = survey_all(input, err);
        NL_TRY(status);
    }
    if (input->layout.schema.fields->child_count || input->files.options.table) return NILAS_OK;
    return nl_fail(err, NILAS_INVALID, "%s has no columns to load", input->files.list.items[0].name);
}

static nilas_status check_not_empty(const nl_input_files *files, nilas_error *err)
{
    if (!files->list.len) return nl_fail(err, NILAS_INVALID, "there is no file to load");
    for (size_t i = 0; i < files->list.len; i++) {
        if (files->list.items[i].format != NL_INPUT_EMPTY) return NILAS_OK;
    }
    return nl_fail(err, NILAS_INVALID, "%s is empty: it has no header and no rows",
                   files->list.items[0].name);
}

nilas_status nl_input_open(nl_ctx *ctx, const char *const *locations, size_t count,
                           const nl_input_options *options, nl_input **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_input *input = calloc(1, sizeof *input);
    NL_TRY_ALLOC(input);
    nl_input_files *files = &input->files;
    files->ctx = ctx;
    if (options) files->options = *options;
    NL_CHECK(nl_input_parse_options(files, err));
    for (size_t i = 0; i < count; i++) NL_CHECK(nl_input_list(files, locations[i], err));
    if (files->options.events) NL_CHECK(nl_input_unwrap_events(files, err));
    NL_CHECK(nl_input_examine_all(files, err));
    if (files->options.may_be_empty && files->list.len && check_not_empty(files, NULL) != NILAS_OK) {
        *out = NULL;
        goto cleanup;
    }
    NL_CHECK(check_not_empty(files, err));
    NL_CHECK(lay_out(input, err));
    nl_pass_fault end;
    if (nl_input_end_misfits(files, &input->layout, &end)) NL_CHECK(survey_after(input, &end, err));
    *out = input;
    input = NULL;
cleanup:
    nl_input_close(input);
    return status;
}

static void tell_once(nl_input *input)
{
    if (!input->told) nl_input_tell_choices(&input->files, &input->layout);
    input->told = true;
}

static nilas_status finish_pass(void *arg, const nl_pass_fault *failure, nilas_error *err)
{
    nl_input *input = arg;
    if (!failure) tell_once(input);
    if (!failure || !failure->file) return NILAS_OK;
    if (!failure->fault.may_widen || is_surveyed(&input->files)) {
        nl_input_blame(input->files.ctx, failure->file, failure->fault.offset, err);
        return NILAS_OK;
    }
    nl_input_repeat_note(&input->repeat, &input->files, &input->layout, failure);
    NL_TRY(survey_after(input, failure, err));
    input->widened = true;
    return NILAS_OK;
}

nilas_status nl_input_read(nl_input *input, nl_stream **out, nilas_error *err)
{
    if (!input->widened) nl_input_repeat_reset(&input->repeat);
    input->widened = false;
    NL_TRY(lay_out(input, err));
    nl_input_repeat_compare(&input->repeat, &input->files, &input->layout);
    return nl_input_pass_open(&input->files, &input->layout, &input->repeat, finish_pass, input, out, err);
}

bool nl_input_widened(const nl_input *input)
{
    return input->widened;
}

bool nl_input_may_widen(const nl_input *input)
{
    return !is_surveyed(&input->files);
}

bool nl_input_repeats(const nl_input *input, size_t column, uint64_t rows)
{
    return rows && rows == input->repeat.rows && input->repeat.columns[column].same;
}

void nl_input_skip_repeated(nl_input *input, size_t column)
{
    input->repeat.columns[column].skipped = true;
}

void nl_input_close(nl_input *input)
{
    if (!input) return;
    nl_input_repeat_reset(&input->repeat);
    nl_input_layout_reset(&input->layout);
    for (size_t i = 0; i < input->files.list.len; i++) {
        nl_input_file *file = &input->files.list.items[i];
        nl_input_file_forget(file);
        nl_input_file_let_go(file);
        nl_names_free(&file->folder_keys);
        nl_names_free(&file->folder_values);
        if (file->spool_fd >= 0 && !(i && file->unwrapped)) close(file->spool_fd);
        free(file->name);
    }
    free(input->files.list.items);
    nl_zone_free(input->files.settings.zone);
    nl_field_free(input->files.types);
    free(input);
}

/* A first look at one file. */
#include <inttypes.h>

#include "base/str.h"
#include "formats/input/chunks.h"
#include "formats/input/content.h"
#include "formats/input/piece.h"
#include "formats/parquet/meaning.h"
#include "formats/text/words.h"

#define GLANCE_BYTES ((size_t)4096)
#define HEAD_BYTES ((size_t)128 * 1024)
#define COMMENT_BYTES ((size_t)16 << 20)
#define SAMPLE_BYTES ((size_t)512 * 1024)
#define DAMAGE_SEARCH_BYTES ((uint64_t)256 << 20)

uint64_t nl_input_line_of(nl_ctx *ctx, const nl_input_file *file, uint64_t offset)
{
    nl_input_bytes *bytes = NULL;
    nl_buf piece = {0};
    nl_line_count lines = {0};
    bool ended = false;
    nilas_status status = nl_input_file_open_text(ctx, file, &bytes, NULL);
    for (; status == NILAS_OK && offset && !ended; piece.len = 0) {
        status = nl_input_bytes_read(bytes, (size_t)NL_MIN(offset, HEAD_BYTES), &piece, &ended, NULL);
        size_t len = (size_t)NL_MIN(offset, piece.len);
        nl_line_count_add(&lines, nl_view_of(piece.data, len));
        offset -= len;
    }
    nl_input_bytes_close(bytes);
    nl_buf_free(&piece);
    return status == NILAS_OK ? (file->piece ? file->piece->lines_before : 0) + lines.ends + 1 : 0;
}

/* Damage to a compressed file makes wrong text long before a checksum shows it. */
static bool blame_damage(nl_ctx *ctx, const nl_input_file *file, uint64_t offset, nilas_error *err)
{
    nl_file *stored = NULL;
    nl_input_bytes *bytes = NULL;
    nl_buf piece = {0};
    nilas_error failure;
    if (file->piece || nl_input_file_open(ctx, file, &stored, NULL) != NILAS_OK) return false;
    nilas_status status = nl_input_bytes_open_take(ctx, stored, NULL, &bytes, &failure);
    bool ended = status != NILAS_OK || !nl_input_bytes_are_packed(bytes);
    for (uint64_t done = 0; status == NILAS_OK && !ended && done < offset + DAMAGE_SEARCH_BYTES;
         piece.len = 0) {
        status = nl_input_bytes_read(bytes, HEAD_BYTES, &piece, &ended, &failure);
        done += piece.len;
    }
    nl_input_bytes_close(bytes);
    nl_buf_free(&piece);
    if (status == NILAS_CORRUPT) nl_error_set(err, NILAS_INVALID, "%s", failure.message);
    return status == NILAS_CORRUPT;
}

void nl_input_blame(nl_ctx *ctx, const nl_input_file *file, uint64_t offset, nilas_error *err)
{
    if (blame_damage(ctx, file, offset, err)) return;
    uint64_t line = nl_input_line_of(ctx, file, offset);
    if (line)
        nl_error_prefix(err, "%s, line %" PRIu64, file->name, line);
    else
        nl_error_prefix(err, "%s", file->name);
}

void nl_input_file_forget(nl_input_file *file)
{
    if (!file->piece) nl_csv_layout_reset(&file->csv);
    nl_csv_tally_reset(&file->tally);
    nl_names_free(&file->parquet_remarks);
    nl_field_free(file->parquet_schema);
    nl_guess_reset(&file->guess);
    nl_guess_reset(&file->folder_guess);
    file->parquet_schema = NULL;
    file->surveyed = false;
    file->rows = 0;
}

/* Durations stay as they are stored for a column whose given type is that of the counts, or of the bytes. */
static bool keeps_stored(const void *arg, const nl_field *column)
{
    const nl_input_files *files = arg;
    const nl_field *schemas[] = {files->types, files->options.table};
    for (size_t i = 0; i < NL_COUNT(schemas); i++) {
        int index = schemas[i] ? nl_field_index_loose(schemas[i], column->name) : -1;
        if (index < 0) continue;
        const nl_field *given = schemas[i]->children[index];
        return given->kind == NL_INT || given->kind == NL_LONG || given->kind == NL_BINARY ||
               nl_field_same_type(given, column);
    }
    return false;
}

nilas_status nl_input_file_open_parquet(const nl_input_files *files, const nl_input_file *file,
                                        nl_names *remarks, nl_parquet_reader **out, nilas_error *err)
{
    nl_file *stored = NULL;
    nl_parquet_reader *reader = NULL;
    nl_parquet_wishes wishes = {nl_str_equal(files->options.timezone, "UTC"), keeps_stored, files, remarks};
    NL_TRY(nl_input_file_open(files->ctx, file, &stored, err));
    NL_TRY(nl_parquet_open_take(stored, &reader, err));
    nilas_status status = nl_parquet_heed_writer(reader, &wishes, err);
    if (status == NILAS_OK)
        *out = reader;
    else
        nl_parquet_close(reader);
    return status;
}

static nilas_status examine_parquet(const nl_input_files *files, nl_input_file *file, nilas_error *err)
{
    nl_parquet_reader *reader = NULL;
    NL_TRY(nl_input_file_open_parquet(files, file, &file->parquet_remarks, &reader, err));
    file->parquet_schema = nl_field_copy(nl_parquet_schema(reader));
    file->rows = (uint64_t)nl_parquet_rows(reader);
    file->surveyed = true;
    nl_parquet_close(reader);
    NL_TRY_ALLOC(file->parquet_schema);
    return NILAS_OK;
}

/* Reads on until a few lines are there below any comments, however long they are. */
static nilas_status read_head(const nl_input_files *files, const nl_input_file *file, nl_buf *head,
                              bool *ended, nilas_error *err)
{
    nl_input_bytes *bytes = NULL;
    nl_line_count lines = {0};
    nl_view mark = files->settings.comment.len ? files->settings.comment : nl_view_str("#");
    uint64_t wanted = 3 + (uint64_t)NL_MAX(files->settings.header_last_line, 0);
    nilas_status status = nl_input_file_open_text(files->ctx, file, &bytes, err);
    for (*ended = false;
         status == NILAS_OK && !*ended && lines.ends < wanted && head->len < NL_MAX_ROW_BYTES;) {
        status = nl_input_bytes_read(bytes, NL_MAX(head->len, HEAD_BYTES), head, ended, err);
        if (status != NILAS_OK || memchr("[{", head->data[0], 2)) break;
        size_t start = head->len < COMMENT_BYTES ? nl_csv_skip_comments(nl_buf_view(head), mark) : 0;
        lines = (nl_line_count){0};
        nl_line_count_add(&lines, nl_view_of(head->data + start, head->len - start));
    }
    nl_input_bytes_close(bytes);
    return status;
}

static nilas_status sniff_csv(const nl_input_files *files, nl_input_file *file, const nl_chunk *head,
                              size_t widest, nilas_error *err)
{
    uint8_t delimiter;
    nl_fault fault = {0};
    const nl_field *known = files->options.table ? files->options.table : files->types;
    nl_input_format_of_name(file->name, &delimiter);
    nl_csv_layout_reset(&file->csv);
    nilas_status status =
        nl_csv_sniff(head, &files->settings, delimiter, known, widest, &file->csv, &fault, err);
    if (status == NILAS_INVALID) nl_input_blame(files->ctx, file, fault.offset, err);
    file->format = NL_INPUT_CSV;
    file->start = head->offset + file->csv.start;
    return status;
}

/* A ragged file has as many columns as its widest row, wherever that is. */
static nilas_status fit_widest_row(const nl_input_files *files, nl_input_file *file, const nl_chunk *head,
                                   nilas_error *err)
{
    nl_chunker chunker = {0};
    size_t widest = 0;
    nilas_status status = nl_chunker_start(&chunker, files, file, nl_chunk_bytes(files->ctx, 0), err);
    while (status == NILAS_OK && chunker.bytes) {
        nl_chunk_job *job = NULL;
        NL_CHECK(nl_chunker_next(&chunker, files, NULL, &job, err));
        status = nl_csv_measure(&job->chunk, &file->csv, &files->settings, &widest, &job->fault, err);
        if (status == NILAS_INVALID) nl_input_blame(files->ctx, file, job->fault.offset, err);
        nl_chunk_job_free(job);
    }
    if (status == NILAS_OK && widest > file->csv.width) status = sniff_csv(files, file, head, widest, err);
cleanup:
    nl_chunker_reset(&chunker);
    return status;
}

static nilas_status sniff_text(const nl_input_files *files, nl_input_file *file, const nl_chunk *head,
                               nilas_error *err)
{
    nl_input_format named = nl_input_format_of_name(file->name, NULL);
    bool like_json = nl_jsonl_sniff(head->text, &file->json);
    if (head->last && !nl_view_trim(head->text).len) {
        file->format = NL_INPUT_EMPTY;
        file->surveyed = true;
    } else if (files->settings.delimiter ? like_json && named == NL_INPUT_JSON
                                         : like_json || named == NL_INPUT_JSON) {
        file->format = NL_INPUT_JSON;
        file->start = head->offset + file->json.start;
    } else {
        NL_TRY(sniff_csv(files, file, head, 0, err));
        if (files->settings.ragged) NL_TRY(fit_widest_row(files, file, head, err));
    }
    return NILAS_OK;
}

static nilas_status survey_first_rows(const nl_input_files *files, nl_input_file *file, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_chunker chunker = {0};
    nl_chunk_job *job = NULL;
    bool start_over;
    size_t size = NL_MIN(nl_chunk_bytes(files->ctx, 0), files->list.len > 8 ? HEAD_BYTES : SAMPLE_BYTES);
    NL_CHECK(nl_chunker_start(&chunker, files, file, size, err));
    NL_CHECK(nl_chunker_next(&chunker, files, NULL, &job, err));
    NL_CHECK(nl_chunk_job_absorb(job, nl_chunk_job_run(job, err), &start_over, err));
cleanup:
    nl_chunk_job_free(job);
    nl_chunker_reset(&chunker);
    return status;
}

static nilas_status examine_text(const nl_input_files *files, nl_input_file *file, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_buf buffer = {0};
    nl_chunk head = {0};
    NL_CHECK(read_head(files, file, &buffer, &head.last, err));
    while (buffer.len >= head.offset + 3 && memcmp(buffer.data + head.offset, "\xef\xbb\xbf", 3) == 0)
        head.offset += 3;
    head.text = nl_view_of(buffer.data + head.offset, buffer.len - (size_t)head.offset);
    /* The head may end inside a character. */
    if (!file->encoding && nl_utf8_valid_len(head.text) + (head.last ? 0 : 3) < head.text.len) {
        status = nl_input_reconsider_encoding(files, file, err);
        goto cleanup;
    }
    NL_CHECK(sniff_text(files, file, &head, err));
    if (file->format != NL_INPUT_EMPTY) NL_CHECK(survey_first_rows(files, file, err));
cleanup:
    nl_buf_free(&buffer);
    return status;
}

static nilas_status take_census(nl_ctx *ctx, const nl_input_file *file, nl_byte_census *census, bool *marked,
                                nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_input_bytes *bytes = NULL;
    nl_buf piece = {0};
    NL_CHECK(nl_input_file_open_text(ctx, file, &bytes, err));
    for (bool ended = false; !ended;) {
        NL_CHECK(nl_ctx_check(ctx, err));
        NL_CHECK(nl_input_bytes_read(bytes, HEAD_BYTES, &piece, &ended, err));
        if (!census->size) *marked = memcmp(piece.data, "\xef\xbb\xbf", 3) == 0;
        size_t counted = nl_byte_census_add(census, nl_buf_view(&piece), ended);
        piece.len -= counted;
        memmove(piece.data, piece.data + counted, piece.len);
    }
cleanup:
    nl_input_bytes_close(bytes);
    nl_buf_free(&piece);
    return status;
}

nilas_status nl_input_reconsider_encoding(const nl_input_files *files, nl_input_file *file, nilas_error *err)
{
    nl_byte_census census = {0};
    bool marked = false;
    NL_TRY(take_census(files->ctx, file, &census, &marked, err));
    if (file->piece) {
        nl_error_set(err, NILAS_INVALID, "this is not UTF-8; pipe other encodings through iconv");
        nl_input_blame(files->ctx, file, census.first_invalid, err);
        return NILAS_INVALID;
    }
    if (marked || files->options.encoding || !nl_byte_census_is_western(&census)) {
        nl_error_set(err, NILAS_INVALID,
                     "this is not UTF-8%s; name the encoding with " NL_OPTION(
                         "encoding") ", such as windows-1252, windows-1251, "
                                     "macintosh, shift_jis or gbk",
                     census.valid > census.runs ? ", though other lines are" : "");
        nl_input_blame(files->ctx, file, census.first_invalid, err);
        return NILAS_INVALID;
    }
    nl_csv_layout_reset(&file->csv);
    nl_guess_reset(&file->guess);
    file->rows = 0;
    file->encoding = "WINDOWS-1252";
    file->encoding_guessed = true;
    return examine_text(files, file, err);
}

/* The name that iconv knows for what the user typed; NULL for UTF-8, which needs no conversion. */
static const char *encoding_by_name(const char *name)
{
    static const char *const aliases[][2] = {{"utf-8", NULL},
                                             {"utf8", NULL},
                                             {"utf-8-sig", NULL},
                                             {"latin-1", "ISO-8859-1"},
                                             {"utf-16-le", "UTF-16LE"},
                                             {"utf-16-be", "UTF-16BE"},
                                             {"mac_roman", "MACINTOSH"},
                                             {"macroman", "MACINTOSH"},
                                             {"shift_jis", "CP932"},
                                             {"shift-jis", "CP932"}};
    for (size_t i = 0; i < NL_COUNT(aliases); i++) {
        if (nl_view_equal_fold(nl_view_str(name), nl_view_str(aliases[i][0]))) return aliases[i][1];
    }
    return name;
}

/* Tells Parquet from text, chooses the encoding, and refuses all else. */
static nilas_status judge_content(const nl_input_files *files, nl_input_file *file, nl_view head, bool packed,
                                  nilas_error *err)
{
    const char *told = files->options.encoding;
    const char *wide = nl_content_wide_encoding(head);
    const char *foreign = nl_content_foreign(head);
    bool parquet = nl_content_is_parquet(head);
    if (parquet && packed) foreign = "a compressed Parquet file; unpack it first";
    if (foreign && (parquet ? packed : !wide && !(told && nl_str_equal(foreign, "binary data"))))
        return nl_fail(err, NILAS_UNSUPPORTED, "%s is not CSV, TSV, JSON Lines or Parquet, but %s",
                       file->name, foreign);
    if (parquet || nl_input_format_of_name(file->name, NULL) == NL_INPUT_PARQUET)
        file->format = NL_INPUT_PARQUET;
    file->encoding = told ? encoding_by_name(told) : wide;
    return NILAS_OK;
}

static nilas_status guess_folder_values(const nl_input_files *files, nl_input_file *file, nilas_error *err)
{
    for (size_t i = 0; i < file->folder_values.len; i++) {
        char *value = file->folder_values.items[i];
        nl_guess *member = nl_guess_member(&file->folder_guess, nl_view_str(file->folder_keys.items[i]));
        NL_TRY_ALLOC(member);
        if (file->folder_guess.members.len <= i)
            return nl_fail(err, NILAS_INVALID, "%s lies in two folders for '%s'", file->name,
                           file->folder_keys.items[i]);
        if (nl_str_equal(value, "__HIVE_DEFAULT_PARTITION__")) *value = 0;
        if (*value) nl_guess_value(member, nl_view_str(value), NL_TOKEN_FIELD, 0, &files->settings);
    }
    return NILAS_OK;
}

nilas_status nl_input_examine(const nl_input_files *files, nl_input_file *file, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_input_bytes *bytes = NULL;
    nl_buf head = {0};
    bool ended;
    if (file->unwrapped)
        return file->format == NL_INPUT_JSON ? survey_first_rows(files, file, err) : NILAS_OK;
    if (file->piece) {
        file->format = file->piece->format;
        file->csv = file->piece->csv;
        return survey_first_rows(files, file, err);
    }
    NL_CHECK(nl_input_file_open_text(files->ctx, file, &bytes, err));
    NL_CHECK(nl_input_bytes_read(bytes, GLANCE_BYTES, &head, &ended, err));
    NL_CHECK(judge_content(files, file, nl_buf_view(&head), nl_input_bytes_are_packed(bytes), err));
    NL_CHECK(file->format == NL_INPUT_PARQUET ? examine_parquet(files, file, err)
                                              : examine_text(files, file, err));
    NL_CHECK(guess_folder_values(files, file, err));
cleanup:
    nl_input_bytes_close(bytes);
    nl_buf_free(&head);
    return status;
}

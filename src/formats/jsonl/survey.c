/* Guessing the types of JSON rows. */
#include "formats/jsonl/scanner.h"

typedef struct survey {
    nl_json_scanner scanner;
    const nl_chunk *chunk;
    const nl_text_settings *settings;
} survey;

static nilas_status survey_value(survey *self, nl_guess *guess, nilas_error *err);

static nilas_status survey_member(survey *self, nl_guess *guess, nilas_error *err)
{
    nl_view key;
    NL_TRY(nl_json_scan_key(&self->scanner, &key, err));
    if (guess->evidence.seen & NL_SAW_MANY_KEYS) return nl_json_skip(&self->scanner, err);
    if (memchr(key.data, 0, key.len))
        return nl_fail(err, NILAS_INVALID, "a key has a NUL, which no name may have");
    nl_guess *member = nl_guess_member(guess, key);
    NL_TRY_ALLOC(member);
    if (guess->members.len > NL_MAX_TEXT_COLUMNS)
        return nl_fail(err, NILAS_INVALID, "the rows have more than %d different keys", NL_MAX_TEXT_COLUMNS);
    NL_TRY(survey_value(self, member, err));
    if (self->scanner.depth > 1) nl_guess_limit_members(guess);
    return NILAS_OK;
}

static nilas_status survey_items(survey *self, nl_guess *guess, uint8_t closer, nilas_error *err)
{
    bool more;
    guess->evidence.seen |= closer == '}' ? NL_SAW_OBJECT : NL_SAW_ARRAY;
    NL_TRY_ALLOC(closer == '}' || nl_guess_element(guess));
    NL_TRY(nl_json_enter(&self->scanner, closer, &more, err));
    while (more) {
        NL_TRY(closer == '}' ? survey_member(self, guess, err) : survey_value(self, guess->element, err));
        NL_TRY(nl_json_advance(&self->scanner, closer, &more, err));
    }
    return NILAS_OK;
}

static nilas_status survey_value(survey *self, nl_guess *guess, nilas_error *err)
{
    uint8_t first = nl_json_peek(&self->scanner);
    uint64_t offset = nl_chunk_offset_of(self->chunk, self->scanner.at);
    nl_view text;
    if (first == '{' || first == '[') return survey_items(self, guess, first == '{' ? '}' : ']', err);
    if (first == '"') {
        NL_TRY(nl_json_scan_string(&self->scanner, &text, err));
        if (self->settings->null_text.data && nl_view_equal(text, self->settings->null_text)) return NILAS_OK;
    } else {
        NL_TRY(nl_json_scan_word(&self->scanner, &text, err));
        if (nl_json_is_null(text)) return NILAS_OK;
    }
    nl_guess_value(guess, text, first == '"' ? NL_TOKEN_STRING : NL_TOKEN_WORD, offset, self->settings);
    return NILAS_OK;
}

nilas_status nl_jsonl_survey(const nl_chunk *chunk, const nl_jsonl_layout *layout,
                             const nl_text_settings *settings, nl_guess *guess, uint64_t *out_rows,
                             nl_fault *fault, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    survey self = {{chunk->text.data, chunk->text.data + chunk->text.len, 0, {0}}, chunk, settings};
    for (*out_rows = 0;; ++*out_rows) {
        bool more;
        NL_CHECK(nl_json_next_row(&self.scanner, layout->in_array && chunk->last, &more, err));
        if (!more) break;
        NL_CHECK(survey_items(&self, guess, '}', err));
    }
cleanup:
    fault->offset = nl_chunk_offset_of(chunk, self.scanner.at);
    nl_buf_free(&self.scanner.unescaped);
    return status;
}

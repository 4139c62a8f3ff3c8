#include "base/json.h"

#include "base/str.h"

#define MAX_DEPTH 256
#define REPLACEMENT 0xfffd

static bool nests_too_deep(nl_view text)
{
    int depth = 0;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.data[i];
        if (c == '"') {
            for (i++; i < text.len && text.data[i] != '"'; i++) i += text.data[i] == '\\';
        } else if (c == '[' || c == '{') {
            if (++depth > MAX_DEPTH) return true;
        } else if ((c == ']' || c == '}') && depth) {
            depth--;
        }
    }
    return false;
}

nilas_status nl_json_parse(nl_view text, const char *name, json_t **out, nilas_error *err)
{
    if (nests_too_deep(text))
        return nl_fail(err, NILAS_CORRUPT, "%s: JSON nests deeper than the limit of %d", name, MAX_DEPTH);
    json_error_t fault;
    json_t *value = json_loadb(text.len ? (const char *)text.data : "", text.len, JSON_DECODE_ANY, &fault);
    if (!value)
        return nl_fail(err, NILAS_CORRUPT, "%s: line %d, column %d: not valid JSON: %s", name, fault.line,
                       fault.column, fault.text);
    *out = value;
    return NILAS_OK;
}

static int put_piece(const char *piece, size_t len, void *buf)
{
    nl_buf_put(buf, piece, len);
    return 0;
}

void nl_buf_put_json(nl_buf *buf, const json_t *value)
{
    if (json_dump_callback(value, put_piece, buf, JSON_COMPACT | JSON_ENCODE_ANY) != 0) buf->failed = true;
}

static void put_escaped(nl_buf *buf, nl_view text)
{
    size_t start = 0;
    for (size_t i = 0; i < text.len; i++) {
        uint8_t c = text.data[i];
        if (c >= 0x20 && c != '"' && c != '\\') continue;
        nl_buf_put(buf, text.data + start, i - start);
        start = i + 1;
        int letter = c == '\n' ? 'n' : c == '\r' ? 'r' : c == '\t' ? 't' : c >= 0x20 ? c : 0;
        if (letter)
            nl_buf_put(buf, (char[]){'\\', (char)letter}, 2);
        else
            nl_buf_printf(buf, "\\u%04x", c);
    }
    if (start < text.len) nl_buf_put(buf, text.data + start, text.len - start);
}

/* Passes the well-formed runs of `text` to `put`, with a replacement character for each other byte. */
static void put_repaired(nl_buf *buf, nl_view text, void (*put)(nl_buf *, nl_view))
{
    for (;;) {
        size_t valid = nl_utf8_valid_len(text);
        put(buf, nl_view_of(text.data, valid));
        if (valid == text.len) return;
        nl_buf_put_utf8(buf, REPLACEMENT);
        text = nl_view_of(text.data + valid + 1, text.len - valid - 1);
    }
}

void nl_buf_put_json_string(nl_buf *buf, nl_view text)
{
    nl_buf_put_u8(buf, '"');
    put_repaired(buf, text, put_escaped);
    nl_buf_put_u8(buf, '"');
}

json_t *nl_json_text(const char *text)
{
    if (!text) return json_null();
    nl_buf repaired = {0};
    put_repaired(&repaired, nl_view_str(text), nl_buf_put_view);
    const char *contents = nl_buf_cstr(&repaired);
    json_t *value = repaired.failed ? NULL : json_string_nocheck(contents);
    nl_buf_free(&repaired);
    return value;
}

nilas_status nl_json_set_pair(json_t *object, const char *pair, nilas_error *err)
{
    size_t len = strcspn(pair, "=");
    if (!len || !pair[len] || !nl_utf8_valid(nl_view_str(pair)))
        return nl_fail(err, NILAS_INVALID, "'%.100s' is not KEY=VALUE in UTF-8", pair);
    char *key = strndup(pair, len);
    bool set = key && json_object_set_new(object, key, json_string(pair + len + 1)) == 0;
    free(key);
    return set ? NILAS_OK : nl_no_memory(err);
}

const char *nl_json_str(const json_t *object, const char *key, const char *fallback)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : fallback;
}

int64_t nl_json_int(const json_t *object, const char *key, int64_t fallback)
{
    const json_t *member = json_object_get(object, key);
    return json_is_integer(member) ? json_integer_value(member) : fallback;
}

bool nl_json_bool(const json_t *object, const char *key, bool fallback)
{
    const json_t *member = json_object_get(object, key);
    return json_is_boolean(member) ? json_is_true(member) : fallback;
}

static nilas_status need(const json_t *object, const char *key, json_type type, const char *type_name,
                         nilas_error *err)
{
    const json_t *member = json_object_get(object, key);
    if (!member) return nl_fail(err, NILAS_CORRUPT, "\"%s\" is missing", key);
    if (json_typeof(member) != type) return nl_fail(err, NILAS_CORRUPT, "\"%s\" is not %s", key, type_name);
    return NILAS_OK;
}

nilas_status nl_json_need_str(const json_t *object, const char *key, const char **out, nilas_error *err)
{
    NL_TRY(need(object, key, JSON_STRING, "a string", err));
    *out = nl_json_str(object, key, "");
    return NILAS_OK;
}

nilas_status nl_json_need_int(const json_t *object, const char *key, int64_t *out, nilas_error *err)
{
    NL_TRY(need(object, key, JSON_INTEGER, "an integer", err));
    *out = nl_json_int(object, key, 0);
    return NILAS_OK;
}

#include "catalog/name.h"

#include "base/str.h"

static nilas_status bad_name(const char *name, const char *why, nilas_error *err)
{
    return nl_fail(err, NILAS_INVALID, "'%.200s' is not a valid name: %s", name, why);
}

/* Copies the part at *at to the key, and leaves *at after it. Returns what is wrong, or NULL. */
static const char *parse_part(const char **at, nl_key *key)
{
    const char *text = *at;
    size_t len = key->len;
    bool quoted = *text == '"';
    for (text += quoted; *text; text++) {
        if (*text == '"') {
            if (!quoted) return "write a part that holds a quote in quotes, with that quote doubled";
            if (text[1] != '"') break;
            text++;
        } else if (*text == '.' && !quoted) {
            break;
        }
        if (len > NL_NAME_MAX_BYTES) return "it is longer than 2048 bytes";
        key->bytes[len++] = (uint8_t)*text;
    }
    if (quoted && *text++ != '"') return "a quote is not closed";
    if (len == key->len) return "a part is empty";
    if (*text && *text != '.') return "a dot must follow a closing quote";
    key->bytes[len] = 0;
    key->len = len + 1;
    *at = text;
    return NULL;
}

nilas_status nl_key_parse(const char *name, nl_key *out, nilas_error *err)
{
    out->bytes[0] = 0;
    out->len = 1;
    for (const char *at = name;; at++) {
        const char *why = parse_part(&at, out);
        if (why) return bad_name(name, why, err);
        if (++out->bytes[0] > NL_NAME_MAX_PARTS) return bad_name(name, "it has more than 32 parts", err);
        if (!*at) break;
    }
    if (!nl_utf8_valid(nl_key_view(out))) return bad_name(name, "it is not UTF-8", err);
    return NILAS_OK;
}

const char *nl_key_leaf(nl_view key)
{
    size_t start = key.len - 1;
    while (start > 1 && key.data[start - 1] != 0) start--;
    return (const char *)key.data + start;
}

bool nl_key_parent(nl_view key, nl_key *out)
{
    if (key.data[0] < 2) return false;
    out->len = (size_t)(nl_key_leaf(key) - (const char *)key.data);
    memmove(out->bytes, key.data, out->len);
    out->bytes[0]--;
    return true;
}

void nl_key_children(nl_view key, nl_key *out)
{
    out->bytes[0] = 0;
    if (key.len) memmove(out->bytes, key.data, key.len);
    out->bytes[0]++;
    out->len = NL_MAX(key.len, (size_t)1);
}

bool nl_key_valid(nl_view key)
{
    return key.len >= 3 && key.len <= NL_NAME_MAX_BYTES + 2 && key.data[0] >= 1 &&
           key.data[0] <= NL_NAME_MAX_PARTS && key.data[key.len - 1] == 0;
}

static void put_part(nl_buf *buf, nl_view part)
{
    if (part.len && !memchr(part.data, '.', part.len) && !memchr(part.data, '"', part.len)) {
        nl_buf_put_view(buf, part);
        return;
    }
    nl_buf_put_u8(buf, '"');
    for (size_t i = 0; i < part.len; i++) nl_buf_fill(buf, part.data[i], part.data[i] == '"' ? 2 : 1);
    nl_buf_put_u8(buf, '"');
}

void nl_buf_put_name_part(nl_buf *buf, nl_view part)
{
    if (buf->len) nl_buf_put_u8(buf, '.');
    put_part(buf, part);
}

void nl_key_print(nl_buf *buf, nl_view key)
{
    for (size_t at = 1; at < key.len;) {
        nl_view part = nl_view_str((const char *)key.data + at);
        if (at > 1) nl_buf_put_u8(buf, '.');
        put_part(buf, part);
        at += part.len + 1;
    }
}

const char *nl_key_text(nl_view key, nl_arena *arena)
{
    nl_buf text = {0};
    nl_key_print(&text, key);
    const char *copy = text.failed ? NULL : nl_arena_copy(arena, text.data, text.len);
    nl_buf_free(&text);
    if (!copy) arena->failed = true;
    return copy ? copy : "";
}

nilas_status nl_name_split(const char *name, json_t **out, nilas_error *err)
{
    nl_key key;
    NL_TRY(nl_key_parse(name, &key, err));
    json_t *parts = json_array();
    for (size_t at = 1; at < key.len; at += strlen((const char *)key.bytes + at) + 1) {
        if (json_array_append_new(parts, json_string((const char *)key.bytes + at)) == 0) continue;
        json_decref(parts);
        return nl_no_memory(err);
    }
    *out = parts;
    return NILAS_OK;
}

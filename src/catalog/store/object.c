#include "catalog/store/object.h"

#include <stdatomic.h>

#include "base/hash.h"
#include "base/str.h"

#define REDACTED_FORMAT 2

const char *nl_id_text(const nl_id *id, char out[NL_ID_TEXT_SIZE])
{
    nl_hex_encode(id->bytes, sizeof id->bytes, out);
    return out;
}

bool nl_id_parse(const char *text, nl_id *out)
{
    return strlen(text) == NL_ID_TEXT_SIZE - 1 && nl_hex_decode(nl_view_str(text), out->bytes);
}

const char *nl_id_short(const nl_id *id, char out[NL_ID_TEXT_SIZE])
{
    nl_hex_encode(id->bytes, NL_ID_SHORT / 2, out);
    return out;
}

json_t *nl_id_json(const nl_id *id)
{
    char text[NL_ID_TEXT_SIZE];
    return nl_id_is_zero(id) ? json_null() : json_string(nl_id_text(id, text));
}

/* Fingerprints of the objects that this process has lately hashed, each of an id and its bytes. Every look-up
 * reads the top of a tree, and this finds damage there at a tenth of the cost of SHA-256. */
static _Atomic uint64_t hashed[4096];

static _Atomic uint64_t *place_of(const nl_id *id)
{
    return &hashed[nl_load_u64(id->bytes) % NL_COUNT(hashed)];
}

static uint64_t fingerprint(const nl_id *id, nl_view bytes)
{
    return (nl_hash64(bytes.data, bytes.len) ^ nl_hash64(id->bytes, sizeof id->bytes)) | 1;
}

static bool matches_hash(const nl_id *id, nl_view bytes)
{
    nl_id found;
    uint64_t print = fingerprint(id, bytes);
    if (atomic_load_explicit(place_of(id), memory_order_relaxed) == print) return true;
    nl_sha256(bytes.data, bytes.len, found.bytes);
    if (!nl_id_equal(id, &found)) return false;
    atomic_store_explicit(place_of(id), print, memory_order_relaxed);
    return true;
}

nilas_status nl_object_put(nl_db_txn *txn, nl_db_space space, const nl_buf *bytes, nl_id *out,
                           nilas_error *err)
{
    NL_TRY_ALLOC(!bytes->failed);
    nl_sha256(bytes->data, bytes->len, out->bytes);
    atomic_store_explicit(place_of(out), fingerprint(out, nl_buf_view(bytes)), memory_order_relaxed);
    return nl_db_put(txn, space, nl_id_view(out), nl_buf_view(bytes), err);
}

static nl_id redaction_hash(const nl_id *id, nl_view bytes)
{
    nl_id hash;
    nl_sha256_state state;
    nl_sha256_start(&state);
    nl_sha256_add(&state, id->bytes, sizeof id->bytes);
    nl_sha256_add(&state, bytes.data, bytes.len);
    nl_sha256_finish(&state, hash.bytes);
    return hash;
}

nilas_status nl_object_redact(nl_db_txn *txn, const nl_id *id, nl_buf *bytes, nilas_error *err)
{
    NL_TRY_ALLOC(!bytes->failed);
    bytes->data[0] = REDACTED_FORMAT;
    nl_id hash = redaction_hash(id, nl_buf_view(bytes));
    nl_buf_put_view(bytes, nl_id_view(&hash));
    NL_TRY_ALLOC(!bytes->failed);
    return nl_db_put(txn, NL_DB_COMMITS, nl_id_view(id), nl_buf_view(bytes), err);
}

/* Takes the hash off the end of `bytes`, if they are a redacted commit's. */
static bool is_redacted(const nl_id *id, nl_view *bytes)
{
    if (bytes->len <= sizeof(nl_id) || bytes->data[0] != REDACTED_FORMAT) return false;
    nl_view body = nl_view_of(bytes->data, bytes->len - sizeof(nl_id));
    nl_id hash = redaction_hash(id, body);
    if (memcmp(hash.bytes, body.data + body.len, sizeof hash.bytes) != 0) return false;
    *bytes = body;
    return true;
}

nilas_status nl_object_get(nl_db_txn *txn, nl_db_space space, const nl_id *id, nl_cursor *out,
                           nilas_error *err)
{
    const char *what = space == NL_DB_COMMITS ? "commit" : "tree node";
    char text[NL_ID_TEXT_SIZE];
    nl_view bytes;
    NL_TRY(nl_db_get(txn, space, nl_id_view(id), &bytes, err));
    if (!bytes.data) return nl_db_damaged(txn, err, "%s %s is missing", what, nl_id_short(id, text));
    bool redacted = space == NL_DB_COMMITS && is_redacted(id, &bytes);
    if (!redacted && !matches_hash(id, bytes))
        return nl_db_damaged(txn, err, "%s %s does not match its hash", what, nl_id_short(id, text));
    *out = nl_cursor_of(bytes);
    unsigned format = nl_cursor_u8(out);
    if (format == NL_CATALOG_FORMAT || redacted) return NILAS_OK;
    return nl_fail(err, NILAS_UNSUPPORTED, "%s %s has format version %u; upgrade nilas to read it", what,
                   nl_id_short(id, text), format);
}

nilas_status nl_object_exists(nl_db_txn *txn, nl_db_space space, const nl_id *id, bool *out, nilas_error *err)
{
    nl_view bytes;
    NL_TRY(nl_db_get(txn, space, nl_id_view(id), &bytes, err));
    *out = bytes.data != NULL;
    return NILAS_OK;
}

void nl_buf_put_sized(nl_buf *buf, nl_view bytes)
{
    nl_buf_put_varint(buf, bytes.len);
    nl_buf_put_view(buf, bytes);
}

nl_view nl_cursor_sized(nl_cursor *cursor)
{
    return nl_cursor_bytes(cursor, nl_cursor_varint(cursor));
}

void nl_buf_put_text(nl_buf *buf, const char *text)
{
    if (!text) text = "";
    nl_buf_put_sized(buf, nl_view_of(text, strlen(text) + 1));
}

const char *nl_cursor_text(nl_cursor *cursor)
{
    nl_view bytes = nl_cursor_sized(cursor);
    if (bytes.len && bytes.data[bytes.len - 1] == 0) return (const char *)bytes.data;
    cursor->failed = true;
    return "";
}

nl_id nl_cursor_id(nl_cursor *cursor)
{
    nl_id id = {{0}};
    nl_view bytes = nl_cursor_bytes(cursor, sizeof id.bytes);
    if (bytes.len) memcpy(id.bytes, bytes.data, bytes.len);
    return id;
}

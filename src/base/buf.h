/* Borrowed bytes, growing byte buffers and growing arrays. nilas runs on little-endian machines only. */
#ifndef NL_BASE_BUF_H
#define NL_BASE_BUF_H

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "nilas needs a little-endian machine");

typedef struct nl_view {
    const uint8_t *data;
    size_t len;
} nl_view;

static inline nl_view nl_view_of(const void *data, size_t len)
{
    return (nl_view){(const uint8_t *)data, len};
}

static inline nl_view nl_view_str(const char *text)
{
    return nl_view_of(text, strlen(text));
}

static inline bool nl_view_equal(nl_view a, nl_view b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

/* Unsigned byte order; a prefix sorts first. */
static inline int nl_view_compare(nl_view a, nl_view b)
{
    size_t common = NL_MIN(a.len, b.len);
    int order = common ? memcmp(a.data, b.data, common) : 0;
    return order ? order : (a.len > b.len) - (a.len < b.len);
}

/* For "%.*s". Long values are cut, so that a message keeps room for its cause. */
#define NL_VIEW_ARGS(view) (int)NL_MIN((view).len, (size_t)200), (const char *)(view).data

/* Bytes past `cap` of an owned buffer that may be read or overwritten, for word-sized copies. */
#define NL_BUF_SLACK 64

/* Starts as {0}. Running out of memory sets `failed`, which stays set, and drops that write; so a run of
 * writes needs one check at its end: NL_TRY_ALLOC(!buf.failed).
 * Large blocks come from a cache that spares page faults: `data` must never be passed to free(). */
typedef struct nl_buf {
    uint8_t *data;
    size_t len;
    size_t cap; /* 0 with `data` set: the bytes are borrowed, have no slack, and are copied on growth. */
    bool failed;
} nl_buf;

bool nl_buf_grow(nl_buf *buf, size_t extra);
/* Leaves `buf` as {0}. */
void nl_buf_free(nl_buf *buf);

/* Makes room for `extra` more bytes. On success `data` is not NULL. */
static inline bool nl_buf_reserve(nl_buf *buf, size_t extra)
{
    return (buf->cap > buf->len && extra <= buf->cap - buf->len) || nl_buf_grow(buf, extra);
}

/* Lengthens by `len` bytes, not initialised, and returns them; NULL when memory ran out. */
static inline void *nl_buf_extend(nl_buf *buf, size_t len)
{
    if (!nl_buf_reserve(buf, len)) return NULL;
    buf->len += len;
    return buf->data + buf->len - len;
}

static inline void nl_buf_put(nl_buf *buf, const void *data, size_t len)
{
    void *to = len ? nl_buf_extend(buf, len) : NULL;
    if (to) memcpy(to, data, len);
}

static inline void nl_buf_fill(nl_buf *buf, uint8_t byte, size_t len)
{
    void *to = len ? nl_buf_extend(buf, len) : NULL;
    if (to) memset(to, byte, len);
}

static inline void nl_buf_put_view(nl_buf *buf, nl_view view)
{
    nl_buf_put(buf, view.data, view.len);
}

static inline void nl_buf_put_str(nl_buf *buf, const char *text)
{
    nl_buf_put(buf, text, strlen(text));
}

static inline void nl_buf_put_u8(nl_buf *buf, uint8_t value)
{
    nl_buf_put(buf, &value, sizeof value);
}

static inline void nl_buf_put_u32(nl_buf *buf, uint32_t value)
{
    nl_buf_put(buf, &value, sizeof value);
}

static inline void nl_buf_put_u64(nl_buf *buf, uint64_t value)
{
    nl_buf_put(buf, &value, sizeof value);
}

/* Unsigned LEB128. */
static inline void nl_buf_put_varint(nl_buf *buf, uint64_t value)
{
    if (!nl_buf_reserve(buf, 10)) return;
    for (; value >= 0x80; value >>= 7) buf->data[buf->len++] = (uint8_t)(value | 0x80);
    buf->data[buf->len++] = (uint8_t)value;
}

void nl_buf_printf(nl_buf *buf, const char *format, ...) NL_PRINTF(2);
/* The contents with a NUL after them, which `len` does not count; "" after a failure. */
const char *nl_buf_cstr(nl_buf *buf);
/* Frees `buf` and returns its contents as a string for free(); NULL if memory ever ran out. */
char *nl_buf_take_str(nl_buf *buf);

static inline nl_view nl_buf_view(const nl_buf *buf)
{
    return nl_view_of(buf->data, buf->len);
}

static inline uint32_t nl_load_u32(const void *from)
{
    uint32_t value;
    memcpy(&value, from, sizeof value);
    return value;
}

static inline uint64_t nl_load_u64(const void *from)
{
    uint64_t value;
    memcpy(&value, from, sizeof value);
    return value;
}

static inline uint64_t nl_zigzag(int64_t value)
{
    return ((uint64_t)value << 1) ^ (uint64_t)(value >> 63);
}

static inline int64_t nl_unzigzag(uint64_t value)
{
    return (int64_t)((value >> 1) ^ (0 - (value & 1)));
}

/* Reads untrusted bytes. A read past the end yields zero and sets `failed`, which stays set. */
typedef struct nl_cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
} nl_cursor;

static inline nl_cursor nl_cursor_of(nl_view view)
{
    return (nl_cursor){view.data, view.len ? view.data + view.len : view.data, false};
}

static inline size_t nl_cursor_left(const nl_cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static inline nl_view nl_cursor_bytes(nl_cursor *cursor, uint64_t len)
{
    if (len > nl_cursor_left(cursor)) {
        cursor->failed = true;
        cursor->at = cursor->end;
        len = 0;
    }
    nl_view view = {cursor->at, (size_t)len};
    if (len) cursor->at += len;
    return view;
}

static inline uint8_t nl_cursor_u8(nl_cursor *cursor)
{
    nl_view view = nl_cursor_bytes(cursor, 1);
    return view.len ? view.data[0] : 0;
}

static inline uint32_t nl_cursor_u32(nl_cursor *cursor)
{
    nl_view view = nl_cursor_bytes(cursor, 4);
    return view.len ? nl_load_u32(view.data) : 0;
}

static inline uint64_t nl_cursor_u64(nl_cursor *cursor)
{
    nl_view view = nl_cursor_bytes(cursor, 8);
    return view.len ? nl_load_u64(view.data) : 0;
}

static inline uint64_t nl_cursor_varint(nl_cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && cursor->at != cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return value;
    }
    cursor->failed = true;
    return 0;
}

/* A growing array that starts as {0} and ends with free(vec.items):
 *     NL_VEC(int64_t) ids = {0};
 *     NL_CHECK_ALLOC(NL_VEC_PUSH(&ids, 7));
 * The macros evaluate `vec` more than once. */
#define NL_VEC(type) \
    struct {         \
        type *items; \
        size_t len;  \
        size_t cap;  \
    }
#define NL_VEC_RESERVE(vec, extra)                                        \
    ((size_t)(extra) <= (vec)->cap - (vec)->len ||                        \
     nl_vec_grow((void *)&(vec)->items, &(vec)->cap, (vec)->len, (extra), \
                 sizeof(__typeof__(*(vec)->items))))
#define NL_VEC_PUSH(vec, ...) \
    (NL_VEC_RESERVE(vec, 1) && ((vec)->items[(vec)->len] = (__VA_ARGS__), ++(vec)->len))
bool nl_vec_grow(void *items_pointer, size_t *cap, size_t len, size_t extra, size_t item_size);

#endif

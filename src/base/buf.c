#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/block.h"

#define MAX_BYTES (SIZE_MAX / 4)

bool nl_buf_grow(nl_buf *buf, size_t extra)
{
    if (buf->cap && extra <= buf->cap - buf->len) return true;
    uint8_t *data = NULL;
    size_t size = 0;
    if (extra <= MAX_BYTES - buf->len) {
        size_t cap = NL_MAX(NL_MAX(buf->len + extra, 2 * buf->cap), (size_t)64);
        size = cap + NL_BUF_SLACK;
        data = nl_block_resize(buf->cap ? buf->data : NULL, buf->cap + NL_BUF_SLACK, buf->len, &size);
    }
    if (!data) {
        buf->failed = true;
        return false;
    }
    if (!buf->cap && buf->len) memcpy(data, buf->data, buf->len);
    buf->data = data;
    buf->cap = size - NL_BUF_SLACK;
    return true;
}

void nl_buf_free(nl_buf *buf)
{
    if (buf->cap) nl_block_free(buf->data, buf->cap + NL_BUF_SLACK);
    *buf = (nl_buf){0};
}

void nl_buf_printf(nl_buf *buf, const char *format, ...)
{
    for (size_t room = 128; nl_buf_reserve(buf, room);) {
        room = buf->cap - buf->len;
        va_list args;
        va_start(args, format);
        int len = vsnprintf((char *)buf->data + buf->len, room, format, args);
        va_end(args);
        if (len < 0) break;
        if ((size_t)len < room) {
            buf->len += (size_t)len;
            return;
        }
        room = (size_t)len + 1;
    }
    buf->failed = true;
}

const char *nl_buf_cstr(nl_buf *buf)
{
    if (buf->failed || !nl_buf_reserve(buf, 1)) return "";
    buf->data[buf->len] = 0;
    return (const char *)buf->data;
}

char *nl_buf_take_str(nl_buf *buf)
{
    const char *contents = nl_buf_cstr(buf);
    char *text = buf->failed ? NULL : malloc(buf->len + 1);
    if (text) memcpy(text, contents, buf->len + 1);
    nl_buf_free(buf);
    return text;
}

bool nl_vec_grow(void *items_pointer, size_t *cap, size_t len, size_t extra, size_t item_size)
{
    if (extra > MAX_BYTES / item_size - len) return false;
    size_t count = NL_MAX(NL_MAX(len + extra, 2 * *cap), (size_t)8);
    void *items;
    memcpy((void *)&items, items_pointer, sizeof items);
    items = realloc(items, count * item_size);
    if (!items) return false;
    memcpy(items_pointer, (void *)&items, sizeof items);
    *cap = count;
    return true;
}

/* hiredis parses, and the parts go into an arena: a page of a scan has hundreds of thousands, and a malloc()
 * for each would cost more than the server's work on them. */
#include "graph/falkor/reply.h"

#include <hiredis/hiredis.h>

#define MAX_ITEMS ((size_t)1 << 26)

#if HIREDIS_MAJOR < 1
typedef int item_count;
#else
typedef size_t item_count;
#endif

typedef struct nl_reply_part {
    int type;
    uint32_t len;
    union {
        int64_t integer;
        const char *text;
        struct nl_reply_part *items;
    };
} part;

struct nl_reply_reader {
    redisReader *parser;
    nl_arena *memory;
    part *root;
};

static bool has_type(nl_reply reply, int type)
{
    return reply && reply->type == type;
}

bool nl_reply_is_array(nl_reply reply)
{
    return has_type(reply, REDIS_REPLY_ARRAY);
}

size_t nl_reply_len(nl_reply array)
{
    return nl_reply_is_array(array) ? array->len : 0;
}

nl_reply nl_reply_at(nl_reply array, size_t index)
{
    return index < nl_reply_len(array) ? &array->items[index] : NULL;
}

bool nl_reply_is_text(nl_reply reply)
{
    return has_type(reply, REDIS_REPLY_STRING) || has_type(reply, REDIS_REPLY_STATUS);
}

bool nl_reply_is_integer(nl_reply reply)
{
    return has_type(reply, REDIS_REPLY_INTEGER);
}

int64_t nl_reply_integer(nl_reply reply)
{
    return nl_reply_is_integer(reply) ? reply->integer : 0;
}

nl_view nl_reply_text(nl_reply reply)
{
    return nl_reply_is_text(reply) ? nl_view_of(reply->text, reply->len) : nl_view_str("");
}

/* A query that fails while it streams rows ends its reply with the error. */
const char *nl_reply_fault(nl_reply reply)
{
    if (nl_reply_len(reply)) reply = nl_reply_at(reply, nl_reply_len(reply) - 1);
    return has_type(reply, REDIS_REPLY_ERROR) ? reply->text : NULL;
}

size_t nl_reply_rows(nl_reply result)
{
    return nl_reply_len(nl_reply_at(result, 1));
}

nl_reply nl_reply_item(nl_reply list, size_t index)
{
    return nl_reply_at(nl_reply_at(list, index), 1);
}

nl_reply nl_reply_cell(nl_reply result, size_t row, size_t column)
{
    return nl_reply_item(nl_reply_at(nl_reply_at(result, 1), row), column);
}

/* Puts `value` in its array, or makes it the root. */
static void *place(const redisReadTask *task, part value)
{
    nl_reply_reader *reader = task->privdata;
    if (reader->memory->failed) return NULL;
    part *at = task->parent ? &((part *)task->parent->obj)->items[task->idx]
                            : (reader->root = NL_ARENA_NEW(reader->memory, part, 1));
    if (at) *at = value;
    return at;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the library's signature. */
static void *place_text(const redisReadTask *task, char *text, size_t len)
{
    nl_reply_reader *reader = task->privdata;
    if (len > UINT32_MAX) return NULL;
    return place(task, (part){task->type, (uint32_t)len, .text = nl_arena_copy(reader->memory, text, len)});
}

static void *place_array(const redisReadTask *task, item_count count)
{
    nl_reply_reader *reader = task->privdata;
    size_t len = count;
    if (len > MAX_ITEMS) return NULL;
    return place(task, (part){task->type, (uint32_t)len, .items = NL_ARENA_NEW(reader->memory, part, len)});
}

static void *place_integer(const redisReadTask *task, long long integer)
{
    return place(task, (part){REDIS_REPLY_INTEGER, .integer = integer});
}

static void *place_null(const redisReadTask *task)
{
    return place(task, (part){.type = REDIS_REPLY_NIL});
}

nl_reply_reader *nl_reply_reader_new(void)
{
    static redisReplyObjectFunctions makers = {.createString = place_text,
                                               .createArray = place_array,
                                               .createInteger = place_integer,
                                               .createNil = place_null};
    nl_reply_reader *reader = calloc(1, sizeof *reader);
    if (!reader || !(reader->parser = redisReaderCreateWithFunctions(&makers))) {
        free(reader);
        return NULL;
    }
    reader->parser->maxbuf = 0;
    reader->parser->privdata = reader;
    return reader;
}

void nl_reply_reader_free(nl_reply_reader *reader)
{
    if (reader) redisReaderFree(reader->parser);
    free(reader);
}

nilas_status nl_reply_reader_feed(nl_reply_reader *reader, nl_view bytes, nilas_error *err)
{
    NL_TRY_ALLOC(redisReaderFeed(reader->parser, (const char *)bytes.data, bytes.len) == REDIS_OK);
    return NILAS_OK;
}

nilas_status nl_reply_reader_next(nl_reply_reader *reader, nl_arena *memory, nl_reply *out, nilas_error *err)
{
    void *whole = NULL;
    reader->memory = memory;
    *out = NULL;
    int result = redisReaderGetReply(reader->parser, &whole);
    NL_TRY_ALLOC(!memory->failed);
    if (result != REDIS_OK || (whole && whole != reader->root))
        return nl_fail(err, NILAS_IO, "the answer is not in the Redis protocol (%s)", reader->parser->errstr);
    *out = whole;
    return NILAS_OK;
}

#include "graph/link.h"

#include <hiredis/hiredis.h>

#include "base/str.h"
#include "graph/wire.h"

/* Enough that the server always finds the next command waiting, and few enough to bound its buffers. */
#define MAX_WAITING 8
#define MAX_WAITING_BYTES ((size_t)24 << 20)
#define SMALL_WORD_BYTES 4096

typedef struct waiter {
    nl_reply_fn on_reply;
    void *ticket;
    size_t bytes;
    bool abandoned;
} waiter;

struct nl_link {
    const nl_server_url *url;
    nl_wire *wire;
    redisReader *reader;
    bool broken; /* The stream of commands or of replies stopped midway. */
    nl_buf out;
    waiter waiting[MAX_WAITING]; /* A ring. */
    size_t first, count, waiting_bytes;
    redisReply *last;
};

bool nl_reply_is_array(nl_reply reply)
{
    return reply && reply->type == REDIS_REPLY_ARRAY;
}

size_t nl_reply_len(nl_reply array)
{
    return nl_reply_is_array(array) ? array->elements : 0;
}

nl_reply nl_reply_at(nl_reply array, size_t index)
{
    return index < nl_reply_len(array) ? array->element[index] : NULL;
}

bool nl_reply_is_text(nl_reply reply)
{
    return reply && (reply->type == REDIS_REPLY_STRING || reply->type == REDIS_REPLY_STATUS);
}

bool nl_reply_is_integer(nl_reply reply)
{
    return reply && reply->type == REDIS_REPLY_INTEGER;
}

int64_t nl_reply_integer(nl_reply reply)
{
    return nl_reply_is_integer(reply) ? reply->integer : 0;
}

nl_view nl_reply_text(nl_reply reply)
{
    return nl_reply_is_text(reply) ? nl_view_of(reply->str, reply->len) : nl_view_str("");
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

static nilas_status break_link(nl_link *link, nilas_status status, nilas_error *err)
{
    link->broken = true;
    if (status != NILAS_CANCELLED) nl_error_prefix(err, "FalkorDB at %s", link->url->shown);
    return status;
}

static nilas_status server_error(const nl_link *link, const char *text, nilas_error *err)
{
    const char *shown = link->url->shown;
    if (strstr(text, "on empty key"))
        return nl_fail(err, NILAS_NOT_FOUND, "FalkorDB at %s has no such graph", shown);
    if (nl_starts_with(text, "NOAUTH"))
        return nl_fail(err, NILAS_INVALID,
                       "FalkorDB at %s needs authentication; put a password in the URL, as in "
                       "redis://USER:${PASSWORD}@HOST",
                       shown);
    if (nl_starts_with(text, "NOPERM"))
        return nl_fail(err, NILAS_INVALID, "FalkorDB at %s denies this user: %.500s", shown, text);
    if (nl_starts_with(text, "ERR unknown command 'GRAPH."))
        return nl_fail(err, NILAS_INVALID, "the server at %s has no FalkorDB module loaded", shown);
    return nl_fail(err, NILAS_IO, "FalkorDB at %s: %.500s", shown, text);
}

static nilas_status read_reply(nl_link *link, redisReply **out, nilas_error *err)
{
    for (;;) {
        void *reply = NULL;
        nl_view bytes = {0};
        if (redisReaderGetReply(link->reader, &reply) != REDIS_OK)
            return nl_fail(err, NILAS_IO, "the answer is not in the Redis protocol (%s)",
                           link->reader->errstr);
        if (reply) {
            *out = reply;
            return NILAS_OK;
        }
        NL_TRY(nl_wire_read(link->wire, &bytes, err));
        NL_TRY_ALLOC(redisReaderFeed(link->reader, (const char *)bytes.data, bytes.len) == REDIS_OK);
    }
}

/* A query that fails while it streams rows ends its reply with the error. */
static nilas_status check_reply(const nl_link *link, nl_reply reply, nilas_error *err)
{
    if (nl_reply_len(reply)) reply = nl_reply_at(reply, nl_reply_len(reply) - 1);
    return reply && reply->type == REDIS_REPLY_ERROR ? server_error(link, reply->str, err) : NILAS_OK;
}

static nilas_status serve_oldest(nl_link *link, redisReply **out, nilas_error *err)
{
    redisReply *reply = NULL;
    nilas_status status = read_reply(link, &reply, err);
    if (status != NILAS_OK) return break_link(link, status, err);
    waiter oldest = link->waiting[link->first];
    link->first = (link->first + 1) % MAX_WAITING;
    link->count--;
    link->waiting_bytes -= oldest.bytes;
    if (!oldest.abandoned) status = check_reply(link, reply, err);
    if (!oldest.abandoned && status == NILAS_OK && oldest.on_reply)
        status = oldest.on_reply(oldest.ticket, reply, err);
    free(oldest.ticket);
    if (out)
        *out = reply;
    else
        freeReplyObject(reply);
    return status;
}

static nilas_status flush_out(nl_link *link, nilas_error *err)
{
    NL_TRY_ALLOC(!link->out.failed);
    NL_TRY(nl_wire_write(link->wire, nl_buf_view(&link->out), err));
    link->out.len = 0;
    return NILAS_OK;
}

static nilas_status write_command(nl_link *link, const nl_view *words, size_t count, nilas_error *err)
{
    nl_buf_printf(&link->out, "*%zu\r\n", count);
    for (size_t i = 0; i < count; i++) {
        nl_buf_printf(&link->out, "$%zu\r\n", words[i].len);
        if (words[i].len <= SMALL_WORD_BYTES) {
            nl_buf_put_view(&link->out, words[i]);
        } else {
            NL_TRY(flush_out(link, err));
            NL_TRY(nl_wire_write(link->wire, words[i], err));
        }
        nl_buf_put_str(&link->out, "\r\n");
    }
    return flush_out(link, err);
}

static nilas_status check_usable(const nl_link *link, nilas_error *err)
{
    if (!link->broken) return NILAS_OK;
    return nl_fail(err, NILAS_IO, "FalkorDB at %s: the connection was lost", link->url->shown);
}

nilas_status nl_link_send(nl_link *link, const nl_view *words, size_t count, nl_reply_fn on_reply,
                          void *ticket, nilas_error *err)
{
    nilas_status status = check_usable(link, err);
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += words[i].len;
    while (status == NILAS_OK && (link->count == MAX_WAITING || link->waiting_bytes > MAX_WAITING_BYTES))
        status = serve_oldest(link, NULL, err);
    if (status == NILAS_OK) {
        status = write_command(link, words, count, err);
        if (status != NILAS_OK) break_link(link, status, err);
    }
    if (status != NILAS_OK) {
        free(ticket);
        return status;
    }
    link->waiting[(link->first + link->count++) % MAX_WAITING] = (waiter){on_reply, ticket, bytes, false};
    link->waiting_bytes += bytes;
    return NILAS_OK;
}

static const char *query_command(bool writes)
{
    return writes ? "GRAPH.QUERY" : "GRAPH.RO_QUERY";
}

nilas_status nl_link_send_query(nl_link *link, const char *graph, bool writes, const nl_buf *cypher,
                                nl_reply_fn on_reply, void *ticket, nilas_error *err)
{
    if (cypher->failed) {
        free(ticket);
        return nl_no_memory(err);
    }
    nl_view words[] = {nl_view_str(query_command(writes)), nl_view_str(graph), nl_buf_view(cypher),
                       nl_view_str("--compact")};
    return nl_link_send(link, words, NL_COUNT(words), on_reply, ticket, err);
}

nilas_status nl_link_drain(nl_link *link, nilas_error *err)
{
    NL_TRY(check_usable(link, err));
    while (link->count) NL_TRY(serve_oldest(link, NULL, err));
    return NILAS_OK;
}

void nl_link_abandon(nl_link *link)
{
    for (size_t i = 0; i < MAX_WAITING; i++) link->waiting[i].abandoned = true;
}

nilas_status nl_link_call(nl_link *link, const char *const *words, nl_reply *out, nilas_error *err)
{
    NL_VEC(nl_view) views = {0};
    nilas_status status = NILAS_OK;
    NL_CHECK(nl_link_drain(link, err));
    for (; *words; words++) NL_CHECK_ALLOC(NL_VEC_PUSH(&views, nl_view_str(*words)));
    NL_CHECK(nl_link_send(link, views.items, views.len, NULL, NULL, err));
    freeReplyObject(link->last);
    link->last = NULL;
    NL_CHECK(serve_oldest(link, &link->last, err));
    if (out) *out = link->last;
cleanup:
    free(views.items);
    return status;
}

nilas_status nl_link_query(nl_link *link, const char *graph, bool writes, const char *cypher, nl_reply *out,
                           nilas_error *err)
{
    return nl_link_call(link, NL_WORDS(query_command(writes), graph, cypher, "--compact"), out, err);
}

/* A server's answer to AUTH may quote the password, so it is never passed on. */
static nilas_status log_in(nl_link *link, nilas_error *err)
{
    const nl_server_url *url = link->url;
    const char *password = url->password ? url->password : "";
    nilas_status status = nl_link_call(
        link, url->user ? NL_WORDS("AUTH", url->user, password) : NL_WORDS("AUTH", password), NULL, err);
    if (status == NILAS_OK || link->broken) return status;
    return nl_fail(
        err, NILAS_INVALID,
        "FalkorDB at %s refused authentication: the user name or the password is wrong, or the server "
        "takes none",
        url->shown);
}

nilas_status nl_link_open(nl_ctx *ctx, const nl_server_url *url, nl_link **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_link *link = calloc(1, sizeof *link);
    NL_CHECK_ALLOC(link && (link->reader = redisReaderCreate()));
    link->url = url;
    link->reader->maxbuf = 0;
    status = nl_wire_open(ctx, url, &link->wire, err);
    if (status != NILAS_OK) {
        if (status != NILAS_CANCELLED) nl_error_prefix(err, "cannot connect to FalkorDB at %s", url->shown);
        goto cleanup;
    }
    if (url->user || url->password) NL_CHECK(log_in(link, err));
    NL_CHECK(nl_link_call(link, url->db ? NL_WORDS("SELECT", url->db) : NL_WORDS("PING"), NULL, err));
    nl_wire_wait_forever(link->wire);
    *out = link;
    link = NULL;
cleanup:
    nl_link_close(link);
    return status;
}

void nl_link_close(nl_link *link)
{
    if (!link) return;
    for (size_t i = 0; i < link->count; i++) free(link->waiting[(link->first + i) % MAX_WAITING].ticket);
    nl_wire_close(link->wire);
    if (link->reader) redisReaderFree(link->reader);
    freeReplyObject(link->last);
    nl_buf_free(&link->out);
    free(link);
}

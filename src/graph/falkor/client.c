/* Each command that was sent has a waiter, in a ring, until its reply is read.
 *
 *   waiter:      waiting --(abandon)--> abandoned;  either --(its reply is read)--> gone
 *                waiting --(the server's queue was full)--> waiting, at the ring's end
 *   connection:  usable --(a write or a read fails, or is cancelled)--> broken, for good
 *
 * Invariants:
 * 1. Replies come in the order of commands, so the next one is the oldest waiter's. An abandoned waiter's
 *    reply is still read, and then dropped.
 * 2. An error that the server sends is a whole reply, and leaves the connection usable.
 * 3. A broken connection may have stopped inside a command or a reply, so it is not used again. */
#include "graph/falkor/client.h"

#include <stdio.h>

#include "base/assert.h"
#include "base/clock.h"
#include "base/str.h"

/* Enough that the server always finds the next command waiting, and few enough to bound its buffers. */
#define MAX_WAITING 8
#define MAX_WAITING_BYTES ((size_t)24 << 20)
/* Half the lease of a syncer's lock. */
#define BUSY_PATIENCE_MS 30000
#define MAX_BUSY_PAUSE_MS 20
#define A_DAY_MS 86400000

typedef struct waiter {
    nl_reply_fn on_reply;
    void *ticket;
    nl_buf command;
    int64_t refusals, first_refused_ms;
    bool abandoned;
} waiter;

struct nl_falkor {
    nl_ctx *ctx;
    const char *shown;
    nl_socket *sock;
    nl_reply_reader *reader;
    nl_moved_fn has_moved;
    void *moved_arg;
    bool broken; /* The stream of commands or of replies stopped midway. */
    char timeout_ms[24];
    char redirection[320];
    waiter waiting[MAX_WAITING]; /* A ring. */
    size_t first, count, waiting_bytes;
    nl_arena kept; /* Holds the reply that the last call gave out. */
};

static nilas_status break_link(nl_falkor *client, nilas_status status, nilas_error *err)
{
    client->broken = true;
    if (status != NILAS_CANCELLED) nl_error_prefix(err, "FalkorDB at %s", client->shown);
    return status;
}

static nilas_status server_error(nl_falkor *client, const char *text, nilas_error *err)
{
    static const char *const redirections[] = {"MOVED ", "ASK ", "TRYAGAIN ", "CLUSTERDOWN "};
    const char *shown = client->shown;
    for (size_t i = 0; i < NL_COUNT(redirections); i++)
        if (nl_starts_with(text, redirections[i]))
            (void)snprintf(client->redirection, sizeof client->redirection, "%s", text);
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
    if (nl_starts_with(text, "ERR unknown command 'GET'"))
        return nl_fail(err, NILAS_INVALID,
                       "the server at %s holds no keys; name a Sentinel as redis+sentinel://HOST:PORT/NAME",
                       shown);
    if (strstr(text, "constraint violation"))
        return nl_fail(err, NILAS_INVALID,
                       NL_BROKEN_CONSTRAINT " (%.300s); correct the rows or drop the constraint", text);
    return nl_fail(err, NILAS_IO, "FalkorDB at %s: %.500s", shown, text);
}

static nilas_status read_reply(nl_falkor *client, nl_arena *memory, nl_reply *out, nilas_error *err)
{
    for (;;) {
        nl_view bytes = {0};
        NL_TRY(nl_reply_reader_next(client->reader, memory, out, err));
        if (*out) return NILAS_OK;
        NL_TRY(nl_socket_read(client->sock, &bytes, err));
        NL_TRY(nl_reply_reader_feed(client->reader, bytes, err));
    }
}

/* Such a query has not begun, so it is safe to send again. */
static bool should_resend(waiter *sent, const char *error)
{
    if (sent->abandoned || !error ||
        !(strstr(error, "Max pending queries exceeded") || strstr(error, "Write queue is full")))
        return false;
    if (!sent->refusals++) sent->first_refused_ms = nl_monotonic_ms();
    return nl_monotonic_ms() - sent->first_refused_ms < BUSY_PATIENCE_MS;
}

static void free_waiter(waiter *sent)
{
    free(sent->ticket);
    nl_buf_free(&sent->command);
}

static nilas_status transmit_take(nl_falkor *client, waiter sent, nilas_error *err)
{
    NL_ASSERT(client->count < MAX_WAITING && !client->broken);
    client->waiting[(client->first + client->count++) % MAX_WAITING] = sent;
    client->waiting_bytes += sent.command.len;
    nilas_status status =
        sent.refusals ? nl_ctx_sleep(client->ctx, NL_MIN(sent.refusals, MAX_BUSY_PAUSE_MS), err) : NILAS_OK;
    if (status == NILAS_OK) status = nl_socket_write(client->sock, nl_buf_view(&sent.command), err);
    return status == NILAS_OK ? NILAS_OK : break_link(client, status, err);
}

/* The reply goes into `memory`. *out is of no use when the command was sent again. */
static nilas_status serve_into(nl_falkor *client, nl_arena *memory, nl_reply *out, nilas_error *err)
{
    NL_ASSERT(client->count > 0 && !client->broken);
    nilas_status status = read_reply(client, memory, out, err);
    if (status != NILAS_OK) return break_link(client, status, err);
    waiter oldest = client->waiting[client->first];
    const char *error = nl_reply_fault(*out);
    client->first = (client->first + 1) % MAX_WAITING;
    client->count--;
    client->waiting_bytes -= oldest.command.len;
    if (should_resend(&oldest, error)) return transmit_take(client, oldest, err);
    if (!oldest.abandoned && error)
        status = server_error(client, error, err);
    else if (!oldest.abandoned && oldest.on_reply)
        status = oldest.on_reply(oldest.ticket, *out, err);
    free_waiter(&oldest);
    return status;
}

static nilas_status serve_oldest(nl_falkor *client, nilas_error *err)
{
    nl_arena memory = {0};
    nl_reply reply = NULL;
    nilas_status status = serve_into(client, &memory, &reply, err);
    nl_arena_free(&memory);
    return status;
}

static nilas_status check_usable(const nl_falkor *client, nilas_error *err)
{
    if (!client->broken) return NILAS_OK;
    return nl_fail(err, NILAS_IO, "FalkorDB at %s: the connection was lost", client->shown);
}

nilas_status nl_falkor_send(nl_falkor *client, const nl_view *words, size_t count, nl_reply_fn on_reply,
                            void *ticket, nilas_error *err)
{
    nilas_status status = check_usable(client, err);
    waiter sent = {.on_reply = on_reply, .ticket = ticket};
    nl_buf_printf(&sent.command, "*%zu\r\n", count);
    for (size_t i = 0; i < count; i++) {
        nl_buf_printf(&sent.command, "$%zu\r\n", words[i].len);
        nl_buf_put_view(&sent.command, words[i]);
        nl_buf_put_str(&sent.command, "\r\n");
    }
    if (sent.command.failed) status = nl_no_memory(err);
    while (status == NILAS_OK && (client->count == MAX_WAITING || client->waiting_bytes > MAX_WAITING_BYTES))
        status = serve_oldest(client, err);
    if (status == NILAS_OK) return transmit_take(client, sent, err);
    free_waiter(&sent);
    return status;
}

static const char *query_command(bool writes)
{
    return writes ? "GRAPH.QUERY" : "GRAPH.RO_QUERY";
}

nilas_status nl_falkor_send_query(nl_falkor *client, const char *graph, bool writes, const nl_buf *cypher,
                                  nl_reply_fn on_reply, void *ticket, nilas_error *err)
{
    if (cypher->failed) {
        free(ticket);
        return nl_no_memory(err);
    }
    nl_view words[] = {
        nl_view_str(query_command(writes)), nl_view_str(graph),     nl_buf_view(cypher),
        nl_view_str("--compact"),           nl_view_str("TIMEOUT"), nl_view_str(client->timeout_ms)};
    return nl_falkor_send(client, words, NL_COUNT(words), on_reply, ticket, err);
}

nilas_status nl_falkor_drain(nl_falkor *client, nilas_error *err)
{
    NL_TRY(check_usable(client, err));
    while (client->count) NL_TRY(serve_oldest(client, err));
    return NILAS_OK;
}

void nl_falkor_abandon(nl_falkor *client)
{
    for (size_t i = 0; i < MAX_WAITING; i++) client->waiting[i].abandoned = true;
}

nilas_status nl_falkor_call(nl_falkor *client, const char *const *words, nl_reply *out, nilas_error *err)
{
    NL_VEC(nl_view) views = {0};
    nl_reply reply = NULL;
    nilas_status status = NILAS_OK;
    NL_CHECK(nl_falkor_drain(client, err));
    for (; *words; words++) NL_CHECK_ALLOC(NL_VEC_PUSH(&views, nl_view_str(*words)));
    NL_CHECK(nl_falkor_send(client, views.items, views.len, NULL, NULL, err));
    while (client->count) {
        nl_arena_free(&client->kept);
        NL_CHECK(serve_into(client, &client->kept, &reply, err));
    }
    if (out) *out = reply;
cleanup:
    free(views.items);
    return status;
}

nilas_status nl_falkor_query(nl_falkor *client, const char *graph, bool writes, const char *cypher,
                             nl_reply *out, nilas_error *err)
{
    return nl_falkor_call(
        client, NL_WORDS(query_command(writes), graph, cypher, "--compact", "TIMEOUT", client->timeout_ms),
        out, err);
}

/* A server's answer to AUTH may quote the password, so it is never passed on. */
static nilas_status log_in(nl_falkor *client, const nl_server_url *url, nilas_error *err)
{
    const char *password = url->password ? url->password : "";
    nilas_status status = nl_falkor_call(
        client, url->user ? NL_WORDS("AUTH", url->user, password) : NL_WORDS("AUTH", password), NULL, err);
    if (status == NILAS_OK || client->broken) return status;
    return nl_fail(
        err, NILAS_INVALID,
        "FalkorDB at %s refused authentication: the user name or the password is wrong, or the server "
        "takes none",
        url->shown);
}

nilas_status nl_falkor_open(nl_ctx *ctx, const nl_server_url *url, nl_falkor **out, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_falkor *client = calloc(1, sizeof *client);
    NL_CHECK_ALLOC(client && (client->reader = nl_reply_reader_new()));
    client->ctx = ctx;
    client->shown = url->shown;
    status = nl_socket_open(ctx, url, &client->sock, err);
    if (status != NILAS_OK) {
        if (status != NILAS_CANCELLED) nl_error_prefix(err, "cannot connect to FalkorDB at %s", url->shown);
        goto cleanup;
    }
    if (url->user || url->password) NL_CHECK(log_in(client, url, err));
    NL_CHECK(nl_falkor_call(client, url->db ? NL_WORDS("SELECT", url->db) : NL_WORDS("PING"), NULL, err));
    *out = client;
    client = NULL;
cleanup:
    nl_falkor_close(client);
    return status;
}

/* A query's TIMEOUT of 0 lifts the server's TIMEOUT, but means its TIMEOUT_DEFAULT; and one past TIMEOUT_MAX
 * is refused. The user may be denied GRAPH.CONFIG. */
nilas_status nl_falkor_lift_timeouts(nl_falkor *client, nilas_error *err)
{
    nl_reply reply = NULL;
    int64_t most_ms = 0;
    nilas_status status = nl_falkor_call(client, NL_WORDS("GRAPH.CONFIG", "GET", "TIMEOUT_MAX"), &reply, err);
    if (client->broken) return status;
    if (status == NILAS_OK && !(most_ms = nl_reply_integer(nl_reply_at(reply, 1)))) most_ms = A_DAY_MS;
    (void)snprintf(client->timeout_ms, sizeof client->timeout_ms, "%lld", (long long)most_ms);
    nl_socket_wait_forever(client->sock);
    return NILAS_OK;
}

void nl_falkor_watch_take(nl_falkor *client, nl_moved_fn has_moved, void *arg)
{
    client->has_moved = has_moved;
    client->moved_arg = arg;
    nl_socket_watch(client->sock, has_moved, arg);
}

bool nl_falkor_has_moved(const nl_falkor *client)
{
    return client->has_moved && client->has_moved(client->moved_arg);
}

const char *nl_falkor_redirection(const nl_falkor *client)
{
    return client->redirection;
}

void nl_falkor_close(nl_falkor *client)
{
    if (!client) return;
    for (size_t i = 0; i < client->count; i++)
        free_waiter(&client->waiting[(client->first + i) % MAX_WAITING]);
    nl_socket_close(client->sock);
    free(client->moved_arg);
    nl_reply_reader_free(client->reader);
    nl_arena_free(&client->kept);
    free(client);
}

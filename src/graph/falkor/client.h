/* A pipelined connection to FalkorDB. One thread at a time uses it.
 *
 * The server runs one connection's commands in order, also after one of them has failed. So a command that
 * must not follow a failure goes by nl_falkor_call(), which first reads every earlier reply. So does one that
 * must follow a query: a query that a busy server turns away is sent again, behind those sent since. */
#ifndef NL_GRAPH_FALKOR_CLIENT_H
#define NL_GRAPH_FALKOR_CLIENT_H

#include "base/ctx.h"
#include "graph/falkor/reply.h"
#include "graph/falkor/socket.h"

typedef struct nl_falkor nl_falkor;

/* How the message of a broken constraint begins. */
#define NL_BROKEN_CONSTRAINT "the tables break a constraint of the graph"

/* Gets a reply that is no error. */
typedef nilas_status (*nl_reply_fn)(void *ticket, nl_reply reply, nilas_error *err);

/* Goes to the first host of `url`, whose `shown` is borrowed until the client is closed; see route.h.
 * NILAS_INVALID: the credentials or the certificate are refused. */
nilas_status nl_falkor_open(nl_ctx *ctx, const nl_server_url *url, nl_falkor **out, nilas_error *err);
/* Until this, a server that stays silent for 10 seconds is a failure. From here on the client's queries may
 * take as long as the server allows. */
nilas_status nl_falkor_lift_timeouts(nl_falkor *client, nilas_error *err);
/* Says how to learn that another server has taken this one's place. `arg` comes from malloc(), and the client
 * frees it. */
void nl_falkor_watch_take(nl_falkor *client, nl_moved_fn has_moved, void *arg);
bool nl_falkor_has_moved(const nl_falkor *client);
/* The last error by which a cluster sent the client elsewhere or asked it to wait, or "". */
const char *nl_falkor_redirection(const nl_falkor *client);
void nl_falkor_close(nl_falkor *client);

/* Sends a command, and hands its reply to `on_reply` during some later call on the client. `ticket` comes
 * from malloc() or is NULL; the client frees it, whatever happens. */
nilas_status nl_falkor_send(nl_falkor *client, const nl_view *words, size_t count, nl_reply_fn on_reply,
                            void *ticket, nilas_error *err);
/* The same for a Cypher query. One that only reads never creates the graph. */
nilas_status nl_falkor_send_query(nl_falkor *client, const char *graph, bool writes, const nl_buf *cypher,
                                  nl_reply_fn on_reply, void *ticket, nilas_error *err);
/* Waits for every reply. */
nilas_status nl_falkor_drain(nl_falkor *client, nilas_error *err);
/* Forgets the handlers of the replies that are still to come, after a failure. */
void nl_falkor_abandon(nl_falkor *client);

/* These drain, send, and wait. *out is good until the next of these calls; `out` may be NULL.
 * `words` ends with NULL. An error from the server is NILAS_NOT_FOUND for a graph that does not exist,
 * NILAS_INVALID when access is denied, and else NILAS_IO. */
nilas_status nl_falkor_call(nl_falkor *client, const char *const *words, nl_reply *out, nilas_error *err);
nilas_status nl_falkor_query(nl_falkor *client, const char *graph, bool writes, const char *cypher,
                             nl_reply *out, nilas_error *err);
#define NL_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

#endif

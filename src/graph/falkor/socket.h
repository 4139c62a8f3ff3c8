/* A byte stream to a server, over TCP, TLS or a unix socket. Every wait ends when the context is cancelled,
 * and no signal is ever raised. */
#ifndef NL_GRAPH_FALKOR_SOCKET_H
#define NL_GRAPH_FALKOR_SOCKET_H

#include "base/ctx.h"
#include "graph/falkor/url.h"

typedef struct nl_socket nl_socket;

/* Goes to the first host. Until nl_socket_wait_forever(), a server that stays silent for 10 seconds is a
 * failure. */
nilas_status nl_socket_open(nl_ctx *ctx, const nl_server_url *url, nl_socket **out, nilas_error *err);
void nl_socket_wait_forever(nl_socket *sock);
/* Asked again and again while a wait lasts. True ends the wait with a failure. */
typedef bool (*nl_moved_fn)(void *arg);
void nl_socket_watch(nl_socket *sock, nl_moved_fn has_moved, void *arg);
nilas_status nl_socket_write(nl_socket *sock, nl_view bytes, nilas_error *err);
/* At least one byte, good until the next call. */
nilas_status nl_socket_read(nl_socket *sock, nl_view *out, nilas_error *err);
void nl_socket_close(nl_socket *sock);

#endif

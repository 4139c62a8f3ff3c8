/* A byte stream to a server, over TCP, TLS or a unix socket. Every wait ends when the context is cancelled,
 * and no signal is ever raised. */
#ifndef NL_GRAPH_WIRE_H
#define NL_GRAPH_WIRE_H

#include "base/ctx.h"
#include "graph/url.h"

typedef struct nl_wire nl_wire;

/* Until nl_wire_wait_forever(), a server that stays silent for 10 seconds is a failure. */
nilas_status nl_wire_open(nl_ctx *ctx, const nl_server_url *url, nl_wire **out, nilas_error *err);
void nl_wire_wait_forever(nl_wire *wire);
nilas_status nl_wire_write(nl_wire *wire, nl_view bytes, nilas_error *err);
/* At least one byte, good until the next call. */
nilas_status nl_wire_read(nl_wire *wire, nl_view *out, nilas_error *err);
void nl_wire_close(nl_wire *wire);

#endif

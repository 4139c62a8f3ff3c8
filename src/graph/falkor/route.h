/* From a URL to the server that holds a graph: the first host that answers, the primary that a Sentinel
 * names, or the node that a cluster redirects to. */
#ifndef NL_GRAPH_FALKOR_ROUTE_H
#define NL_GRAPH_FALKOR_ROUTE_H

#include "graph/falkor/client.h"

/* `url` and `graph` are borrowed until the client is closed. If no host leads to a server, the failure is the
 * last one's. While the server is silent the hosts are asked again, and a wait fails once they name another.
 */
nilas_status nl_falkor_connect(nl_ctx *ctx, const nl_server_url *url, const char *graph, nl_falkor **out,
                               nilas_error *err);

#endif

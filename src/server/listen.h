/* The listening socket. */
#ifndef NL_SERVER_LISTEN_H
#define NL_SERVER_LISTEN_H

#include "base/error.h"

#define NL_URL_SIZE 320

typedef struct nl_listener {
    int fd;
    bool loopback;
    char url[NL_URL_SIZE];
} nl_listener;

/* `address` is HOST:PORT, with an IPv6 host in brackets. The caller closes out->fd. */
nilas_status nl_listen(const char *address, bool tls, bool loopback_only, nl_listener *out, nilas_error *err);

#endif

#include "server/listen.h"

#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "base/str.h"

#define HOST_SIZE 256

static bool is_loopback(const struct addrinfo *address)
{
    if (address->ai_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address->ai_addr)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address->ai_addr)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static nilas_status resolve(const char *address, struct addrinfo **out, nilas_error *err)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    const char *colon = strrchr(address, ':');
    char host[HOST_SIZE];
    int64_t port = 0;
    if (!colon || colon == address || colon - address >= HOST_SIZE ||
        !nl_parse_i64(nl_view_str(colon + 1), &port) || port < 0 || port > UINT16_MAX)
        return nl_fail(err, NILAS_INVALID, "'%s' is not HOST:PORT, such as 127.0.0.1:8181", address);
    int brackets = address[0] == '[' && colon[-1] == ']';
    snprintf(host, sizeof host, "%.*s", (int)(colon - address) - 2 * brackets, address + brackets);
    int code = getaddrinfo(host, colon + 1, &hints, out);
    return code ? nl_fail(err, NILAS_INVALID, "cannot listen on %s: %s", address, gai_strerror(code))
                : NILAS_OK;
}

nilas_status nl_listen(const char *address, bool tls, bool loopback_only, nl_listener *out, nilas_error *err)
{
    struct addrinfo *found = NULL;
    struct sockaddr_in6 bound = {0}; /* The port lies at the same place in both families. */
    socklen_t bound_len = sizeof bound;
    nilas_status status = NILAS_OK;
    int fd = -1, on = 1;
    NL_TRY(resolve(address, &found, err));
    out->loopback = is_loopback(found);
    if (loopback_only && !out->loopback)
        NL_CHECK(nl_fail(err, NILAS_INVALID,
                         "%s can be reached from other machines, so it needs --token-file", address));

    fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &bound_len) != 0) {
        status = nl_fail_errno(err, "cannot listen on %s", address);
        nl_error_append(err, "; choose another address with --listen");
        goto cleanup;
    }
    snprintf(out->url, sizeof out->url, "%s://%.*s:%u", tls ? "https" : "http",
             (int)(strrchr(address, ':') - address), address, ntohs(bound.sin6_port));
    out->fd = fd;
    fd = -1;
cleanup:
    if (fd >= 0) close(fd);
    freeaddrinfo(found);
    return status;
}

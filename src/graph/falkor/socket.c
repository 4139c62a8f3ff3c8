#include "graph/falkor/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"

#define GREETING_MS 10000
#define SILENCE_MS 1000
#define CHUNK_BYTES 65536

/* OpenSSL works on memory buffers, so only this file touches the socket. */
struct nl_socket {
    nl_ctx *ctx;
    int fd;
    bool patient;
    nl_moved_fn has_moved;
    void *moved_arg;
    SSL_CTX *tls_settings;
    SSL *tls;
    uint8_t chunk[CHUNK_BYTES];
};

static nilas_status fail_socket(int code, nilas_error *err)
{
    nl_error_set_errno(err, code, "the connection failed");
    if (err) err->status = NILAS_IO;
    return NILAS_IO;
}

static nilas_status wait_for(const nl_socket *sock, short events, nilas_error *err)
{
    int64_t start_ms = nl_monotonic_ms();
    for (;;) {
        NL_TRY(nl_ctx_check(sock->ctx, err));
        int ready = poll(&(struct pollfd){.fd = sock->fd, .events = events}, 1, 100);
        if (ready > 0) return NILAS_OK;
        if (ready < 0 && errno != EINTR) return fail_socket(errno, err);
        int64_t silent_ms = nl_monotonic_ms() - start_ms;
        if (sock->has_moved && silent_ms > SILENCE_MS && sock->has_moved(sock->moved_arg))
            return nl_fail(err, NILAS_IO, "the server is silent, and another has taken its place");
        if (!sock->patient && silent_ms > GREETING_MS)
            return nl_fail(err, NILAS_IO, "no answer in %d seconds", GREETING_MS / 1000);
    }
}

static nilas_status socket_write(const nl_socket *sock, nl_view bytes, nilas_error *err)
{
    for (size_t done = 0; done < bytes.len;) {
        ssize_t sent = send(sock->fd, bytes.data + done, bytes.len - done, MSG_NOSIGNAL);
        if (sent >= 0) {
            done += (size_t)sent;
            continue;
        }
        if (errno != EAGAIN && errno != EINTR) return fail_socket(errno, err);
        NL_TRY(wait_for(sock, POLLOUT, err));
    }
    return NILAS_OK;
}

static nilas_status socket_read(nl_socket *sock, nl_view *out, nilas_error *err)
{
    for (;;) {
        ssize_t got = recv(sock->fd, sock->chunk, sizeof sock->chunk, 0);
        if (got > 0) {
            *out = nl_view_of(sock->chunk, (size_t)got);
            return NILAS_OK;
        }
        if (got == 0) return nl_fail(err, NILAS_IO, "the server closed the connection");
        if (errno != EAGAIN && errno != EINTR) return fail_socket(errno, err);
        NL_TRY(wait_for(sock, POLLIN, err));
    }
}

static nilas_status connect_to(nl_socket *sock, const struct sockaddr *address, socklen_t len,
                               nilas_error *err)
{
    if (sock->fd >= 0) close(sock->fd);
    sock->fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (sock->fd < 0) return fail_socket(errno, err);
    if (connect(sock->fd, address, len) == 0) return NILAS_OK;
    if (errno != EINPROGRESS) return fail_socket(errno, err);
    NL_TRY(wait_for(sock, POLLOUT, err));
    int code = 0;
    if (getsockopt(sock->fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code}) != 0) code = errno;
    return code ? fail_socket(code, err) : NILAS_OK;
}

static void set_option(const nl_socket *sock, int level, int name, int value)
{
    (void)setsockopt(sock->fd, level, name, &value, sizeof value);
}

static nilas_status connect_unix(nl_socket *sock, const char *path, nilas_error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        return nl_fail(err, NILAS_INVALID, "the socket's path is too long");
    memcpy(address.sun_path, path, strlen(path) + 1);
    NL_TRY(connect_to(sock, (const struct sockaddr *)&address, sizeof address, err));
    set_option(sock, SOL_SOCKET, SO_SNDBUF, 4 << 20);
    return NILAS_OK;
}

static nilas_status connect_tcp(nl_socket *sock, const nl_server_url *url, nilas_error *err)
{
    struct addrinfo *addresses = NULL;
    int code = getaddrinfo(url->hosts->name, url->hosts->port, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                           &addresses);
    if (code) return nl_fail(err, NILAS_IO, "cannot find the host: %s", gai_strerror(code));
    nilas_status status = NILAS_IO;
    for (const struct addrinfo *at = addresses; at && status == NILAS_IO; at = at->ai_next)
        status = connect_to(sock, at->ai_addr, at->ai_addrlen, err);
    freeaddrinfo(addresses);
    NL_TRY(status);
    /* A query may take any time, so it is the kernel that notices a server that has vanished. */
    set_option(sock, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(sock, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(sock, IPPROTO_TCP, TCP_KEEPIDLE, 15);
    set_option(sock, IPPROTO_TCP, TCP_KEEPINTVL, 5);
    set_option(sock, IPPROTO_TCP, TCP_KEEPCNT, 4);
    return NILAS_OK;
}

static const char *tls_reason(void)
{
    unsigned long code = ERR_peek_error();
    const char *reason =
        ERR_GET_LIB(code) == ERR_LIB_SYS ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return reason ? reason : "the server ended the session";
}

static nilas_status tls_flush(nl_socket *sock, nilas_error *err)
{
    uint8_t bytes[CHUNK_BYTES / 4];
    for (int len; (len = BIO_read(SSL_get_wbio(sock->tls), bytes, sizeof bytes)) > 0;)
        NL_TRY(socket_write(sock, nl_view_of(bytes, (size_t)len), err));
    return NILAS_OK;
}

/* After a call of OpenSSL that gave `result` and did not finish: gets it the bytes that it waits for. */
static nilas_status tls_continue(nl_socket *sock, int result, nilas_error *err)
{
    if (SSL_get_error(sock->tls, result) != SSL_ERROR_WANT_READ) {
        long verdict = SSL_get_verify_result(sock->tls);
        const char *reason = tls_reason();
        if (verdict == X509_V_OK) return nl_fail(err, NILAS_IO, "TLS failed: %s", reason);
        return nl_fail(err, NILAS_INVALID,
                       "the server's TLS certificate is not trusted: %s; name its authority by adding "
                       "?ssl_ca_certs=FILE to the URL",
                       X509_verify_cert_error_string(verdict));
    }
    nl_view bytes = {0};
    NL_TRY(tls_flush(sock, err));
    NL_TRY(socket_read(sock, &bytes, err));
    NL_TRY_ALLOC(BIO_write(SSL_get_rbio(sock->tls), bytes.data, (int)bytes.len) == (int)bytes.len);
    return NILAS_OK;
}

static nilas_status tls_configure(SSL_CTX *settings, const nl_server_url *url, nilas_error *err)
{
    const char *key_file = url->key_file ? url->key_file : url->cert_file;
    const char *bad = NULL;
    SSL_CTX_set_min_proto_version(settings, TLS1_2_VERSION);
    SSL_CTX_set_verify(settings, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_default_passwd_cb_userdata(settings, (char[]){""}); /* Never prompt for a passphrase. */
    if (!url->ca_file) SSL_CTX_set_default_verify_paths(settings);
    if (url->ca_file && !SSL_CTX_load_verify_locations(settings, url->ca_file, NULL))
        bad = url->ca_file;
    else if (url->cert_file && !SSL_CTX_use_certificate_chain_file(settings, url->cert_file))
        bad = url->cert_file;
    else if (key_file && !SSL_CTX_use_PrivateKey_file(settings, key_file, SSL_FILETYPE_PEM))
        bad = key_file;
    SSL_CTX_set_default_passwd_cb_userdata(settings, NULL);
    return bad ? nl_fail(err, NILAS_INVALID, "cannot use %s for TLS: %s", bad, tls_reason()) : NILAS_OK;
}

static nilas_status tls_start(nl_socket *sock, const nl_server_url *url, nilas_error *err)
{
    ERR_clear_error();
    NL_TRY_ALLOC(sock->tls_settings = SSL_CTX_new(TLS_client_method()));
    NL_TRY(tls_configure(sock->tls_settings, url, err));
    NL_TRY_ALLOC(sock->tls = SSL_new(sock->tls_settings));
    SSL_set_bio(sock->tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    NL_TRY_ALLOC(SSL_get_rbio(sock->tls) && SSL_get_wbio(sock->tls));
    if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(sock->tls), url->hosts->name)) {
        char name[NI_MAXHOST] = "";
        memcpy(name, url->hosts->name, NL_MIN(strlen(url->hosts->name), sizeof name - 1));
        NL_TRY_ALLOC(SSL_set1_host(sock->tls, name) && SSL_set_tlsext_host_name(sock->tls, name));
    }
    ERR_clear_error();
    for (int result; (result = SSL_connect(sock->tls)) != 1;) NL_TRY(tls_continue(sock, result, err));
    return tls_flush(sock, err);
}

nilas_status nl_socket_open(nl_ctx *ctx, const nl_server_url *url, nl_socket **out, nilas_error *err)
{
    nl_socket *sock = calloc(1, sizeof *sock);
    NL_TRY_ALLOC(sock);
    sock->ctx = ctx;
    sock->fd = -1;
    nilas_status status =
        url->socket_path ? connect_unix(sock, url->socket_path, err) : connect_tcp(sock, url, err);
    if (status == NILAS_OK && url->tls) status = tls_start(sock, url, err);
    if (status != NILAS_OK) {
        nl_socket_close(sock);
        return status;
    }
    *out = sock;
    return NILAS_OK;
}

void nl_socket_wait_forever(nl_socket *sock)
{
    sock->patient = true;
}

void nl_socket_watch(nl_socket *sock, nl_moved_fn has_moved, void *arg)
{
    sock->has_moved = has_moved;
    sock->moved_arg = arg;
}

nilas_status nl_socket_write(nl_socket *sock, nl_view bytes, nilas_error *err)
{
    if (!sock->tls) return socket_write(sock, bytes, err);
    for (size_t done = 0; done < bytes.len;) {
        int result = SSL_write(sock->tls, bytes.data + done, (int)NL_MIN(bytes.len - done, CHUNK_BYTES));
        NL_TRY(result > 0 ? tls_flush(sock, err) : tls_continue(sock, result, err));
        if (result > 0) done += (size_t)result;
    }
    return NILAS_OK;
}

nilas_status nl_socket_read(nl_socket *sock, nl_view *out, nilas_error *err)
{
    if (!sock->tls) return socket_read(sock, out, err);
    int result = 0;
    while ((result = SSL_read(sock->tls, sock->chunk, sizeof sock->chunk)) <= 0)
        NL_TRY(tls_continue(sock, result, err));
    *out = nl_view_of(sock->chunk, (size_t)result);
    return NILAS_OK;
}

void nl_socket_close(nl_socket *sock)
{
    if (!sock) return;
    SSL_free(sock->tls);
    SSL_CTX_free(sock->tls_settings);
    if (sock->fd >= 0) close(sock->fd);
    free(sock);
}

#include "graph/wire.h"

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
#define CHUNK_BYTES 65536

/* OpenSSL works on memory buffers, so only this file touches the socket. */
struct nl_wire {
    nl_ctx *ctx;
    int fd;
    bool patient;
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

static nilas_status wait_for(const nl_wire *wire, short events, nilas_error *err)
{
    int64_t deadline_ms = nl_monotonic_ms() + GREETING_MS;
    for (;;) {
        NL_TRY(nl_ctx_check(wire->ctx, err));
        int ready = poll(&(struct pollfd){.fd = wire->fd, .events = events}, 1, 100);
        if (ready > 0) return NILAS_OK;
        if (ready < 0 && errno != EINTR) return fail_socket(errno, err);
        if (!wire->patient && nl_monotonic_ms() > deadline_ms)
            return nl_fail(err, NILAS_IO, "no answer in %d seconds", GREETING_MS / 1000);
    }
}

static nilas_status socket_write(const nl_wire *wire, nl_view bytes, nilas_error *err)
{
    for (size_t done = 0; done < bytes.len;) {
        ssize_t sent = send(wire->fd, bytes.data + done, bytes.len - done, MSG_NOSIGNAL);
        if (sent >= 0) {
            done += (size_t)sent;
            continue;
        }
        if (errno != EAGAIN && errno != EINTR) return fail_socket(errno, err);
        NL_TRY(wait_for(wire, POLLOUT, err));
    }
    return NILAS_OK;
}

static nilas_status socket_read(nl_wire *wire, nl_view *out, nilas_error *err)
{
    for (;;) {
        ssize_t got = recv(wire->fd, wire->chunk, sizeof wire->chunk, 0);
        if (got > 0) {
            *out = nl_view_of(wire->chunk, (size_t)got);
            return NILAS_OK;
        }
        if (got == 0) return nl_fail(err, NILAS_IO, "the server closed the connection");
        if (errno != EAGAIN && errno != EINTR) return fail_socket(errno, err);
        NL_TRY(wait_for(wire, POLLIN, err));
    }
}

static nilas_status connect_to(nl_wire *wire, const struct sockaddr *address, socklen_t len, nilas_error *err)
{
    if (wire->fd >= 0) close(wire->fd);
    wire->fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (wire->fd < 0) return fail_socket(errno, err);
    if (connect(wire->fd, address, len) == 0) return NILAS_OK;
    if (errno != EINPROGRESS) return fail_socket(errno, err);
    NL_TRY(wait_for(wire, POLLOUT, err));
    int code = 0;
    if (getsockopt(wire->fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code}) != 0) code = errno;
    return code ? fail_socket(code, err) : NILAS_OK;
}

static void set_option(const nl_wire *wire, int level, int name, int value)
{
    (void)setsockopt(wire->fd, level, name, &value, sizeof value);
}

static nilas_status connect_unix(nl_wire *wire, const char *path, nilas_error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        return nl_fail(err, NILAS_INVALID, "the socket's path is too long");
    memcpy(address.sun_path, path, strlen(path) + 1);
    NL_TRY(connect_to(wire, (const struct sockaddr *)&address, sizeof address, err));
    set_option(wire, SOL_SOCKET, SO_SNDBUF, 4 << 20);
    return NILAS_OK;
}

static nilas_status connect_tcp(nl_wire *wire, const nl_server_url *url, nilas_error *err)
{
    struct addrinfo *addresses = NULL;
    int code = getaddrinfo(url->host, url->port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (code) return nl_fail(err, NILAS_IO, "cannot find the host: %s", gai_strerror(code));
    nilas_status status = NILAS_IO;
    for (const struct addrinfo *at = addresses; at && status == NILAS_IO; at = at->ai_next)
        status = connect_to(wire, at->ai_addr, at->ai_addrlen, err);
    freeaddrinfo(addresses);
    NL_TRY(status);
    /* A query may take any time, so it is the kernel that notices a server that has vanished. */
    set_option(wire, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(wire, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(wire, IPPROTO_TCP, TCP_KEEPIDLE, 15);
    set_option(wire, IPPROTO_TCP, TCP_KEEPINTVL, 5);
    set_option(wire, IPPROTO_TCP, TCP_KEEPCNT, 4);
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

static nilas_status tls_flush(nl_wire *wire, nilas_error *err)
{
    uint8_t bytes[CHUNK_BYTES / 4];
    for (int len; (len = BIO_read(SSL_get_wbio(wire->tls), bytes, sizeof bytes)) > 0;)
        NL_TRY(socket_write(wire, nl_view_of(bytes, (size_t)len), err));
    return NILAS_OK;
}

/* After a call of OpenSSL that gave `result` and did not finish: gets it the bytes that it waits for. */
static nilas_status tls_continue(nl_wire *wire, int result, nilas_error *err)
{
    if (SSL_get_error(wire->tls, result) != SSL_ERROR_WANT_READ) {
        long verdict = SSL_get_verify_result(wire->tls);
        const char *reason = tls_reason();
        if (verdict == X509_V_OK) return nl_fail(err, NILAS_IO, "TLS failed: %s", reason);
        return nl_fail(err, NILAS_INVALID,
                       "the server's TLS certificate is not trusted: %s; name its authority by adding "
                       "?ssl_ca_certs=FILE to the URL",
                       X509_verify_cert_error_string(verdict));
    }
    nl_view bytes = {0};
    NL_TRY(tls_flush(wire, err));
    NL_TRY(socket_read(wire, &bytes, err));
    NL_TRY_ALLOC(BIO_write(SSL_get_rbio(wire->tls), bytes.data, (int)bytes.len) == (int)bytes.len);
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

static nilas_status tls_start(nl_wire *wire, const nl_server_url *url, nilas_error *err)
{
    ERR_clear_error();
    NL_TRY_ALLOC(wire->tls_settings = SSL_CTX_new(TLS_client_method()));
    NL_TRY(tls_configure(wire->tls_settings, url, err));
    NL_TRY_ALLOC(wire->tls = SSL_new(wire->tls_settings));
    SSL_set_bio(wire->tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    NL_TRY_ALLOC(SSL_get_rbio(wire->tls) && SSL_get_wbio(wire->tls));
    if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(wire->tls), url->host)) {
        char name[NI_MAXHOST] = "";
        memcpy(name, url->host, NL_MIN(strlen(url->host), sizeof name - 1));
        NL_TRY_ALLOC(SSL_set1_host(wire->tls, name) && SSL_set_tlsext_host_name(wire->tls, name));
    }
    ERR_clear_error();
    for (int result; (result = SSL_connect(wire->tls)) != 1;) NL_TRY(tls_continue(wire, result, err));
    return tls_flush(wire, err);
}

nilas_status nl_wire_open(nl_ctx *ctx, const nl_server_url *url, nl_wire **out, nilas_error *err)
{
    nl_wire *wire = calloc(1, sizeof *wire);
    NL_TRY_ALLOC(wire);
    wire->ctx = ctx;
    wire->fd = -1;
    nilas_status status =
        url->socket_path ? connect_unix(wire, url->socket_path, err) : connect_tcp(wire, url, err);
    if (status == NILAS_OK && url->tls) status = tls_start(wire, url, err);
    if (status != NILAS_OK) {
        nl_wire_close(wire);
        return status;
    }
    *out = wire;
    return NILAS_OK;
}

void nl_wire_wait_forever(nl_wire *wire)
{
    wire->patient = true;
}

nilas_status nl_wire_write(nl_wire *wire, nl_view bytes, nilas_error *err)
{
    if (!wire->tls) return socket_write(wire, bytes, err);
    for (size_t done = 0; done < bytes.len;) {
        int result = SSL_write(wire->tls, bytes.data + done, (int)NL_MIN(bytes.len - done, CHUNK_BYTES));
        NL_TRY(result > 0 ? tls_flush(wire, err) : tls_continue(wire, result, err));
        if (result > 0) done += (size_t)result;
    }
    return NILAS_OK;
}

nilas_status nl_wire_read(nl_wire *wire, nl_view *out, nilas_error *err)
{
    if (!wire->tls) return socket_read(wire, out, err);
    int result = 0;
    while ((result = SSL_read(wire->tls, wire->chunk, sizeof wire->chunk)) <= 0)
        NL_TRY(tls_continue(wire, result, err));
    *out = nl_view_of(wire->chunk, (size_t)result);
    return NILAS_OK;
}

void nl_wire_close(nl_wire *wire)
{
    if (!wire) return;
    SSL_free(wire->tls);
    SSL_CTX_free(wire->tls_settings);
    if (wire->fd >= 0) close(wire->fd);
    free(wire);
}

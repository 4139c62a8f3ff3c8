#include "io/web.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/str.h"
#include "io/ranged.h"

#define MAX_REDIRECTS 5
#define RANGE_TEXT_SIZE 64
#define FIRST_BYTE "bytes 0-0/"
/* A plain server gives no more to several requests at once than to one. */
#define PART_BYTES ((size_t)64 << 20)

typedef struct web_source {
    nl_ranged_source source;
    const nl_ctx *ctx;
    char *name;
    char *url;
    char **moves; /* Points at `url` while the file is opened, when alone a request may be redirected. */
} web_source;

bool nl_web_has(const char *location)
{
    return nl_starts_with(location, "http://") || nl_starts_with(location, "https://");
}

static size_t scheme_len(const char *url)
{
    return strcspn(url, ":") + strlen("://");
}

static size_t origin_len(const char *url)
{
    return scheme_len(url) + strcspn(url + scheme_len(url), "/?#");
}

static char *without_secrets(const char *url)
{
    const char *host = url + scheme_len(url);
    const char *at = memrchr(host, '@', origin_len(url) - scheme_len(url));
    if (at) host = at + 1;
    return nl_format("%.*s%.*s", (int)scheme_len(url), url, (int)strcspn(host, "?#"), host);
}

static char *resolve(const char *url, nl_view target)
{
    char *text = strndup((const char *)target.data, target.len);
    if (!text || nl_starts_with(text + strcspn(text, ":/?#"), "://")) return text;
    size_t kept = nl_starts_with(text, "//") ? scheme_len(url) - 2 : origin_len(url);
    if (*text != '/') {
        size_t path_end = strcspn(url, "?#");
        const char *slash = memrchr(url + kept, '/', path_end - kept);
        kept = *text == '?' ? path_end : slash ? (size_t)(slash - url) : kept;
    }
    char *whole = nl_format("%.*s%s%s", (int)kept, url, *text == '/' || *text == '?' ? "" : "/", text);
    free(text);
    return whole;
}

static nilas_status send_once(const web_source *from, const nl_ranged_get *get, nl_http_response *response,
                              nilas_error *err)
{
    nl_http_request request = {"GET", from->url, .max_bytes = get->max_bytes, .into = get->into};
    nl_http_add_header(&request, "Range", get->range);
    if (get->version) nl_http_add_header(&request, "If-Match", get->version);
    nilas_status status = nl_http_send(from->ctx, &request, response, err);
    nl_buf_free(&request.headers);
    if (status == NILAS_INVALID && response->status == 200)
        return nl_fail(err, NILAS_UNSUPPORTED,
                       "%s: the server does not serve ranges; download the file, or pipe it in", from->name);
    if (status != NILAS_OK && status != NILAS_CANCELLED) nl_error_prefix(err, "%s", from->name);
    return status;
}

static nilas_status follow(const web_source *from, const nl_ranged_get *get, nl_http_response *response,
                           nilas_error *err)
{
    for (int redirects = 0;; redirects++) {
        NL_TRY(send_once(from, get, response, err));
        nl_view target = nl_http_header(response, "Location");
        if (response->status / 100 != 3 || !target.len || !from->moves) return NILAS_OK;
        if (redirects == MAX_REDIRECTS)
            return nl_fail(err, NILAS_IO, "%s: more than %d redirects", from->name, MAX_REDIRECTS);
        char *url = resolve(from->url, target);
        NL_TRY_ALLOC(url);
        bool allowed = nl_web_has(url) && scheme_len(url) >= scheme_len(from->url);
        free(*from->moves);
        *from->moves = url;
        if (!allowed)
            return nl_fail(err, NILAS_IO, "%s: it redirects to an address that is not HTTPS", from->name);
        nl_http_response_free(response);
    }
}

static bool refuses_range(nilas_status status, const nl_http_response *response)
{
    int code = response->status;
    if (status != NILAS_OK) return status == NILAS_UNSUPPORTED && code == 200;
    return code == 400 || code == 405 || code == 416 || code == 501;
}

/* Some servers take no range that counts from the end. The reply for the first byte tells the size. */
static nilas_status get_end_by_size(const web_source *from, const nl_ranged_get *get,
                                    nl_http_response *response, nilas_error *err)
{
    char range[RANGE_TEXT_SIZE];
    int64_t size = 0;
    nl_ranged_get other = {"bytes=0-0", .max_bytes = get->max_bytes};
    nl_http_response_free(response);
    NL_TRY(follow(from, &other, response, err));
    if (response->status != 206) return NILAS_OK;
    nl_view given = nl_http_header(response, "Content-Range");
    size_t skip = strlen(FIRST_BYTE);
    if (given.len <= skip || memcmp(given.data, FIRST_BYTE, skip) != 0 ||
        !nl_parse_i64(nl_view_of(given.data + skip, given.len - skip), &size) || size < 1)
        return nl_fail(err, NILAS_IO, "%s: the server does not tell the file's size", from->name);
    (void)snprintf(range, sizeof range, "bytes=%" PRId64 "-%" PRId64,
                   size - NL_MIN(size, (int64_t)get->max_bytes), size - 1);
    other.range = range;
    nl_http_response_free(response);
    return follow(from, &other, response, err);
}

static nilas_status web_get(const nl_ranged_source *source, const nl_ranged_get *get,
                            nl_http_response *response, nilas_error *err)
{
    const web_source *from = (const web_source *)source;
    nilas_status status = follow(from, get, response, err);
    if (!nl_starts_with(get->range, "bytes=-") || !refuses_range(status, response)) return status;
    return get_end_by_size(from, get, response, err);
}

static nilas_status web_check(const nl_ranged_source *source, const nl_http_response *response,
                              nilas_error *err)
{
    if (nl_http_ok(response)) return NILAS_OK;
    if (response->status == 404 || response->status == 410)
        return nl_fail(err, NILAS_NOT_FOUND, "%s: the server has no such file (HTTP %d)", source->location,
                       response->status);
    return nl_fail(err, NILAS_IO, "%s: the server answered HTTP %d", source->location, response->status);
}

static void web_close(nl_ranged_source *source)
{
    web_source *from = (web_source *)source;
    free(from->name);
    free(from->url);
    free(from);
}

nilas_status nl_web_open(nl_ctx *ctx, const char *url, nl_file **out, nilas_error *err)
{
    if (ctx->may_read)
        return nl_fail(err, NILAS_INVALID, "a web address lies outside the storage of the warehouse");
    web_source *from = calloc(1, sizeof *from);
    NL_TRY_ALLOC(from);
    *from = (web_source){.ctx = ctx, .name = without_secrets(url), .url = strdup(url), .moves = &from->url};
    from->source = (nl_ranged_source){from->name, web_get, web_check, web_close, PART_BYTES};
    if (!from->name || !from->url) {
        web_close(&from->source);
        return nl_no_memory(err);
    }
    NL_TRY(nl_ranged_open_take(ctx, &from->source, (nl_open_wishes){0}, out, err));
    from->moves = NULL;
    return NILAS_OK;
}

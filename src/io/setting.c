#include "io/setting.h"

nl_view nl_unquoted(nl_view text)
{
    text = nl_view_trim(text);
    bool is_quoted =
        text.len >= 2 && (*text.data == '"' || *text.data == '\'') && text.data[text.len - 1] == *text.data;
    return is_quoted ? nl_view_of(text.data + 1, text.len - 2) : text;
}

nilas_status nl_endpoint_copy(const char *service, const char *url, nl_arena *arena, const char **out,
                              nilas_error *err)
{
    if (!nl_starts_with(url, "http://") && !nl_starts_with(url, "https://"))
        return nl_fail(err, NILAS_INVALID, "the endpoint for %s must start with http:// or https://",
                       service);
    const char *host = strstr(url, "://") + 3;
    size_t host_len = strcspn(host, "/"), len = strlen(url);
    if (!host_len || memchr(host, '@', host_len) || strpbrk(host, "?#"))
        return nl_fail(err, NILAS_INVALID, "the endpoint for %s must have a host, and no password or query",
                       service);
    while (url[len - 1] == '/') len--;
    NL_TRY_ALLOC(*out = nl_arena_copy(arena, url, len));
    return NILAS_OK;
}

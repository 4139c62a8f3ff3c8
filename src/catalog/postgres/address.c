#include "catalog/postgres/address.h"

#include <unistd.h>

#include "base/str.h"
#include "catalog/postgres/libpq.h"

bool nl_is_postgres_url(const char *location)
{
    return location && (nl_starts_with(location, "postgresql://") || nl_starts_with(location, "postgres://"));
}

nilas_status nl_postgres_refuse_lookalike(const char *location, nilas_error *err)
{
    bool is_like = nl_starts_with(location, "jdbc:");
    for (const char *word = location; *word && !is_like; word += strspn(word, " ")) {
        is_like = nl_starts_with(word, "dbname=") || nl_starts_with(word, "password=");
        word += strcspn(word, " ");
    }
    if (!is_like || access(location, F_OK) == 0) return NILAS_OK;
    return nl_fail(err, NILAS_INVALID,
                   "name a database by a URL, as in postgresql://USER@HOST:PORT/DATABASE");
}

static const char *value_of(const PQconninfoOption *option, const char *keyword)
{
    for (; option->keyword; option++)
        if (option->val && strcmp(option->keyword, keyword) == 0) return option->val;
    return "";
}

/* libpq takes the pieces of a password with a bare '@' or '/' for other parts, which messages show. */
static bool has_spilt_password(const char *url, const PQconninfoOption *options)
{
    const char *rest = strstr(url, "://") + 3;
    const char *first = rest + strcspn(rest, "@/");
    const char *port = value_of(options, "port");
    if (*first == '@') rest = first + 1;
    return memchr(rest, '@', strcspn(rest, "?")) || port[strspn(port, "0123456789,")];
}

static void put_name(const PQconninfoOption *options, nl_buf *name)
{
    const char *user = value_of(options, "user");
    const char *host = value_of(options, "host");
    const char *port = value_of(options, "port");
    nl_buf_put_str(name, "postgresql://");
    nl_buf_put_percent(name, nl_view_str(user), "");
    nl_buf_put_str(name, *user ? "@" : "");
    nl_buf_put_percent(name, nl_view_str(host), ",");
    nl_buf_printf(name, "%s%s/", port[strspn(port, ",")] ? ":" : "", port[strspn(port, ",")] ? port : "");
    nl_buf_put_percent(name, nl_view_str(value_of(options, "dbname")), "");
}

nilas_status nl_postgres_name(const char *url, char **out, nilas_error *err)
{
    nl_buf name = {0};
    NL_TRY(nl_libpq_load(err));
    PQconninfoOption *options = nl_pq.conninfoParse(url, NULL);
    bool is_valid = options && !has_spilt_password(url, options);
    if (is_valid) put_name(options, &name);
    nl_pq.conninfoFree(options);
    if (!is_valid)
        return nl_fail(err, NILAS_INVALID,
                       "the PostgreSQL URL is malformed, or has a parameter that libpq does not know; write "
                       "postgresql://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE, and percent-encode any of "
                       "@ / ? & %% in its parts");
    NL_TRY_ALLOC(*out = nl_buf_take_str(&name));
    return NILAS_OK;
}

/* Reading the settings of a store or a catalog. An empty one counts as absent. */
#ifndef NL_IO_SETTING_H
#define NL_IO_SETTING_H

#include "base/arena.h"
#include "base/str.h"

static inline const char *nl_present(const char *text)
{
    return text && *text ? text : NULL;
}

static inline const char *nl_either(const char *first, const char *second)
{
    return first ? first : second;
}

static inline const char *nl_variable(const char *name)
{
    return nl_present(getenv(name));
}

static inline bool nl_says_true(const char *text)
{
    return text && nl_view_equal_fold(nl_view_str(text), nl_view_str("true"));
}

/* Whether it can be part of a host's name, and leave the rest of a URL as it is. */
static inline bool nl_is_host_part(nl_view text)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";
    for (size_t i = 0; i < text.len; i++)
        if (!text.data[i] || !strchr(allowed, text.data[i])) return false;
    return text.len > 0;
}

/* Without the white space at its ends, and then without a pair of quotes. */
nl_view nl_unquoted(nl_view text);
/* Checks the address of a service, and copies it without the slashes at its end. Messages do not quote it. */
nilas_status nl_endpoint_copy(const char *service, const char *url, nl_arena *arena, const char **out,
                              nilas_error *err);

#endif

#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A signed URL is a credential, and any layer may quote one as a file's name. */
static void hide_signatures(char *text)
{
    static const char *const names[] = {
        "sig=", "Signature=", "X-Amz-Signature=", "X-Amz-Security-Token=", "X-Goog-Signature="};
    for (char *at = strchr(text, '?'); at; at = strpbrk(at + 1, "?&")) {
        for (size_t i = 0; i < NL_COUNT(names); i++) {
            if (strncasecmp(at + 1, names[i], strlen(names[i])) != 0) continue;
            char *value = at + 1 + strlen(names[i]);
            size_t len = strcspn(value, "&: '\"`\001\002\003");
            if (!len) continue;
            *value = '*';
            memmove(value + 1, value + len, strlen(value + len) + 1);
        }
    }
}

void nl_error_set(nilas_error *err, nilas_status status, const char *format, ...)
{
    if (!err) return;
    /* Formatted aside, because an argument may be the old message. */
    char text[sizeof err->message];
    va_list args;
    va_start(args, format);
    nl_format_advice(text, sizeof text, format, args);
    va_end(args);
    hide_signatures(text);
    memcpy(err->message, text, strlen(text) + 1);
    err->status = status;
}

void nl_error_set_errno(nilas_error *err, int code, const char *format, ...)
{
    char text[sizeof err->message];
    char reason[128];
    va_list args;
    va_start(args, format);
    nl_format_advice(text, sizeof text, format, args);
    va_end(args);
    nl_error_set(err, nl_errno_status(code), "%s: %s", text, strerror_r(code, reason, sizeof reason));
    errno = code;
}

void nl_error_prefix(nilas_error *err, const char *format, ...)
{
    if (!err) return;
    char text[sizeof err->message / 2];
    va_list args;
    va_start(args, format);
    nl_format_advice(text, sizeof text, format, args);
    va_end(args);
    nl_error_set(err, err->status, "%s: %s", text, err->message);
}

void nl_error_append(nilas_error *err, const char *format, ...)
{
    if (!err) return;
    size_t len = strnlen(err->message, sizeof err->message - 1);
    va_list args;
    va_start(args, format);
    nl_format_advice(err->message + len, sizeof err->message - len, format, args);
    va_end(args);
    hide_signatures(err->message);
}

/* What jansson lacks: errors as statuses, checked look-ups, and printing into a buffer. */
#ifndef NL_BASE_JSON_H
#define NL_BASE_JSON_H

#include <jansson.h>

#include "base/buf.h"

/* Any JSON value, nested at most 256 deep. NILAS_CORRUPT names `name`, the line and the column. */
nilas_status nl_json_parse(nl_view text, const char *name, json_t **out, nilas_error *err);
/* Compact. */
void nl_buf_put_json(nl_buf *buf, const json_t *value);
/* `text` in quotes, escaped. Bytes that are not UTF-8 become U+FFFD. */
void nl_buf_put_json_string(nl_buf *buf, nl_view text);
/* A string value that, unlike json_string(), survives bytes that are not UTF-8. NULL gives null. */
json_t *nl_json_text(const char *text);

/* Sets the member that "KEY=VALUE" spells. NILAS_INVALID if it is not of that form, in UTF-8. */
nilas_status nl_json_set_pair(json_t *object, const char *pair, nilas_error *err);

/* The member, or `fallback` when `object` is NULL or the member is absent or of another type. */
const char *nl_json_str(const json_t *object, const char *key, const char *fallback);
int64_t nl_json_int(const json_t *object, const char *key, int64_t fallback);
bool nl_json_bool(const json_t *object, const char *key, bool fallback);
/* NILAS_CORRUPT, naming the key, when the member is absent or of another type. */
nilas_status nl_json_need_str(const json_t *object, const char *key, const char **out, nilas_error *err);
nilas_status nl_json_need_int(const json_t *object, const char *key, int64_t *out, nilas_error *err);

#endif

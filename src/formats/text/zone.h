/* Time zones, from the system's zone files. Unlike mktime(), this touches no state of the process. */
#ifndef NL_FORMATS_TEXT_ZONE_H
#define NL_FORMATS_TEXT_ZONE_H

#include "arrow/moment.h"
#include "base/ctx.h"

/* Immutable, so any thread may use it. */
typedef struct nl_zone nl_zone;

/* `name` is "Europe/Paris", "UTC" or an offset such as "+05:30". */
nilas_status nl_zone_load(nl_ctx *ctx, const char *name, nl_zone **out, nilas_error *err);
/* Sets the offset of a moment that is in the zone's local time. A time that they show twice is taken as the
 * first; false for one that they skip. */
bool nl_zone_place(const nl_zone *zone, nl_moment *moment);
void nl_zone_free(nl_zone *zone);

#endif

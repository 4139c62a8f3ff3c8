#include "graph/falkor/route.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/str.h"

#define MAX_REDIRECTIONS 5
#define CHECK_EVERY_MS 1000
/* A host that does not answer makes a check slow, and the next one waits this many times as long. */
#define SLOW_CHECK_FACTOR 2
#define PLACE_SIZE 320

typedef struct search {
    nl_ctx *ctx;
    nl_server_url target; /* Its first host is the one to try. */
    nl_arena arena;
    nl_falkor *client;
    bool redirected;
    char
        place[PLACE_SIZE]; /* Of the server that was found: a Sentinel's address for it, or a cluster's id. */
} search;

/* How a server was found, to ask again. */
typedef struct route {
    nl_ctx *ctx;
    const nl_server_url *url;
    const char *graph;
    size_t host; /* The one to ask first. */
    int64_t next_check_ms;
    char place[PLACE_SIZE];
} route;

static nilas_status reopen(search *s, const nl_server_url *url, nilas_error *err)
{
    nl_falkor_close(s->client);
    s->client = NULL;
    NL_TRY_ALLOC(!s->arena.failed);
    return nl_falkor_open(s->ctx, url, &s->client, err);
}

static bool text_is(nl_reply reply, const char *text)
{
    return nl_view_equal(nl_reply_text(reply), nl_view_str(text));
}

static nilas_status ask_sentinel(search *s, nilas_error *err)
{
    nl_reply reply = NULL;
    nl_server_url sentinel = s->target;
    sentinel.user = sentinel.sentinel_user;
    sentinel.password = sentinel.sentinel_password;
    sentinel.db = NULL;
    nilas_status status = reopen(s, &sentinel, err);
    if (status == NILAS_INVALID)
        nl_error_append(err, "; this was a Sentinel, whose password goes in ?sentinel_password=");
    NL_TRY(status);
    NL_TRY(nl_falkor_call(s->client, NL_WORDS("SENTINEL", "get-master-addr-by-name", sentinel.service),
                          &reply, err));
    if (nl_reply_len(reply) != 2)
        return nl_fail(err, NILAS_INVALID, "the Sentinel at %s knows no server by the name '%s'",
                       sentinel.shown, sentinel.service);
    s->target.hosts[0] =
        (nl_server_host){nl_arena_str(&s->arena, (const char *)nl_reply_text(nl_reply_at(reply, 0)).data),
                         nl_arena_str(&s->arena, (const char *)nl_reply_text(nl_reply_at(reply, 1)).data)};
    NL_TRY_ALLOC(!s->arena.failed);
    (void)snprintf(s->place, sizeof s->place, "%s %s", s->target.hosts->name, s->target.hosts->port);
    return NILAS_OK;
}

/* A Sentinel may be out of date, so the server is asked too, if the user may. */
static nilas_status follow_sentinel(search *s, nilas_error *err)
{
    nl_reply reply = NULL;
    NL_TRY(ask_sentinel(s, err));
    NL_TRY(reopen(s, &s->target, err));
    if (nl_falkor_call(s->client, NL_WORDS("ROLE"), &reply, NULL) != NILAS_OK ||
        text_is(nl_reply_at(reply, 0), "master"))
        return NILAS_OK;
    return nl_fail(err, NILAS_IO, "the Sentinel at %s names a server that is not the primary yet",
                   s->target.shown);
}

/* "MOVED SLOT HOST:PORT", where an empty host is the one that answered. Any other error is left for the
 * caller's first command to meet. */
static nilas_status follow_cluster(search *s, const char *graph, nilas_error *err)
{
    for (int hops = 0; hops <= MAX_REDIRECTIONS; hops++) {
        NL_TRY(reopen(s, &s->target, err));
        (void)nl_falkor_call(s->client, NL_WORDS("EXISTS", graph), NULL, NULL);
        const char *moved = nl_falkor_redirection(s->client);
        if (!nl_starts_with(moved, "MOVED ")) return NILAS_OK;
        const char *host = strrchr(moved, ' ') + 1;
        const char *colon = strrchr(host, ':');
        if (!colon) return nl_fail(err, NILAS_IO, "FalkorDB at %s: %s", s->target.shown, moved);
        if (colon > host) s->target.hosts->name = nl_arena_copy(&s->arena, host, (size_t)(colon - host));
        s->target.hosts->port = nl_arena_str(&s->arena, colon + 1);
        s->target.socket_path = NULL;
        s->redirected = true;
        if (!s->target.hosts->name)
            return nl_fail(err, NILAS_IO, "FalkorDB at %s: %s", s->target.shown, moved);
    }
    return nl_fail(err, NILAS_IO, "the cluster at %s redirected more than %d times", s->target.shown,
                   MAX_REDIRECTIONS);
}

/* Outside a cluster, or where the user may not ask, the place stays empty. */
static void identify_node(search *s)
{
    nl_reply reply = NULL;
    if (nl_falkor_call(s->client, NL_WORDS("CLUSTER", "MYID"), &reply, NULL) == NILAS_OK)
        (void)snprintf(s->place, sizeof s->place, "%s", (const char *)nl_reply_text(reply).data);
}

/* Leaves the place empty if the host cannot say where the graph is. */
static void ask_host(const route *known, search *s)
{
    s->target = *known->url;
    s->target.hosts[0] = known->url->hosts[known->host];
    if (known->url->service)
        (void)ask_sentinel(s, NULL);
    else if (follow_cluster(s, known->graph, NULL) == NILAS_OK && !*nl_falkor_redirection(s->client))
        identify_node(s);
}

/* A primary that is frozen or cut off never says that it was replaced. One host is asked at a time. */
static bool has_moved(void *arg)
{
    route *known = arg;
    search s = {.ctx = known->ctx};
    int64_t start_ms = nl_monotonic_ms();
    if (start_ms < known->next_check_ms) return false;
    ask_host(known, &s);
    nl_falkor_close(s.client);
    nl_arena_free(&s.arena);
    int64_t end_ms = nl_monotonic_ms();
    known->next_check_ms = end_ms + NL_MAX(CHECK_EVERY_MS, SLOW_CHECK_FACTOR * (end_ms - start_ms));
    if (*s.place) return strcmp(s.place, known->place) != 0;
    known->host = (known->host + 1) % NL_MAX(known->url->host_count, 1);
    return false;
}

static nilas_status watch_route(search *s, route known, nilas_error *err)
{
    if (!known.url->service && (s->redirected || known.url->host_count > 1)) identify_node(s);
    if (!*s->place) return NILAS_OK;
    route *copy = malloc(sizeof *copy);
    NL_TRY_ALLOC(copy);
    *copy = known;
    copy->next_check_ms = nl_monotonic_ms() + CHECK_EVERY_MS;
    memcpy(copy->place, s->place, sizeof copy->place);
    /* Unless it redirected, the host that answered is the server itself. */
    if (!known.url->service && !s->redirected) copy->host = (known.host + 1) % known.url->host_count;
    nl_falkor_watch_take(s->client, has_moved, copy);
    return NILAS_OK;
}

nilas_status nl_falkor_connect(nl_ctx *ctx, const nl_server_url *url, const char *graph, nl_falkor **out,
                               nilas_error *err)
{
    search s = {.ctx = ctx};
    nilas_status status = NILAS_IO;
    for (size_t i = 0; i < NL_MAX(url->host_count, 1) && (status == NILAS_IO || status == NILAS_INVALID);
         i++) {
        s.target = *url;
        s.target.hosts[0] = url->hosts[i];
        s.redirected = false;
        status = url->service ? follow_sentinel(&s, err) : follow_cluster(&s, graph, err);
        if (status == NILAS_OK) status = nl_falkor_lift_timeouts(s.client, err);
        if (status == NILAS_OK) status = watch_route(&s, (route){ctx, url, graph, i}, err);
    }
    if (status == NILAS_OK)
        *out = s.client;
    else
        nl_falkor_close(s.client);
    nl_arena_free(&s.arena);
    return status;
}

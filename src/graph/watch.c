/* watch: a sync after each commit, for as long as its mapping is the graph's.
 *
 *   From      To       When
 *   starting  standby  a watcher is at work whose mapping was written later; until that stops
 *   any       standby  another mapping has written since this one did; until this one writes again
 *   any       ok       a round succeeds
 *   any       failing  a round fails, and is tried again after a pause
 *
 * So when an old and a new watcher overlap, in whichever order they start, the graph changes its mapping at
 * most once. A reload that brings another mapping starts afresh; one that fails leaves the old mapping in
 * force. */
#include "base/clock.h"
#include "catalog/history/route.h"
#include "graph/job/cursor.h"
#include "graph/session/notices.h"
#include "graph/sync.h"
#include "io/file.h"

#define DEFAULT_INTERVAL_MS 1000
#define MAX_RECONNECT_MS 5000
#define MAX_RETRY_MS 30000
#define ANNOUNCE_EVERY_MS 5000
#define RELOAD_POLL_MS 100

typedef struct watcher {
    nl_ctx *ctx;
    nl_graph_options options; /* `full` and `rebind` hold for the first round only. */
    const nl_graph_listener *listener;
    nl_session *session;
    int64_t interval_ms, backoff_ms;
    int64_t written_ms; /* Of the mapping's file. */
    int64_t announced_ms;
    bool has_worked;
    bool has_turn;     /* It has found no newer watcher. */
    bool on_probation; /* No round has worked since a reload. */
    nl_id synced;      /* The commit that the last good round began at. */
} watcher;

static void free_session(nl_session *session)
{
    if (session) nl_session_close(session);
    free(session);
}

static nilas_status open_session(watcher *w, nl_session **out, int64_t *out_written_ms, nilas_error *err)
{
    nl_file_info info = {.modified_ms = nl_now_ms()};
    if (w->options.mapping) (void)nl_file_stat(w->ctx, w->options.mapping, &info, NULL);
    *out_written_ms = info.modified_ms;
    NL_TRY_ALLOC(*out = calloc(1, sizeof **out));
    return nl_session_open(w->ctx, &w->options, *out, err);
}

static void reload(watcher *w)
{
    nilas_error failure = {0};
    nl_session *session = NULL;
    nl_job job = {0};
    int64_t written_ms = 0;
    nilas_status status = open_session(w, &session, &written_ms, &failure);
    if (status == NILAS_OK) status = nl_job_open(session, NL_EFFECT_COUNT, &job, &failure);
    nl_job_close(&job);
    if (status != NILAS_OK) {
        w->listener->health->errors++;
        nl_ctx_message(w->ctx, "the old mapping stays in force: %s", failure.message);
        free_session(session);
        return;
    }
    if (strcmp(session->mapping.digest, w->session->mapping.digest) == 0 &&
        strcmp(session->graph, w->session->graph) == 0) {
        session->generation = w->session->generation;
        session->superseded = w->session->superseded;
    }
    free_session(w->session);
    w->session = session;
    w->written_ms = written_ms;
    w->announced_ms = w->backoff_ms = 0;
    w->on_probation = true;
    nl_ctx_message(w->ctx, "read the mapping again");
}

static nilas_status read_ledger(nl_session *session, nilas_error *err)
{
    nl_ledger ledger = {0};
    nilas_status status = nl_ledger_read(session, &ledger, err);
    nl_ledger_free(&ledger);
    return status;
}

/* *out stays NULL if it stands by. */
static nilas_status run_round(watcher *w, json_t **out, nilas_error *err)
{
    nl_session *session = w->session;
    bool yields = false;
    /* A Sentinel's old primary goes on taking writes, which no reader will see. */
    if (session->client && session->url.service && nl_falkor_has_moved(session->client))
        nl_session_disconnect(session);
    NL_TRY(nl_session_connect(session, err));
    if (!w->has_turn) NL_TRY(nl_notice_has_newer_watcher(session, w->written_ms, &yields, err));
    if (yields) return NILAS_OK;
    w->has_turn = true;
    nilas_status status = session->superseded ? read_ledger(session, err) : NILAS_OK;
    if (status != NILAS_OK) return status == NILAS_CONFLICT && !session->refused ? NILAS_OK : status;
    if (!w->announced_ms || nl_monotonic_ms() - w->announced_ms >= ANNOUNCE_EVERY_MS) {
        w->announced_ms = nl_monotonic_ms();
        nl_notice_watcher(session, w->written_ms, 3 * ANNOUNCE_EVERY_MS + NL_MIN(w->interval_ms, INT32_MAX));
    }
    status = nl_sync_once(session, w->listener->health, out, err);
    /* An old mapping may no longer fit the tables, and so fail before it sees the ledger. */
    if (status != NILAS_OK && status != NILAS_CANCELLED && session->client && !session->refused)
        (void)read_ledger(session, NULL);
    return session->superseded && status != NILAS_CANCELLED ? NILAS_OK : status;
}

/* The watcher with the newer mapping may have died. */
static int64_t behind_since_in_standby(nl_session *session)
{
    nl_job job = {0};
    (void)nl_job_open(session, NL_EFFECT_COUNT, &job, NULL);
    (void)nl_ledger_read(session, &job.ledger, NULL);
    int64_t since_ms = nl_cursor_other_behind_since(&job);
    nl_job_close(&job);
    return since_ms;
}

static void stand_by(watcher *w)
{
    nl_graph_health *health = w->listener->health;
    if (health->state != NL_WATCH_STANDBY)
        nl_ctx_message(
            w->ctx,
            "standing by: the graph '%s' follows a newer mapping. A sync with this one brings it back",
            w->session->graph);
    health->behind_since_ms = behind_since_in_standby(w->session);
    health->state = NL_WATCH_STANDBY;
    w->backoff_ms = 0;
}

/* Returns whether to go on. */
static bool succeed(watcher *w, const json_t *result)
{
    nl_graph_health *health = w->listener->health;
    const char *mode = nl_json_str(result, "mode", "");
    bool idle = strcmp(mode, "none") == 0;
    bool resumes = health->state != NL_WATCH_OK;
    if (resumes) nl_notice_failure(w->session, NULL);
    if (idle)
        health->idle_rounds++;
    else
        ++*(strcmp(mode, "full") == 0 ? &health->full_rounds : &health->delta_rounds);
    health->vertices += nl_json_int(result, "vertices", 0);
    health->edges += nl_json_int(result, "edges", 0);
    health->deleted += nl_json_int(result, "deleted", 0);
    health->behind_since_ms = 0;
    health->succeeded_ms = nl_now_ms();
    health->state = NL_WATCH_OK;
    w->has_worked = true;
    w->on_probation = w->options.full = w->options.rebind = false;
    w->backoff_ms = 0;
    return (idle && !resumes) || w->listener->on_round(w->listener->user, result, NULL);
}

/* Once a round has worked, a failure may be a bad row or a dropped column that the next commit corrects. */
static bool is_fatal(const watcher *w, nilas_status status)
{
    if (w->on_probation) return false;
    return w->session->refused || (!w->has_worked && status != NILAS_IO && status != NILAS_CONFLICT);
}

/* Returns whether to go on. */
static bool fail(watcher *w, nilas_status status, const nilas_error *failure)
{
    w->listener->health->errors++;
    w->listener->health->state = NL_WATCH_FAILING;
    nl_session_disconnect(w->session);
    w->backoff_ms =
        NL_MIN(NL_MAX(2 * w->backoff_ms, 100), status == NILAS_IO ? MAX_RECONNECT_MS : MAX_RETRY_MS);
    return w->listener->on_round(w->listener->user, NULL, failure);
}

/* Until the ref moves from `head`, if that is given; or a reload is asked for; or the time is up. */
static nilas_status pause_for(const watcher *w, int64_t duration_ms, const nl_id *head)
{
    nl_session *session = w->session;
    int64_t start_ms = nl_monotonic_ms();
    for (int64_t left_ms = duration_ms; left_ms > 0 && !*w->listener->reload;
         left_ms = duration_ms - (nl_monotonic_ms() - start_ms)) {
        nl_revision now;
        int64_t slice_ms = NL_MIN(left_ms, DEFAULT_INTERVAL_MS);
        if (!head || nl_route_await(w->ctx, session->catalog, session->ref, head, slice_ms, NULL) != NILAS_OK)
            NL_TRY(nl_ctx_sleep(w->ctx, NL_MIN(left_ms, RELOAD_POLL_MS), NULL));
        else if (left_ms <= slice_ms ||
                 nl_catalog_resolve(session->catalog, session->ref, &now, NULL) != NILAS_OK ||
                 !nl_id_equal(&now.commit, head))
            break;
    }
    return nl_ctx_check(w->ctx, NULL);
}

static nilas_status watch(watcher *w, nilas_error *err)
{
    nl_graph_health *health = w->listener->health;
    for (bool goes_on = true; goes_on;) {
        nilas_error failure = {0};
        json_t *result = NULL;
        nl_revision head;
        if (atomic_exchange(w->listener->reload, false)) reload(w);
        bool has_head = w->session->catalog &&
                        nl_catalog_resolve(w->session->catalog, w->session->ref, &head, NULL) == NILAS_OK;
        /* The ledger tells better, but the server may not answer; and a round that hangs sees no later
         * commit. */
        int64_t start_ms = nl_now_ms();
        if (!health->behind_since_ms) health->behind_since_ms = start_ms;
        nilas_status status = run_round(w, &result, &failure);
        if (status != NILAS_OK && nl_ctx_check(w->ctx, NULL) != NILAS_OK) break;
        if (health->behind_since_ms == start_ms && (!has_head || nl_id_equal(&head.commit, &w->synced)))
            health->behind_since_ms = 0;
        if (status != NILAS_OK && status != NILAS_CONFLICT) nl_notice_failure(w->session, &failure);
        if (status != NILAS_OK && is_fatal(w, status)) return nl_fail(err, status, "%s", failure.message);
        if (result && has_head) w->synced = head.commit;
        if (status == NILAS_OK && !result)
            stand_by(w);
        else
            goes_on = result ? succeed(w, result) : fail(w, status, &failure);
        json_decref(result);
        /* A commit may correct a bad row, but cannot bring a server back. */
        bool wakes = has_head && !w->options.interval_ms && status != NILAS_IO;
        goes_on = goes_on && pause_for(w, w->backoff_ms ? w->backoff_ms : w->interval_ms,
                                       wakes ? &head.commit : NULL) == NILAS_OK;
    }
    return NILAS_OK;
}

nilas_status nl_graph_watch(nl_ctx *ctx, const nl_graph_options *options, const nl_graph_listener *listener,
                            nilas_error *err)
{
    watcher w = {.ctx = ctx,
                 .options = *options,
                 .listener = listener,
                 .interval_ms = options->interval_ms > 0 ? options->interval_ms : DEFAULT_INTERVAL_MS};
    nilas_status status = open_session(&w, &w.session, &w.written_ms, err);
    if (status == NILAS_OK) status = watch(&w, err);
    if (w.announced_ms) nl_notice_no_watcher(w.session);
    free_session(w.session);
    return status;
}

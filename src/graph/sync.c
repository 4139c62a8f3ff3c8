/* sync and verify: jobs, and when to run another. */
#include "graph/sync.h"

#include "base/clock.h"
#include "graph/diff/diff.h"
#include "graph/job/cursor.h"
#include "graph/session/notices.h"

#define MAX_MOVES 40
#define MOVE_PAUSE_MS 250

/* What one try at a sync tells the next. */
typedef struct attempt {
    const char *reload_reason;
    bool in_place;
    bool in_batches;
    bool done;
    int64_t start_ms;
    nl_graph_health *health;
} attempt;

static json_t *sync_result(const nl_job *job, json_t *tables, int64_t start_ms)
{
    const nl_tally *tally = &job->tally;
    const char *mode = nl_cursor_is_behind(job) ? "delta" : "none";
    const char *reason = nl_cursor_reason(job);
    return json_pack(
        "{ss,sI,sI,sI,sI,sI,sI,sI,sI,sI,so,so,so,sf,sO}", "mode", job->reload_reason ? "full" : mode,
        "files_read", (json_int_t)job->files_read.len, "rows_read", (json_int_t)job->scan_stats.rows_read,
        "vertices", (json_int_t)tally->vertices, "edges", (json_int_t)tally->edges, "deleted",
        (json_int_t)tally->deleted, "stubs", (json_int_t)tally->stubs, "skipped", (json_int_t)tally->skipped,
        "dangling", (json_int_t)tally->dangling, "shared_keys", (json_int_t)tally->shared_keys, "commit",
        nl_json_text(job->commit), "graph", nl_json_text(job->session->graph), "reason", nl_json_text(reason),
        "seconds", (double)(nl_monotonic_ms() - start_ms) / 1000, "tables", tables);
}

static nilas_status is_idle(const nl_job *job, bool *out, nilas_error *err)
{
    bool recorded = true;
    bool littered = false;
    if (job->effect == NL_EFFECT_WRITE) {
        NL_TRY(nl_cursor_is_recorded(job, &recorded, err));
        NL_TRY(nl_staging_exists(job->session, &littered, err));
    }
    *out = recorded && !littered;
    return NILAS_OK;
}

static nilas_status advance(nl_job *job, attempt *state, nilas_error *err)
{
    nl_session *session = job->session;
    bool behind = nl_cursor_is_behind(job);
    if (!behind) NL_TRY(is_idle(job, &state->done, err));
    if (state->done) return NILAS_OK;
    /* Another syncer may finish while this one waits, so all is read again under the lock. */
    if (job->effect == NL_EFFECT_WRITE && !session->locked) return nl_lock_take(session, err);
    if (!behind) {
        state->done = true;
        NL_TRY(nl_staging_drop(session, err));
        return nl_ledger_write_take(session, &job->ledger, nl_cursor_record(job, &job->inventory), false,
                                    err);
    }
    bool may_replace = nl_cursor_may_replace(job, &job->inventory);
    job->staging = job->reload_reason && !state->in_place && may_replace;
    job->in_batches = state->in_batches;
    nilas_status status = nl_job_apply(job, &state->done, err);
    state->in_place |= job->staging;
    if (job->too_large && (job->reload_reason || !session->mapping.atomic)) {
        state->in_batches = true;
        state->done = false;
        return NILAS_OK;
    }
    if (job->too_large && may_replace) job->retry_reason = "the delta is too large to be atomic";
    if (status == NILAS_OK || job->reload_reason || !job->retry_reason) return status;
    state->reload_reason = job->retry_reason;
    state->done = false;
    return NILAS_OK;
}

static nilas_status try_sync(nl_session *session, attempt *state, json_t **out, nilas_error *err)
{
    nl_job job = {0};
    json_t *tables = NULL;
    nilas_status status = NILAS_OK;
    NL_CHECK(nl_job_open(session, session->options->dry_run ? NL_EFFECT_COUNT : NL_EFFECT_WRITE, &job, err));
    NL_CHECK(nl_cursor_choose(&job, state->reload_reason, err));
    int64_t since_ms = state->health ? nl_cursor_behind_since(&job) : 0;
    if (since_ms) state->health->behind_since_ms = since_ms;
    NL_CHECK_ALLOC(tables = nl_cursor_tables(&job));
    NL_CHECK(advance(&job, state, err));
    if (state->done) NL_CHECK_ALLOC(*out = sync_result(&job, tables, state->start_ms));
cleanup:
    json_decref(tables);
    nl_job_close(&job);
    return status;
}

nilas_status nl_sync_once(nl_session *session, nl_graph_health *health, json_t **out, nilas_error *err)
{
    attempt state = {.reload_reason =
                         session->options->full ? NL_SPELT(NL_SWITCH("full") " was given") : NULL,
                     .start_ms = nl_monotonic_ms(),
                     .health = health};
    nilas_status status = NILAS_OK;
    session->refused = session->has_written = false;
    for (int moves = 0; status == NILAS_OK && !state.done;) {
        status = try_sync(session, &state, out, err);
        /* A cluster is moving the graph, with its ledger, to another node. */
        if (status != NILAS_IO || !session->client || !*nl_falkor_redirection(session->client) ||
            moves == MAX_MOVES)
            continue;
        nl_session_disconnect(session);
        state.done = false;
        status = nl_ctx_sleep(session->ctx, moves++ ? MOVE_PAUSE_MS : 0, err);
    }
    nl_lock_release(session);
    return status;
}

nilas_status nl_graph_sync(nl_ctx *ctx, const nl_graph_options *options, json_t **out, nilas_error *err)
{
    nl_session session = {0};
    nilas_status status = nl_session_open(ctx, options, &session, err);
    if (status == NILAS_OK) status = nl_sync_once(&session, NULL, out, err);
    /* A sync that was refused before it wrote leaves no trace. */
    if (status != NILAS_OK && status != NILAS_CANCELLED && session.has_written && err)
        nl_notice_failure(&session, err);
    nl_session_close(&session);
    return status;
}

nilas_status nl_graph_verify(nl_ctx *ctx, const nl_graph_options *options, json_t **out, nilas_error *err)
{
    nl_graph_options own = *options;
    nl_session session = {0};
    nl_job job = {0};
    bool applied = false;
    bool behind = false;
    nilas_status status = NILAS_OK;
    own.rebind = true; /* It writes nothing, so any ref may be compared. */
    NL_CHECK(nl_session_open(ctx, &own, &session, err));
    NL_CHECK(nl_job_open(&session, NL_EFFECT_COMPARE, &job, err));
    NL_CHECK(nl_cursor_choose(&job, "every key is compared", err));
    for (const nl_feed *feed = job.feeds; feed < job.feeds + job.feed_count; feed++)
        behind |= nl_cursor_snapshot(feed) != (feed->snapshot ? feed->snapshot->id : NL_NO_SNAPSHOT);
    NL_CHECK(nl_job_apply(&job, &applied, err));
    NL_CHECK_ALLOC(*out = json_pack("{sb,so,so,sb,sI,sI,sI,sI,sI,so}", "equal", !job.tally.differences,
                                    "graph", nl_json_text(session.graph), "commit", nl_json_text(job.commit),
                                    "behind", behind, "vertices", (json_int_t)job.tally.vertices, "edges",
                                    (json_int_t)job.tally.edges, "stubs", (json_int_t)job.tally.stubs,
                                    "shared_keys", (json_int_t)job.tally.shared_keys, "differences",
                                    (json_int_t)job.tally.differences, "examples",
                                    job.examples ? json_incref(job.examples) : json_array()));
cleanup:
    nl_job_close(&job);
    nl_session_close(&session);
    return status;
}

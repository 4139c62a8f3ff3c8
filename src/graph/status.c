/* How far a graph is behind its tables, from metadata alone. */
#include "base/clock.h"
#include "graph/graph.h"
#include "graph/job/cursor.h"
#include "graph/session/notices.h"

static const char *state_of(const nl_job *job)
{
    if (!job->ledger.record) return "unsynced";
    if (nl_ledger_interrupted(&job->ledger)) return "interrupted";
    return nl_cursor_is_behind(job) ? "behind" : "current";
}

static nilas_status describe(const nl_job *job, json_t **out, nilas_error *err)
{
    const json_t *record = job->ledger.record;
    int64_t snapshots = 0;
    int64_t since_ms = nl_cursor_behind_since(job);
    json_t *tables = nl_cursor_tables(job);
    bool failed = !tables;
    for (size_t i = 0; !failed && i < job->feed_count; i++) {
        nl_lag behind = nl_cursor_lag(&job->feeds[i]);
        snapshots += behind.snapshots;
        failed = json_object_set_new(json_array_get(tables, i), "snapshots_behind",
                                     json_integer(behind.snapshots));
    }
    char synced[NL_TIME_TEXT_SIZE];
    int64_t synced_ms = nl_json_int(record, "synced_ms", 0);
    nl_time_format_ms(synced_ms, synced);
    const char *next = nl_cursor_is_behind(job) ? "delta" : "none";
    json_t *status =
        json_pack("{so,ss,so,so,so,sf,sI,ss,so,so}", "graph", nl_json_text(job->session->graph), "state",
                  state_of(job), "commit", nl_json_text(nl_json_str(record, "commit", NULL)), "head",
                  nl_json_text(job->commit), "synced_at", nl_json_text(synced_ms ? synced : NULL),
                  "lag_seconds", since_ms ? (double)NL_MAX(nl_now_ms() - since_ms, 1) / 1000 : 0.0,
                  "snapshots_behind", (json_int_t)snapshots, "next_mode", job->reload_reason ? "full" : next,
                  "reason", nl_json_text(job->recovering ? NULL : nl_cursor_reason(job)), "tables", tables);
    if (failed) json_decref(status);
    NL_TRY_ALLOC(status && !failed);
    *out = status;
    return NILAS_OK;
}

nilas_status nl_graph_status(nl_ctx *ctx, const nl_graph_options *options, json_t **out, nilas_error *err)
{
    nl_session session = {0};
    nl_job job = {0};
    json_t *result = NULL;
    json_t *failure = NULL;
    nilas_status status = NILAS_OK;
    NL_CHECK(nl_session_open(ctx, options, &session, err));
    NL_CHECK(nl_job_open(&session, NL_EFFECT_COUNT, &job, err));
    NL_CHECK(nl_cursor_choose(&job, NULL, err));
    NL_CHECK(describe(&job, &result, err));
    NL_CHECK(nl_notice_read_failure(&session, &failure, err));
    NL_CHECK_ALLOC(!json_object_update(result, failure));
    *out = json_incref(result);
cleanup:
    json_decref(result);
    json_decref(failure);
    nl_job_close(&job);
    nl_session_close(&session);
    return status;
}

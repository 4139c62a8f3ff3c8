#include "catalog/history/route.h"

#include "base/clock.h"
#include "catalog/served/served.h"
#include "catalog/store/commit.h"
#include "catalog/store/refs.h"

/* A look reads one word of shared memory. */
#define LOOK_EVERY_MS 10

static nilas_status add_stop(nl_db_txn *txn, const nl_id *id, nl_stops *out, nilas_error *err)
{
    nl_revision stop;
    nilas_status status = nl_commit_version(txn, id, &stop, err);
    if (status == NILAS_OK) NL_TRY_ALLOC(NL_VEC_PUSH(out, stop));
    return status == NILAS_NOT_FOUND ? NILAS_OK : status;
}

/* Takes off the oldest stops, which do not hold `from`. */
static nilas_status keep_holders(nl_db_txn *txn, const nl_id *from, nl_stops *route, nilas_error *err)
{
    size_t holding = 1;
    while (holding < route->len) {
        size_t middle = holding + (route->len - holding) / 2;
        bool holds = false;
        NL_TRY(nl_commit_contains(txn, &route->items[middle].commit, from, false, &holds, err));
        if (holds)
            holding = middle + 1;
        else
            route->len = middle;
    }
    return NILAS_OK;
}

static nilas_status find(nl_db_txn *txn, const nl_id *from, const nl_id *head, nl_stops *out,
                         nilas_error *err)
{
    nl_commit old;
    nl_commit new;
    NL_TRY(nl_commit_load(txn, from, &old, err));
    NL_TRY(nl_commit_load(txn, head, &new, err));
    while (!nl_id_equal(&old.id, &new.id)) {
        nl_commit *later = new.generation >= old.generation ? &new : &old;
        nl_id parent = later->parent;
        if (nl_id_is_zero(&parent)) break;
        if (later == &new) NL_TRY(add_stop(txn, &new.id, out, err));
        NL_TRY(nl_commit_load(txn, &parent, later, err));
    }
    if (nl_id_equal(&new.id, from)) return NILAS_OK;
    bool merged = false;
    NL_TRY(add_stop(txn, &new.id, out, err));
    NL_TRY(nl_commit_contains(txn, head, from, false, &merged, err));
    return merged ? keep_holders(txn, from, out, err) : NILAS_OK;
}

nilas_status nl_route_find(nl_catalog *catalog, const nl_id *from, const nl_id *head, nl_stops *out,
                           nilas_error *err)
{
    nl_db_txn txn;
    if (catalog->link) return nl_served_stops(catalog, from, head, out, err);
    NL_TRY(nl_db_read(catalog->db, &txn, err));
    nilas_status status = find(&txn, from, head, out, err);
    nl_db_end(&txn);
    return status;
}

/* A commit changes the stamp a sync before readers see it, so this lowers *stamp to what was read. */
static bool has_moved(nl_catalog *catalog, const char *ref, const nl_id *seen, uint64_t *stamp)
{
    nl_db_txn txn;
    nl_revision head;
    if (nl_db_read(catalog->db, &txn, NULL) != NILAS_OK) return true;
    *stamp = NL_MIN(*stamp, nl_db_txn_stamp(&txn));
    bool moved =
        nl_resolve_version(catalog, &txn, ref, &head, NULL) != NILAS_OK || !nl_id_equal(&head.commit, seen);
    nl_db_end(&txn);
    return moved;
}

nilas_status nl_route_await(const nl_ctx *ctx, nl_catalog *catalog, const char *ref, const nl_id *seen,
                            int64_t timeout_ms, nilas_error *err)
{
    if (catalog->link) return nl_served_await(ctx, catalog, ref, seen, timeout_ms, err);
    int64_t start_ms = nl_monotonic_ms();
    for (uint64_t stamp = 0, judged = UINT64_MAX;; judged = stamp) {
        NL_TRY(nl_db_glance(catalog->db, true, &stamp, err));
        if (stamp != judged && has_moved(catalog, ref, seen, &stamp)) return NILAS_OK;
        int64_t left_ms = timeout_ms < 0 ? LOOK_EVERY_MS : timeout_ms - (nl_monotonic_ms() - start_ms);
        if (left_ms <= 0) return NILAS_OK;
        NL_TRY(nl_ctx_sleep(ctx, NL_MIN(left_ms, LOOK_EVERY_MS), err));
    }
}

uint64_t nl_route_stamp(nl_catalog *catalog, bool is_awaited)
{
    uint64_t stamp = 0;
    nl_db_txn txn;
    if (!nl_db_shared(catalog->db) && nl_db_read(catalog->db, &txn, NULL) == NILAS_OK) {
        stamp = nl_db_txn_stamp(&txn); /* As in has_moved(). */
        nl_db_end(&txn);
    } else {
        (void)nl_db_glance(catalog->db, is_awaited, &stamp, NULL);
    }
    return stamp;
}

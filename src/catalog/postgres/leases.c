#include "catalog/postgres/leases.h"

#include "base/clock.h"
#include "base/hash.h"

#define RENEW_EVERY_MS 1000

/* These two need the lock. */
static void retire_common(nl_leases *leases)
{
    if (leases->common && !leases->common->users) leases->common->has_ended = true;
    leases->common = NULL;
}

static void remove_lease(nl_leases *leases, uint64_t id)
{
    nl_lease **link = &leases->first;
    while (*link && (*link)->id != id) link = &(*link)->next;
    nl_lease *lease = *link;
    if (lease) *link = lease->next;
    free(lease);
}

static bool lists(const nl_statement *statement, uint64_t id)
{
    for (size_t i = 0; i < nl_statement_rows(statement); i++)
        if (nl_statement_number(statement, i, 0) == id) return true;
    return false;
}

/* Deletes the leases that have ended, and renews the rest if it `renews`. After a failure the keeper tries
 * again.
 */
static void tend(nl_leases *leases, bool renews)
{
    nl_buf kept = {0}, ended = {0};
    NL_VEC(uint64_t) ids = {0};
    nl_sql_failure failure;
    nl_sql_array_start(&kept, NL_SQL_BIGINT);
    nl_sql_array_start(&ended, NL_SQL_BIGINT);
    pthread_mutex_lock(&leases->lock);
    uint64_t common = renews && leases->common ? leases->common->id : 0;
    for (const nl_lease *lease = leases->first; lease; lease = lease->next) {
        if (lease->has_ended && NL_VEC_PUSH(&ids, lease->id))
            nl_sql_array_add(&ended, NL_SQL_NUMBER(lease->id));
        if (!lease->has_ended && renews) nl_sql_array_add(&kept, NL_SQL_NUMBER(lease->id));
    }
    pthread_mutex_unlock(&leases->lock);
    nl_statement all[] = {{NL_SQL_BEGIN},
                          {"SELECT nilas.tend_leases($1, $2)", {nl_buf_view(&kept), nl_buf_view(&ended)}},
                          {"COMMIT"}};
    if ((renews || ids.len) && !kept.failed && !ended.failed &&
        nl_sql_try(leases->sql, all, NL_COUNT(all), 0, NULL, &failure)) {
        pthread_mutex_lock(&leases->lock);
        for (size_t i = 0; i < ids.len; i++) remove_lease(leases, ids.items[i]);
        if (leases->common && leases->common->id == common && !lists(&all[1], common)) retire_common(leases);
        pthread_mutex_unlock(&leases->lock);
    }
    nl_statements_clear(all, NL_COUNT(all));
    nl_buf_free(&kept);
    nl_buf_free(&ended);
    free(ids.items);
}

static bool keep(void *arg)
{
    nl_leases *leases = arg;
    int64_t now_ms = nl_monotonic_ms();
    pthread_mutex_lock(&leases->lock);
    if (leases->common && !leases->common->users && !leases->was_joined) retire_common(leases);
    leases->was_joined = false;
    bool has_any = leases->first != NULL;
    bool renews = now_ms - leases->renewed_ms >= RENEW_EVERY_MS;
    if (renews) leases->renewed_ms = now_ms;
    pthread_mutex_unlock(&leases->lock);
    if (has_any) tend(leases, renews);
    return has_any;
}

void nl_leases_start(nl_leases *leases, nl_sql *sql)
{
    leases->sql = sql;
    leases->first = leases->common = NULL;
    nl_ticker_start(&leases->keeper, keep, leases);
    pthread_mutex_init(&leases->lock, NULL);
    for (size_t i = 0; i < NL_LEASE_NAMES; i++) sem_init(&leases->names[i], 0, 1);
}

void nl_leases_end(nl_leases *leases)
{
    nl_ticker_end(&leases->keeper);
    leases->common = NULL;
    for (nl_lease *lease = leases->first; lease; lease = lease->next) lease->has_ended = true;
    tend(leases, false);
    while (leases->first) remove_lease(leases, leases->first->id);
    pthread_mutex_destroy(&leases->lock);
}

void nl_leases_yield(nl_leases *leases)
{
    pthread_mutex_lock(&leases->lock);
    retire_common(leases);
    pthread_mutex_unlock(&leases->lock);
}

static nl_lease *join_common(nl_leases *leases)
{
    pthread_mutex_lock(&leases->lock);
    nl_lease *lease = leases->common;
    if (lease) lease->users++;
    leases->was_joined = true;
    pthread_mutex_unlock(&leases->lock);
    return lease;
}

static void add_lease(nl_leases *leases, nl_lease *lease, bool is_common)
{
    pthread_mutex_lock(&leases->lock);
    if (!leases->first) leases->renewed_ms = nl_monotonic_ms();
    lease->next = leases->first;
    leases->first = lease;
    leases->taken++;
    if (is_common && !leases->common) leases->common = lease;
    pthread_mutex_unlock(&leases->lock);
}

nilas_status nl_lease_try(nl_leases *leases, int kind, bool alone, nl_lease **out, nilas_error *err)
{
    nl_sql_failure failure;
    bool shares = kind == NL_LEASE_WAREHOUSE && !alone;
    if ((*out = shares ? join_common(leases) : NULL)) return NILAS_OK;
    if (kind == NL_LEASE_WAREHOUSE && alone) {
        nl_leases_yield(leases);
        tend(leases, false);
    }
    NL_TRY(nl_ticker_wake(&leases->keeper, err));
    nl_lease *lease = malloc(sizeof *lease);
    NL_TRY_ALLOC(lease);
    *lease = (nl_lease){.id = nl_random_u64() | 1, .users = 1};
    nl_statement all[] = {
        {NL_SQL_BEGIN},
        {"SELECT nilas.take_lease($1, $2, $3, $4)",
         {NL_SQL_NUMBER(lease->id), NL_SQL_NUMBER(kind), NL_SQL_BOOL(alone), NL_SQL_BOOL(shares)}},
        {"COMMIT"}};
    bool is_done = nl_sql_try(leases->sql, all, NL_COUNT(all), NL_SQL_PATIENCE_MS, NULL, &failure);
    if (is_done && nl_statement_number(&all[1], 0, 0)) {
        add_lease(leases, *out = lease, shares);
        (void)nl_ticker_wake(&leases->keeper, NULL); /* Its thread is there, but may have gone to rest. */
    } else {
        free(lease);
    }
    nl_statements_clear(all, NL_COUNT(all));
    if (is_done) return NILAS_OK;
    /* No privilege, or a standby. */
    if (strcmp(failure.state, "42501") == 0 || strcmp(failure.state, "25006") == 0)
        return nl_fail(err, NILAS_FORBIDDEN, "%s; this connection may only read the warehouse",
                       failure.error.message);
    return nl_sql_fail(&failure, err);
}

void nl_lease_release(nl_leases *leases, nl_lease *lease)
{
    if (!lease) return;
    pthread_mutex_lock(&leases->lock);
    bool has_ended = --lease->users == 0 && !(lease == leases->common && leases->linger);
    if (has_ended && lease == leases->common) leases->common = NULL;
    lease->has_ended = has_ended;
    pthread_mutex_unlock(&leases->lock);
    if (has_ended) tend(leases, false);
}

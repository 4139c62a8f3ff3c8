/* Opening the store, and following its news. */
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "catalog/postgres/schema.h"
#include "catalog/postgres/state.h"

#define CACHE_BYTES ((size_t)64 << 20)
/* News is asked for anyway after this long, so that no reader begins near the horizon. */
#define NEWS_LIFE_MS 10000
/* A listener stays for this long after the last wish for news, and asks this often even if it hears nothing.
 */
#define LISTEN_MS 5000
#define LISTEN_SLICE_MS 50
/* Between its questions, so that a run of commits does not cost it one each. */
#define LISTEN_PAUSE_US 5000
#define MAX_QUESTIONS 100

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static nl_pg *registry;

static int64_t monotonic_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* These three need the lock. */
static void release(nl_pg_cache *cache)
{
    if (!cache || --cache->users) return;
    nl_mirror_end(&cache->mirror);
    free(cache);
}

static bool replace_cache(nl_pg *pg, uint64_t stamp, uint64_t token)
{
    nl_pg_cache *cache = malloc(sizeof *cache);
    if (!cache) return false;
    *cache = (nl_pg_cache){.stamp = stamp, .token = token, .users = 1};
    bool is_made = nl_mirror_start(&cache->mirror, stamp == 0);
    release(is_made ? pg->cache : cache);
    if (is_made) pg->cache = cache;
    return is_made;
}

static nilas_status follow(nl_pg *pg, const nl_statement *news, uint64_t stamp, uint64_t token,
                           nilas_error *err)
{
    nl_pg_cache *cache = pg->cache;
    nilas_status status = NILAS_OK;
    for (size_t i = 1; i < nl_statement_rows(news); i++) {
        nl_pair pair;
        NL_CHECK(nl_pg_pair_of(pg, news, i, &pair, err));
        NL_CHECK_ALLOC(nl_mirror_change(&cache->mirror, stamp, pair));
    }
    cache->stamp = stamp;
    cache->token = token;
cleanup:
    /* No further news can follow half of this. */
    if (status != NILAS_OK) cache->token = 0;
    return status;
}

nl_pg_question nl_pg_ask(nl_pg *pg)
{
    pthread_mutex_lock(&pg->lock);
    nl_pg_cache *cache = pg->cache;
    if (cache->mirror.arena.total_bytes > CACHE_BYTES) (void)replace_cache(pg, cache->stamp, cache->token);
    cache = pg->cache;
    cache->users++;
    nl_pg_question question = {cache, cache->stamp, cache->token, monotonic_us(), pg->leases.taken};
    pthread_mutex_unlock(&pg->lock);
    return question;
}

/* Needs the lock. Other news, or a write of our own, may have moved the cache since the question. */
static nilas_status hear(nl_pg *pg, nl_pg_question question, const nl_statement *news, bool *out_heard,
                         bool *out_gate, nilas_error *err)
{
    nl_cursor head = nl_cursor_of(nl_statement_bytes(news, 0, 1));
    NL_TRY(nl_schema_check_version(&pg->sql, __builtin_bswap64(nl_cursor_u64(&head)), err));
    uint64_t stamp = __builtin_bswap64(nl_cursor_u64(&head));
    uint64_t token = __builtin_bswap64(nl_cursor_u64(&head));
    int64_t now_us = (int64_t)(__builtin_bswap64(nl_cursor_u64(&head)) & INT64_MAX);
    int64_t identity = (int64_t)(__builtin_bswap64(nl_cursor_u64(&head)) & INT64_MAX);
    bool follows = nl_cursor_u8(&head);
    *out_gate = nl_cursor_u8(&head);
    if (head.failed) return nl_fail(err, NILAS_CORRUPT, "%s: nilas.news() has been changed", pg->sql.name);
    if (!pg->identity) pg->identity = identity;
    if (identity != pg->identity)
        return nl_fail(err, NILAS_IO, "the catalog in %s was replaced while in use; open the warehouse again",
                       pg->sql.name);
    /* The database read its clock at some time between the question and now. */
    int64_t heard_us = monotonic_us();
    pg->offset_us = NL_MIN(NL_MAX(pg->offset_us, now_us - heard_us), now_us - question.asked_us);
    if (stamp && !pg->cache->token) follows = false;
    if (pg->cache != question.cache || (!follows && pg->cache->stamp != question.stamp)) return NILAS_OK;
    if (!follows)
        NL_TRY_ALLOC(replace_cache(pg, stamp, token));
    else if (stamp > pg->cache->stamp)
        NL_TRY(follow(pg, news, stamp, token, err));
    pg->heard_ms = heard_us / 1000;
    pg->leases_taken = question.leases_taken;
    *out_heard = true;
    return NILAS_OK;
}

nilas_status nl_pg_hear(nl_pg *pg, nl_pg_question question, const nl_statement *news, bool *out_heard,
                        nilas_error *err)
{
    bool is_gate_closed = false;
    *out_heard = false;
    pthread_mutex_lock(&pg->lock);
    nilas_status status = news->rows ? hear(pg, question, news, out_heard, &is_gate_closed, err) : NILAS_OK;
    release(question.cache);
    pthread_mutex_unlock(&pg->lock);
    if (is_gate_closed) nl_leases_yield(&pg->leases);
    return status;
}

static nilas_status get_news(nl_pg *pg, int64_t patience_ms, nilas_error *err)
{
    for (int attempt = 0; attempt < MAX_QUESTIONS; attempt++) {
        nl_sql_failure failure;
        bool is_heard = false;
        nl_pg_question question = nl_pg_ask(pg);
        nl_statement news = {NL_PG_NEWS, {NL_SQL_NUMBER(question.stamp), NL_SQL_NUMBER(question.token)}};
        bool is_done = nl_sql_try(&pg->sql, &news, 1, patience_ms, NULL, &failure);
        nilas_status status = nl_pg_hear(pg, question, &news, &is_heard, err);
        nl_statements_clear(&news, 1);
        if (!is_done) return nl_sql_fail(&failure, err);
        if (status != NILAS_OK || is_heard) return status;
    }
    return nl_fail(err, NILAS_CONFLICT, "%s changes too fast to be read; try again", pg->sql.name);
}

/* Called and left with the lock. */
static nilas_status await_news(nl_pg *pg, nilas_error *err)
{
    for (uint64_t wanted = pg->requests_begun + 1; pg->requests_ended < wanted;) {
        nilas_error error;
        if (pg->requests_begun > pg->requests_ended) {
            pthread_cond_wait(&pg->answered, &pg->lock);
            continue;
        }
        pg->requests_begun++;
        pthread_mutex_unlock(&pg->lock);
        nilas_status status = get_news(pg, NL_SQL_PATIENCE_MS, &error);
        pthread_mutex_lock(&pg->lock);
        if (status != NILAS_OK) pg->request_error = error;
        pg->request_error.status = status;
        pg->requests_ended++;
        pthread_cond_broadcast(&pg->answered);
    }
    if (pg->request_error.status != NILAS_OK && err) *err = pg->request_error;
    return pg->request_error.status;
}

nilas_status nl_pg_probe(nl_pg *pg, nilas_error *err)
{
    return get_news(pg, 0, err);
}

/* Where it cannot listen, it asks once in each tick. */
static bool watch(void *arg)
{
    nl_pg *pg = arg;
    if (!nl_sql_listen(&pg->sql)) {
        (void)get_news(pg, 0, NULL);
        return false;
    }
    bool is_heard = false;
    int64_t due_ms = 0;
    do {
        if (!is_heard && nl_monotonic_ms() < due_ms) continue;
        due_ms = get_news(pg, 0, NULL) == NILAS_OK ? nl_monotonic_ms() + LISTEN_MS : 0;
        usleep(LISTEN_PAUSE_US);
    } while (nl_monotonic_ms() < pg->watched_until_ms &&
             nl_sql_await_notice(&pg->sql, LISTEN_SLICE_MS, &is_heard));
    nl_sql_stop_listening(&pg->sql);
    return false;
}

void nl_pg_watch(nl_pg *pg)
{
    pg->watched_until_ms = nl_monotonic_ms() + LISTEN_MS;
    (void)nl_ticker_wake(&pg->watcher, NULL);
}

uint64_t nl_pg_last_stamp(nl_pg *pg)
{
    pthread_mutex_lock(&pg->lock);
    uint64_t stamp = pg->cache->stamp;
    pthread_mutex_unlock(&pg->lock);
    return stamp;
}

void nl_pg_attach(nl_pg_txn *txn)
{
    pthread_mutex_lock(&txn->pg->lock);
    txn->cache = txn->pg->cache;
    txn->cache->users++;
    txn->stamp = txn->cache->stamp;
    pthread_mutex_unlock(&txn->pg->lock);
}

static nilas_status begin_reader(nl_pg_txn *txn, nl_pg_mode mode, nilas_error *err)
{
    nl_pg *pg = txn->pg;
    pthread_mutex_lock(&pg->lock);
    bool is_recent = pg->cache->stamp >= pg->written && pg->leases_taken == pg->leases.taken &&
                     monotonic_us() / 1000 - pg->heard_ms < NEWS_LIFE_MS;
    nilas_status status = mode == NL_PG_REREAD && is_recent ? NILAS_OK : await_news(pg, err);
    pthread_mutex_unlock(&pg->lock);
    if (status == NILAS_OK) nl_pg_attach(txn);
    return status;
}

nilas_status nl_pg_begin(nl_pg *pg, nl_pg_mode mode, nl_pg_txn **out, nilas_error *err)
{
    nl_pg_txn *txn = malloc(sizeof *txn);
    NL_TRY_ALLOC(txn);
    *txn = (nl_pg_txn){pg};
    nilas_status status = mode == NL_PG_WRITE ? nl_pg_take_turn(txn, err) : begin_reader(txn, mode, err);
    if (status == NILAS_OK)
        *out = txn;
    else
        nl_pg_end(txn);
    return status;
}

void nl_pg_end(nl_pg_txn *txn)
{
    nl_pg_end_turn(txn);
    pthread_mutex_lock(&txn->pg->lock);
    release(txn->cache);
    pthread_mutex_unlock(&txn->pg->lock);
    free(txn);
}

uint64_t nl_pg_stamp(const nl_pg_txn *txn)
{
    return txn->stamp;
}

/* All but the cache is a process's own. */
static void start_threads_state(nl_pg *pg)
{
    pthread_mutex_init(&pg->writer, NULL);
    pthread_cond_init(&pg->answered, NULL);
    pg->requests_begun = pg->requests_ended;
    pg->claimant = 0;
    nl_leases_start(&pg->leases, &pg->sql);
    nl_ticker_start(&pg->watcher, watch, pg);
}

static void lock_all(void)
{
    pthread_mutex_lock(&registry_lock);
    for (nl_pg *pg = registry; pg; pg = pg->next) pthread_mutex_lock(&pg->lock);
}

static void unlock_all(void)
{
    for (nl_pg *pg = registry; pg; pg = pg->next) pthread_mutex_unlock(&pg->lock);
    pthread_mutex_unlock(&registry_lock);
}

static void enter_child(void)
{
    for (nl_pg *pg = registry; pg; pg = pg->next) {
        nl_sql_forget(&pg->sql);
        start_threads_state(pg);
    }
    unlock_all();
}

static void watch_forks(void)
{
    pthread_atfork(lock_all, unlock_all, enter_child);
}

nilas_status nl_pg_open(const char *url, bool create, nl_pg **out, nilas_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    nl_pg *pg = calloc(1, sizeof *pg);
    NL_TRY_ALLOC(pg);
    pg->is_new = create;
    pthread_mutex_init(&pg->lock, NULL);
    start_threads_state(pg);
    nilas_status status = nl_sql_start(&pg->sql, url, err);
    pthread_mutex_lock(&registry_lock);
    pg->next = registry;
    registry = pg;
    pthread_mutex_unlock(&registry_lock);
    NL_CHECK(status);
    NL_CHECK_ALLOC(replace_cache(pg, 0, 0));
    NL_CHECK(nl_schema_open(&pg->sql, create, err));
    NL_CHECK(get_news(pg, 0, err));
    if (create && pg->cache->stamp)
        NL_CHECK(nl_fail(err, NILAS_EXISTS, "%s is already a warehouse", pg->sql.name));
    if (!create && !pg->cache->stamp) NL_CHECK(nl_fail(err, NILAS_NOT_FOUND, "%s is empty", pg->sql.name));
    *out = pg;
    pg = NULL;
cleanup:
    nl_pg_close(pg);
    return status;
}

void nl_pg_close(nl_pg *pg)
{
    if (!pg) return;
    pg->watched_until_ms = 0;
    nl_ticker_end(&pg->watcher);
    nl_leases_end(&pg->leases);
    pthread_mutex_lock(&registry_lock);
    nl_pg **link = &registry;
    while (*link != pg) link = &(*link)->next;
    *link = pg->next;
    pthread_mutex_unlock(&registry_lock);
    nl_sql_end(&pg->sql);
    release(pg->cache);
    pthread_mutex_destroy(&pg->writer);
    pthread_mutex_destroy(&pg->lock);
    pthread_cond_destroy(&pg->answered);
    free(pg);
}

const char *nl_pg_name(const nl_pg *pg)
{
    return pg->sql.name;
}

const char *nl_pg_url(const nl_pg *pg)
{
    return pg->sql.url;
}

nl_leases *nl_pg_leases(nl_pg *pg)
{
    return &pg->leases;
}

int64_t nl_pg_identity(const nl_pg *pg)
{
    return pg->identity;
}

int64_t nl_pg_now_ms(nl_pg *pg)
{
    pthread_mutex_lock(&pg->lock);
    int64_t now_us = monotonic_us() + pg->offset_us;
    pthread_mutex_unlock(&pg->lock);
    return now_us / 1000;
}

nilas_status nl_pg_claim(nl_pg *pg, nl_view name, bool *out_first, nilas_error *err)
{
    pthread_mutex_lock(&pg->lock);
    if (!pg->claimant) pg->claimant = nl_random_u64() | 1;
    uint64_t claimant = pg->claimant;
    pthread_mutex_unlock(&pg->lock);
    nl_statement all[] = {
        {NL_SQL_BEGIN}, {"SELECT nilas.claim($1, $2)", {name, NL_SQL_NUMBER(claimant)}}, {"COMMIT"}};
    NL_TRY(nl_sql_run(&pg->sql, all, NL_COUNT(all), err));
    *out_first = nl_statement_number(&all[1], 0, 0) == claimant;
    nl_statements_clear(all, NL_COUNT(all));
    return NILAS_OK;
}

/* VACUUM only warns of a table that is another's, and leaves it as it is. */
nilas_status nl_pg_may_scrub(nl_pg *pg, nilas_error *err)
{
    nl_statement others = {"SELECT 1 FROM pg_class, pg_database WHERE datname = current_database()"
                           " AND pg_class.oid IN ('nilas.records'::regclass, 'nilas.former'::regclass)"
                           " AND NOT pg_has_role(relowner, 'USAGE') AND NOT pg_has_role(datdba, 'USAGE')"};
    NL_TRY(nl_sql_run(&pg->sql, &others, 1, err));
    bool may = !nl_statement_rows(&others);
    nl_statements_clear(&others, 1);
    return may ? NILAS_OK
               : nl_fail(err, NILAS_FORBIDDEN,
                         "%s: only the owner of the catalog's tables can clear them of what is erased; "
                         "connect as that role",
                         pg->sql.name);
}

/* In a turn, since a writer may be deleting the same rows. VACUUM must come alone in its exchange. */
nilas_status nl_pg_scrub(nl_pg *pg, nl_view spaces, nilas_error *err)
{
    nl_statement all[] = {
        {NL_SQL_BEGIN},
        {"SELECT nilas.take_turn(0)"},
        {"UPDATE nilas.former f SET value = (SELECT value FROM nilas.records r WHERE r.key = f.key)"
         " WHERE position(substr(key, 1, 1) IN $1::bytea) > 0",
         {spaces}},
        {"COMMIT"},
        {"VACUUM FULL nilas.records, nilas.former"}};
    nilas_status status = nl_sql_run(&pg->sql, all, NL_COUNT(all) - 1, err);
    if (status == NILAS_OK) status = nl_sql_run(&pg->sql, &all[NL_COUNT(all) - 1], 1, err);
    nl_statements_clear(all, NL_COUNT(all));
    return status;
}

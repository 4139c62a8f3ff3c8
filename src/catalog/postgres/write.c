/* A writer's turn and its commit, whose outcome is found out if the reply is lost. */
#include "base/hash.h"
#include "catalog/postgres/schema.h"
#include "catalog/postgres/state.h"

/* A writer that is silent for this long loses its turn. It writes the journal's entry meanwhile. */
#define TURN_MS 60000
#define CHUNK_BYTES ((size_t)4 << 20)
#define MAX_VALUE_BYTES ((size_t)256 << 20)
#define MAX_QUESTIONS 100
#define TAKE_TURN "SELECT nilas.take_turn($1)"

static nilas_status lost_turn(const nl_sql_failure *failure, nilas_error *err)
{
    if (!failure->may_pass)
        return nl_fail(err, NILAS_IO, "%s; nothing was committed", failure->error.message);
    return nl_fail(err, NILAS_CONFLICT, "%s; nothing was committed, so try again", failure->error.message);
}

nilas_status nl_pg_exchange(nl_pg_txn *txn, nl_statement *statement, nilas_error *err)
{
    nl_sql_failure failure;
    return nl_sql_exchange(&txn->pg->sql, txn->connection, statement, 1, &failure) ? NILAS_OK
                                                                                   : lost_turn(&failure, err);
}

/* The first time, the turn is taken with it. */
static nilas_status get_news(nl_pg_txn *txn, bool *out_heard, nilas_error *err)
{
    nl_pg *pg = txn->pg;
    nl_sql_failure failure;
    nl_pg_question question = nl_pg_ask(pg);
    nl_statement all[] = {{NL_SQL_BEGIN},
                          {TAKE_TURN, {NL_SQL_NUMBER(pg->is_new ? 0 : TURN_MS)}},
                          {NL_PG_NEWS, {NL_SQL_NUMBER(question.stamp), NL_SQL_NUMBER(question.token)}}};
    nilas_status status = NILAS_OK;
    if (txn->connection) {
        status = nl_pg_exchange(txn, &all[2], err);
    } else if (nl_sql_try(&pg->sql, all, NL_COUNT(all), NL_SQL_PATIENCE_MS, &txn->connection, &failure)) {
        txn->leases.rows = all[1].rows;
        all[1].rows = NULL;
    } else {
        status = nl_sql_fail(&failure, err);
    }
    nilas_status heard = nl_pg_hear(pg, question, &all[2], out_heard, err);
    nl_statements_clear(all, NL_COUNT(all));
    return status != NILAS_OK ? status : heard;
}

nilas_status nl_pg_take_turn(nl_pg_txn *txn, nilas_error *err)
{
    nilas_status status = NILAS_OK;
    nl_pg *pg = txn->pg;
    bool is_heard = false;
    NL_TRY_ALLOC(nl_mirror_start(&txn->changes, true));
    pthread_mutex_lock(&pg->writer);
    for (int attempt = 0; status == NILAS_OK && !is_heard && attempt < MAX_QUESTIONS; attempt++)
        status = get_news(txn, &is_heard, err);
    if (!txn->connection) pthread_mutex_unlock(&pg->writer);
    NL_TRY(status);
    if (!is_heard)
        return nl_fail(err, NILAS_CONFLICT, "%s changes too fast to be read; try again", pg->sql.name);
    nl_pg_attach(txn);
    return pg->is_new && txn->stamp ? nl_fail(err, NILAS_EXISTS, "%s is already a warehouse", pg->sql.name)
                                    : NILAS_OK;
}

static void leave(nl_pg_txn *txn)
{
    nl_sql_give_back(&txn->pg->sql, txn->connection);
    txn->connection = NULL;
    pthread_mutex_unlock(&txn->pg->writer);
}

void nl_pg_end_turn(nl_pg_txn *txn)
{
    nl_statement rollback = {"ROLLBACK"};
    if (txn->connection) {
        (void)nl_pg_exchange(txn, &rollback, NULL);
        leave(txn);
    }
    nl_statements_clear(&rollback, 1);
    nl_statements_clear(&txn->leases, 1);
    nl_mirror_end(&txn->changes);
}

nilas_status nl_pg_check_turn(nl_pg_txn *txn, nilas_error *err)
{
    nl_statement nothing = {"SELECT 1"};
    nilas_status status = nl_pg_exchange(txn, &nothing, err);
    nl_statements_clear(&nothing, 1);
    return status;
}

nilas_status nl_pg_check_lease(const nl_pg_txn *txn, const nl_lease *lease, nilas_error *err)
{
    for (size_t i = 0; i < nl_statement_rows(&txn->leases); i++)
        if (nl_statement_number(&txn->leases, i, 0) == lease->id) return NILAS_OK;
    nl_leases_yield(&txn->pg->leases);
    return nl_fail(err, NILAS_CONFLICT,
                   "this process was out of touch with %s for so long that its lease ran out, and upkeep may "
                   "have run meanwhile; try again",
                   txn->pg->sql.name);
}

nilas_status nl_pg_put(nl_pg_txn *txn, nl_pair pair, nilas_error *err)
{
    if (!pair.key.len || pair.key.len > NL_PG_MAX_KEY || pair.value.len > MAX_VALUE_BYTES)
        return nl_fail(err, NILAS_INVALID, "a record is too large for %s", txn->pg->sql.name);
    NL_TRY_ALLOC(nl_mirror_change(&txn->changes, 1, pair));
    return NILAS_OK;
}

/* The change after `pair`, or the first if that has no key. False after the last. */
static bool next_change(const nl_pg_txn *txn, nl_pair *pair)
{
    uint8_t end[NL_PG_MAX_KEY + 1];
    uint8_t next[NL_PG_MAX_KEY + 1];
    nl_key_range left = nl_pg_range_of(nl_view_str(""), end);
    if (pair->key.data) left.low = nl_pg_key_after(pair->key, next);
    return nl_mirror_seek(&txn->changes, 1, &left, false, true, pair) && pair->key.data;
}

/* All changes but the last few megabytes are sent ahead. *out_in_doubt is set once the commit is sent. */
static bool send_changes(nl_pg_txn *txn, uint64_t token, bool *out_in_doubt, nl_sql_failure *failure)
{
    nl_buf keys = {0}, values = {0}, listed = {0};
    nl_pair pair = {0};
    bool is_well = true;
    nl_sql_array_start(&listed, NL_SQL_BYTEA);
    for (bool has_more = next_change(txn, &pair); is_well && has_more;) {
        keys.len = values.len = 0;
        nl_sql_array_start(&keys, NL_SQL_BYTEA);
        nl_sql_array_start(&values, NL_SQL_BYTEA);
        for (; has_more && keys.len + values.len < CHUNK_BYTES && !values.failed;
             has_more = next_change(txn, &pair)) {
            nl_sql_array_add(&keys, pair.key);
            nl_sql_array_add(&values, pair.value);
            if (txn->changes.count <= NL_SCHEMA_MAX_NEWS) nl_sql_array_add(&listed, pair.key);
        }
        nl_view stamp = NL_SQL_NUMBER(txn->stamp + 1);
        nl_statement all[] = {
            {"SELECT nilas.store($1, $2, $3)", {stamp, nl_buf_view(&keys), nl_buf_view(&values)}},
            {"SELECT nilas.seal($1, $2, $3, $4)",
             {stamp, NL_SQL_NUMBER(token), NL_SQL_NUMBER(txn->changes.count), nl_buf_view(&listed)}},
            {NL_SQL_NOTIFY},
            {"COMMIT"}};
        is_well = !keys.failed && !values.failed && !listed.failed;
        if (!is_well) *failure = (nl_sql_failure){.error.message = "out of memory"};
        *out_in_doubt = is_well && !has_more;
        is_well = is_well &&
                  nl_sql_exchange(&txn->pg->sql, txn->connection, all, has_more ? 1 : NL_COUNT(all), failure);
        nl_statements_clear(all, NL_COUNT(all));
    }
    nl_buf_free(&keys);
    nl_buf_free(&values);
    nl_buf_free(&listed);
    return is_well;
}

/* A turn of its own comes only after the lost one has ended, one way or the other. */
static nilas_status find_outcome(nl_pg *pg, uint64_t stamp, uint64_t token, bool *out_landed,
                                 nilas_error *err)
{
    nl_statement all[] = {
        {NL_SQL_BEGIN},
        {TAKE_TURN, {NL_SQL_NUMBER(TURN_MS)}},
        {"SELECT (SELECT token FROM nilas.writes WHERE stamp = $1), horizon FROM nilas.head",
         {NL_SQL_NUMBER(stamp)}},
        {"COMMIT"}};
    nilas_status status = nl_sql_run(&pg->sql, all, NL_COUNT(all), err);
    if (status == NILAS_OK && nl_statement_number(&all[2], 0, 1) > stamp)
        status = nl_fail(err, NILAS_IO, "%s was out of reach for over an hour", pg->sql.name);
    *out_landed = status == NILAS_OK && nl_statement_number(&all[2], 0, 0) == token;
    nl_statements_clear(all, NL_COUNT(all));
    if (status != NILAS_OK)
        nl_error_append(err, "; the commit may have been made, which " NL_COMMAND("log", "log()") " shows");
    return status;
}

/* News that came meanwhile may have brought the write already. */
static void remember(const nl_pg_txn *txn, uint64_t token)
{
    nl_pg *pg = txn->pg;
    nl_pair pair = {0};
    pthread_mutex_lock(&pg->lock);
    nl_pg_cache *cache = pg->cache;
    if (cache == txn->cache && cache->stamp == txn->stamp && txn->changes.count <= NL_SCHEMA_MAX_NEWS) {
        bool is_whole = cache->token != 0 || !cache->stamp;
        while (is_whole && next_change(txn, &pair))
            is_whole = nl_mirror_change(&cache->mirror, txn->stamp + 1, pair);
        cache->stamp += is_whole;
        cache->token = is_whole ? token : 0;
    }
    pg->written = txn->stamp + 1;
    pthread_mutex_unlock(&pg->lock);
}

nilas_status nl_pg_commit(nl_pg_txn *txn, nilas_error *err)
{
    nl_sql_failure failure;
    uint64_t token = nl_random_u64() | 1;
    bool is_in_doubt = false;
    if (!txn->changes.count) return NILAS_OK;
    bool has_landed = send_changes(txn, token, &is_in_doubt, &failure);
    if (has_landed) remember(txn, token);
    if (!has_landed && !is_in_doubt) return lost_turn(&failure, err);
    leave(txn);
    if (has_landed) return NILAS_OK;
    NL_TRY(find_outcome(txn->pg, txn->stamp + 1, token, &has_landed, err));
    if (!has_landed) return lost_turn(&failure, err);
    remember(txn, token);
    return NILAS_OK;
}

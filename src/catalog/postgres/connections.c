#include "catalog/postgres/connections.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/str.h"
#include "catalog/postgres/address.h"
#include "catalog/postgres/libpq.h"

#define FIRST_PAUSE_MS 20
#define LONGEST_PAUSE_MS 500
#define RELISTEN_MS 2000
#define RELISTEN_AFTER_REFUSAL_MS 600000
#define ARRAY_LENGTH_AT 12

static void start_empty(nl_sql *sql)
{
    pthread_mutex_init(&sql->lock, NULL);
    pthread_cond_init(&sql->freed, NULL);
    for (size_t i = 0; i < NL_SQL_CONNECTIONS; i++) sql->connections[i] = (nl_sql_connection){.socket = -1};
    sql->listener = (nl_sql_connection){.socket = -1};
}

nilas_status nl_sql_start(nl_sql *sql, const char *url, nilas_error *err)
{
    start_empty(sql);
    NL_TRY_ALLOC(sql->url = strdup(url));
    return nl_postgres_name(url, &sql->name, err);
}

static void disconnect(nl_sql_connection *connection)
{
    connection->socket = -1;
    if (connection->handle) nl_pq.finish(connection->handle);
    connection->handle = NULL;
}

void nl_sql_end(nl_sql *sql)
{
    for (size_t i = 0; i < NL_SQL_CONNECTIONS; i++) disconnect(&sql->connections[i]);
    disconnect(&sql->listener);
    pthread_mutex_destroy(&sql->lock);
    pthread_cond_destroy(&sql->freed);
    free(sql->url);
    free(sql->name);
}

/* A child's copy of a socket would keep the transaction of a parent that was killed. */
void nl_sql_forget(nl_sql *sql)
{
    for (size_t i = 0; i < NL_SQL_CONNECTIONS; i++)
        if (sql->connections[i].socket >= 0) close(sql->connections[i].socket);
    if (sql->listener.socket >= 0) close(sql->listener.socket);
    start_empty(sql);
}

/* libpq's messages run over several lines. */
static void describe(const nl_sql *sql, const char *cause, nl_sql_failure *failure)
{
    nl_buf line = {0};
    for (const char *at = cause + strspn(cause, " \t\n"); *at; at += strspn(at, " \t\n")) {
        size_t len = strcspn(at, " \t\n");
        nl_buf_printf(&line, " %.*s", (int)len, at);
        at += len;
    }
    nl_error_set(&failure->error, NILAS_IO, "%s:%s", sql->name, nl_buf_cstr(&line));
    nl_buf_free(&line);
}

static void ignore_notice(void *arg, const char *message)
{
    (void)arg, (void)message;
}

/* The URL comes last, so that it overrides the rest. Without these a silent host is awaited for hours. */
static bool connect_to(nl_sql *sql, nl_sql_connection *connection, nl_sql_failure *failure)
{
    static const char *const keywords[] = {"connect_timeout",
                                           "keepalives_idle",
                                           "keepalives_interval",
                                           "tcp_user_timeout",
                                           "fallback_application_name",
                                           "dbname",
                                           NULL};
    const char *values[] = {
        getenv("PGCONNECT_TIMEOUT") ? NULL : "10", "10", "5", "30000", "nilas", sql->url, NULL};
    connection->handle = nl_pq.connectdbParams(keywords, values, true);
    if (nl_pq.status(connection->handle) == CONNECTION_OK && nl_pq.enterPipelineMode(connection->handle)) {
        nl_pq.setNoticeProcessor(connection->handle, ignore_notice, NULL);
        connection->socket = nl_pq.socket(connection->handle);
        sql->has_connected = true;
        return true;
    }
    *failure = (nl_sql_failure){.may_pass = sql->has_connected};
    describe(sql, nl_pq.errorMessage(connection->handle), failure);
    disconnect(connection);
    return false;
}

/* The connection, a transaction that was ended for being idle or in a deadlock, or a server that stops. */
static bool is_passing(const char *state)
{
    return !*state || nl_starts_with(state, "08") || nl_starts_with(state, "40") ||
           nl_starts_with(state, "57P") || strcmp(state, "25P03") == 0;
}

/* `result` may be NULL. */
static void note_failure(const nl_sql *sql, PGconn *handle, const PGresult *result, nl_sql_failure *failure)
{
    const char *state = nl_pq.resultErrorField(result, PG_DIAG_SQLSTATE);
    const char *cause = nl_pq.resultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    snprintf(failure->state, sizeof failure->state, "%s", state ? state : "");
    failure->may_pass = is_passing(failure->state);
    describe(sql, cause ? cause : nl_pq.errorMessage(handle), failure);
}

static bool send_statement(PGconn *handle, const nl_statement *statement)
{
    const char *values[NL_SQL_MAX_PARAMETERS];
    int lengths[NL_SQL_MAX_PARAMETERS];
    int formats[NL_SQL_MAX_PARAMETERS];
    int count = 0;
    for (; count < NL_SQL_MAX_PARAMETERS && statement->parameters[count].data; count++) {
        values[count] = (const char *)statement->parameters[count].data;
        lengths[count] = (int)statement->parameters[count].len;
        formats[count] = 1;
    }
    return nl_pq.sendQueryParams(handle, statement->sql, count, NULL, values, lengths, formats, 1);
}

bool nl_sql_exchange(nl_sql *sql, nl_sql_connection *connection, nl_statement *statements, size_t count,
                     nl_sql_failure *failure)
{
    PGconn *handle = connection->handle;
    PGresult *result = NULL;
    if (!handle) {
        *failure = (nl_sql_failure){.may_pass = true};
        describe(sql, "the connection was lost", failure);
        return false;
    }
    bool is_well = true;
    for (size_t i = 0; is_well && i < count; i++) is_well = send_statement(handle, &statements[i]);
    is_well = is_well && nl_pq.pipelineSync(handle);
    for (size_t i = 0; is_well && i < count; i++) {
        result = nl_pq.getResult(handle);
        is_well =
            nl_pq.resultStatus(result) == PGRES_TUPLES_OK || nl_pq.resultStatus(result) == PGRES_COMMAND_OK;
        if (!is_well) break;
        statements[i].rows = result;
        result = nl_pq.getResult(handle);
        is_well = !result;
    }
    if (is_well) result = nl_pq.getResult(handle);
    is_well = is_well && nl_pq.resultStatus(result) == PGRES_PIPELINE_SYNC;
    if (!is_well) {
        note_failure(sql, handle, result, failure);
        nl_statements_clear(statements, count);
        disconnect(connection);
    }
    nl_pq.clear(result);
    return is_well;
}

static nl_sql_connection *take(nl_sql *sql)
{
    nl_sql_connection *best = NULL;
    pthread_mutex_lock(&sql->lock);
    for (;;) {
        for (size_t i = 0; i < NL_SQL_CONNECTIONS; i++) {
            nl_sql_connection *one = &sql->connections[i];
            if (!one->is_taken && (!best || (one->handle && !best->handle))) best = one;
        }
        if (best) break;
        pthread_cond_wait(&sql->freed, &sql->lock);
    }
    best->is_taken = true;
    pthread_mutex_unlock(&sql->lock);
    return best;
}

void nl_sql_give_back(nl_sql *sql, nl_sql_connection *connection)
{
    pthread_mutex_lock(&sql->lock);
    connection->is_taken = false;
    pthread_cond_signal(&sql->freed);
    pthread_mutex_unlock(&sql->lock);
}

bool nl_sql_try(nl_sql *sql, nl_statement *statements, size_t count, int64_t patience_ms,
                nl_sql_connection **out_kept, nl_sql_failure *failure)
{
    int64_t end_ms = 0;
    for (int64_t pause_ms = FIRST_PAUSE_MS;; pause_ms = NL_MIN(2 * pause_ms, LONGEST_PAUSE_MS)) {
        nl_sql_connection *connection = take(sql);
        bool was_idle = connection->handle != NULL;
        bool is_done = was_idle && nl_sql_exchange(sql, connection, statements, count, failure);
        /* One that lay idle may have been closed long ago. */
        if (!is_done && (!was_idle || failure->may_pass))
            is_done = connect_to(sql, connection, failure) &&
                      nl_sql_exchange(sql, connection, statements, count, failure);
        if (is_done && out_kept)
            *out_kept = connection;
        else
            nl_sql_give_back(sql, connection);
        if (is_done) return true;
        if (!end_ms) end_ms = nl_monotonic_ms() + patience_ms;
        if (!failure->may_pass || nl_monotonic_ms() >= end_ms) return false;
        usleep((useconds_t)pause_ms * 1000);
    }
}

nilas_status nl_sql_fail(const nl_sql_failure *failure, nilas_error *err)
{
    return nl_fail(err, NILAS_IO, "%s", failure->error.message);
}

nilas_status nl_sql_run(nl_sql *sql, nl_statement *statements, size_t count, nilas_error *err)
{
    nl_sql_failure failure;
    return nl_sql_try(sql, statements, count, NL_SQL_PATIENCE_MS, NULL, &failure)
               ? NILAS_OK
               : nl_sql_fail(&failure, err);
}

/* A pooler gives out a pid of its own making. A LISTEN would stay in a session that it lends to others. */
bool nl_sql_listen(nl_sql *sql)
{
    nl_sql_connection *own = &sql->listener;
    nl_sql_failure failure = {0};
    nl_statement all[] = {{"SELECT pg_backend_pid()::bigint"}, {"LISTEN nilas"}};
    if (nl_monotonic_ms() < sql->deaf_until_ms) return false;
    bool listens = connect_to(sql, own, &failure) && nl_sql_exchange(sql, own, &all[0], 1, &failure) &&
                   nl_statement_number(&all[0], 0, 0) == (uint64_t)nl_pq.backendPID(own->handle) &&
                   nl_sql_exchange(sql, own, &all[1], 1, &failure);
    nl_statements_clear(all, NL_COUNT(all));
    if (!listens) disconnect(own);
    sql->deaf_until_ms =
        nl_monotonic_ms() + (listens || failure.may_pass ? RELISTEN_MS : RELISTEN_AFTER_REFUSAL_MS);
    return listens;
}

bool nl_sql_await_notice(nl_sql *sql, int timeout_ms, bool *out_heard)
{
    PGconn *handle = sql->listener.handle;
    *out_heard = false;
    (void)poll(&(struct pollfd){sql->listener.socket, POLLIN}, 1, timeout_ms);
    if (!nl_pq.consumeInput(handle)) return false;
    for (PGnotify *notice; (notice = nl_pq.notifies(handle)); nl_pq.freemem(notice)) *out_heard = true;
    return true;
}

void nl_sql_stop_listening(nl_sql *sql)
{
    disconnect(&sql->listener);
}

void nl_statements_clear(nl_statement *statements, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (statements[i].rows) nl_pq.clear(statements[i].rows);
        statements[i].rows = NULL;
    }
}

size_t nl_statement_rows(const nl_statement *statement)
{
    return (size_t)nl_pq.ntuples(statement->rows);
}

nl_view nl_statement_bytes(const nl_statement *statement, size_t row, int column)
{
    const PGresult *rows = statement->rows;
    if (row >= nl_statement_rows(statement) || column >= nl_pq.nfields(rows) ||
        nl_pq.getisnull(rows, (int)row, column))
        return (nl_view){0};
    return nl_view_of(nl_pq.getvalue(rows, (int)row, column),
                      (size_t)nl_pq.getlength(rows, (int)row, column));
}

uint64_t nl_statement_number(const nl_statement *statement, size_t row, int column)
{
    nl_cursor bytes = nl_cursor_of(nl_statement_bytes(statement, row, column));
    return __builtin_bswap64(nl_cursor_u64(&bytes));
}

/* One dimension, which may have nulls; the type of its items; its length; and its first index. */
void nl_sql_array_start(nl_buf *array, nl_sql_type type)
{
    const uint32_t words[] = {1, 1, type, 0, 1};
    for (size_t i = 0; i < NL_COUNT(words); i++) nl_buf_put_u32(array, __builtin_bswap32(words[i]));
}

void nl_sql_array_add(nl_buf *array, nl_view item)
{
    nl_buf_put_u32(array, __builtin_bswap32(item.data ? (uint32_t)item.len : UINT32_MAX));
    nl_buf_put_view(array, item);
    if (array->failed) return;
    uint32_t length = __builtin_bswap32(__builtin_bswap32(nl_load_u32(array->data + ARRAY_LENGTH_AT)) + 1);
    memcpy(array->data + ARRAY_LENGTH_AT, &length, sizeof length);
}

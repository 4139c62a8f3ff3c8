/* A process's connections to one database. Private to catalog/postgres/.
 *
 * Nothing is kept in a session from one transaction to the next, so a pooler may stand between. An EXCHANGE
 * sends several statements and gets their results, in one round trip. A connection on which anything fails is
 * closed, which ends its transaction. Only the LISTENER has a session, and only where there is no pooler. */
#ifndef NL_CATALOG_POSTGRES_CONNECTIONS_H
#define NL_CATALOG_POSTGRES_CONNECTIONS_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/buf.h"

#define NL_SQL_MAX_PARAMETERS 5
#define NL_SQL_CONNECTIONS 8
/* For how long a database that has answered before may be out of reach. */
#define NL_SQL_PATIENCE_MS 30000
/* Whatever the database's default: each statement must see what was committed while it waited for a lock. */
#define NL_SQL_BEGIN "BEGIN ISOLATION LEVEL READ COMMITTED"
#define NL_SQL_NOTIFY "NOTIFY nilas"

/* Parameters and results are in PostgreSQL's binary form. */
typedef struct nl_statement {
    const char *sql;
    nl_view parameters[NL_SQL_MAX_PARAMETERS]; /* Up to the first with no data. */
    struct pg_result *rows;                    /* Set by an exchange that succeeds. */
} nl_statement;

typedef struct nl_sql_failure {
    nilas_error error;
    char state[6]; /* SQLSTATE; "" if the database gave none. */
    bool may_pass; /* Another connection may do better. */
} nl_sql_failure;

typedef struct nl_sql_connection {
    struct pg_conn *handle;
    atomic_int socket; /* -1 while there is none. */
    bool is_taken;
} nl_sql_connection;

typedef struct nl_sql {
    char *url;
    char *name; /* With no password. */
    atomic_bool has_connected;
    pthread_mutex_t lock; /* Over `is_taken`, and the connections that are not. */
    pthread_cond_t freed;
    nl_sql_connection connections[NL_SQL_CONNECTIONS];
    nl_sql_connection listener; /* For one thread, as is the next. */
    int64_t deaf_until_ms;
} nl_sql;

/* Does not connect yet. End it with nl_sql_end() even if this fails. */
nilas_status nl_sql_start(nl_sql *sql, const char *url, nilas_error *err);
void nl_sql_end(nl_sql *sql);
/* In the child of a fork. The connections stay the parent's. */
void nl_sql_forget(nl_sql *sql);

/* An exchange on a free connection, made again for up to `patience_ms` while its failure may pass; so it must
 * do no harm twice. With `out_kept` the caller keeps the connection, for a transaction that goes on. */
bool nl_sql_try(nl_sql *sql, nl_statement *statements, size_t count, int64_t patience_ms,
                nl_sql_connection **out_kept, nl_sql_failure *failure);
/* The same with the usual patience, and only the failure's message. */
nilas_status nl_sql_run(nl_sql *sql, nl_statement *statements, size_t count, nilas_error *err);
/* One exchange on a connection that was kept. */
bool nl_sql_exchange(nl_sql *sql, nl_sql_connection *connection, nl_statement *statements, size_t count,
                     nl_sql_failure *failure);
void nl_sql_give_back(nl_sql *sql, nl_sql_connection *connection);
nilas_status nl_sql_fail(const nl_sql_failure *failure, nilas_error *err);

/* From now on, hears of each transaction that has run NL_SQL_NOTIFY. False where that cannot be, as behind a
 * pooler or on a standby. */
bool nl_sql_listen(nl_sql *sql);
/* Waits to hear of one, and sets *out_heard if it does. False once the listener has lost its connection. */
bool nl_sql_await_notice(nl_sql *sql, int timeout_ms, bool *out_heard);
void nl_sql_stop_listening(nl_sql *sql);

void nl_statements_clear(nl_statement *statements, size_t count);
size_t nl_statement_rows(const nl_statement *statement);
/* With no data if it is null, or if there is no such row or column. */
nl_view nl_statement_bytes(const nl_statement *statement, size_t row, int column);
/* A bigint; 0 if it is none. */
uint64_t nl_statement_number(const nl_statement *statement, size_t row, int column);

/* A bigint parameter, which lasts to the end of the block. */
#define NL_SQL_NUMBER(value) nl_view_of(&(uint64_t){__builtin_bswap64((uint64_t)(value))}, sizeof(uint64_t))
#define NL_SQL_BOOL(value) nl_view_of(&(uint8_t){(value) != 0}, 1)

typedef enum nl_sql_type { NL_SQL_BYTEA = 17, NL_SQL_BIGINT = 20 } nl_sql_type;

/* Builds an array parameter in an empty buffer. An item with no data is null. */
void nl_sql_array_start(nl_buf *array, nl_sql_type type);
void nl_sql_array_add(nl_buf *array, nl_view item);

#endif

/* What store.c, read.c and write.c share. Private to them. */
#ifndef NL_CATALOG_POSTGRES_STATE_H
#define NL_CATALOG_POSTGRES_STATE_H

#include "catalog/postgres/store.h"

#define NL_PG_MAX_KEY 512
#define NL_PG_NEWS "SELECT * FROM nilas.news($1, $2)"

/* Guarded by the store's lock. */
typedef struct nl_pg_cache {
    nl_mirror mirror;
    uint64_t stamp; /* The last that it has followed. */
    uint64_t token;
    size_t users;
    uint32_t misses[256]; /* By space. */
} nl_pg_cache;

struct nl_pg {
    nl_pg *next;
    nl_sql sql;
    nl_leases leases;
    nl_ticker watcher;
    _Atomic int64_t watched_until_ms;
    int64_t identity;
    uint64_t claimant;
    bool is_new; /* It is being filled, which may take hours. */
    pthread_mutex_t writer;

    pthread_mutex_t lock; /* Over the rest. It is never held during an exchange. */
    nl_pg_cache *cache;
    int64_t heard_ms;      /* When the cache was last known to be current. */
    unsigned leases_taken; /* When that news was asked for. */
    uint64_t written;      /* The stamp of our last write. */
    int64_t offset_us;     /* From the monotonic clock to the database's. */
    /* Threads that want news at once share a request, which begins after they all came. */
    pthread_cond_t answered;
    uint64_t requests_begun;
    uint64_t requests_ended;
    nilas_error request_error; /* Of the last one. */
};

struct nl_pg_txn {
    nl_pg *pg;
    nl_pg_cache *cache;
    uint64_t stamp;

    /* A writer's. */
    nl_sql_connection *connection;
    nl_statement leases; /* Those that were held when its turn began. */
    nl_mirror changes;   /* All at stamp 1. */
};

/* Where the cache stood when news was asked for. It is held until nl_pg_hear(). */
typedef struct nl_pg_question {
    nl_pg_cache *cache;
    uint64_t stamp;
    uint64_t token;
    int64_t asked_us;
    unsigned leases_taken;
} nl_pg_question;

nl_pg_question nl_pg_ask(nl_pg *pg);
/* `news` has no rows if the exchange failed. Unless it sets *out_heard, the news must be asked for again. */
nilas_status nl_pg_hear(nl_pg *pg, nl_pg_question question, const nl_statement *news, bool *out_heard,
                        nilas_error *err);
/* Gives the transaction the present cache and its stamp. */
void nl_pg_attach(nl_pg_txn *txn);

nilas_status nl_pg_take_turn(nl_pg_txn *txn, nilas_error *err);
void nl_pg_end_turn(nl_pg_txn *txn);
/* On the writer's own connection. */
nilas_status nl_pg_exchange(nl_pg_txn *txn, nl_statement *statement, nilas_error *err);

/* The range of the keys that start with `prefix`; and the least key after `key`. Both use `room`. */
nl_key_range nl_pg_range_of(nl_view prefix, uint8_t room[NL_PG_MAX_KEY + 1]);
nl_view nl_pg_key_after(nl_view key, uint8_t room[NL_PG_MAX_KEY + 1]);
/* Of a row, checked. */
nilas_status nl_pg_pair_of(const nl_pg *pg, const nl_statement *rows, size_t row, nl_pair *out,
                           nilas_error *err);

#endif

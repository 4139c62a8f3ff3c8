/* The ordered key-value store of catalog/store/db.h, in PostgreSQL. Keys here begin with their space.
 *
 * A reader holds nothing in the database. It asks for the NEWS, which is the last stamp and the keys that
 * have changed since this process last asked, and then reads as of that stamp: from the mirror, or else a
 * page at a time from the database, which keeps an hour of former values. A writer takes its TURN, which is a
 * lock and the news; gathers its changes here; and sends them with the commit. Each of those is one round
 * trip.
 *
 * Invariants:
 * 1. There is one turn at a time, and a writer whose connection is lost can never commit.
 * 2. Each write has a random token, which is stored with its stamp. So a writer whose reply was lost can tell
 *    whether it committed, and a process can tell when the database has gone back to an earlier state.
 * 3. A transaction keeps the mirror that it began with. One that is full or cannot follow is replaced. */
#ifndef NL_CATALOG_POSTGRES_STORE_H
#define NL_CATALOG_POSTGRES_STORE_H

#include "base/ctx.h"
#include "catalog/postgres/leases.h"
#include "catalog/postgres/mirror.h"

typedef struct nl_pg nl_pg;
typedef struct nl_pg_txn nl_pg_txn;

/* NILAS_NOT_FOUND unless the store has been written to. With `create` it is NILAS_EXISTS if it has. */
nilas_status nl_pg_open(const char *url, bool create, nl_pg **out, nilas_error *err);
void nl_pg_close(nl_pg *pg);
/* With no password. */
const char *nl_pg_name(const nl_pg *pg);
const char *nl_pg_url(const nl_pg *pg);
nl_leases *nl_pg_leases(nl_pg *pg);
/* A standby has the same; a copy that was dumped and restored most likely has another. */
int64_t nl_pg_identity(const nl_pg *pg);
/* The database's clock, as of the last news and the time since. */
int64_t nl_pg_now_ms(nl_pg *pg);
/* That this process knows of. */
uint64_t nl_pg_last_stamp(nl_pg *pg);
/* Has the news asked for in the background: for a while at each write, or else once and soon. */
void nl_pg_watch(nl_pg *pg);
/* Asks for it now, and does not wait for a database that is away. */
nilas_status nl_pg_probe(nl_pg *pg, nilas_error *err);
/* Sets *out_first unless another process has claimed `name` in the last day. */
nilas_status nl_pg_claim(nl_pg *pg, nl_view name, bool *out_first, nilas_error *err);
/* NILAS_FORBIDDEN unless this role may do the next. */
nilas_status nl_pg_may_scrub(nl_pg *pg, nilas_error *err);
/* Gives readers of earlier stamps the present values in `spaces`, or a failure for keys that are gone; and
 * rewrites the tables without the former ones. */
nilas_status nl_pg_scrub(nl_pg *pg, nl_view spaces, nilas_error *err);

typedef enum nl_pg_mode {
    NL_PG_READ,
    NL_PG_REREAD, /* Sees what this process has seen or written, and all from before its last lease. */
    NL_PG_WRITE
} nl_pg_mode;

nilas_status nl_pg_begin(nl_pg *pg, nl_pg_mode mode, nl_pg_txn **out, nilas_error *err);
/* NILAS_CONFLICT: the turn was lost, and nothing was committed. Other failures say whether it may have been.
 */
nilas_status nl_pg_commit(nl_pg_txn *txn, nilas_error *err);
void nl_pg_end(nl_pg_txn *txn);
/* As the transaction found it. */
uint64_t nl_pg_stamp(const nl_pg_txn *txn);
/* NILAS_CONFLICT unless the writer still has its turn. */
nilas_status nl_pg_check_turn(nl_pg_txn *txn, nilas_error *err);
/* NILAS_CONFLICT unless the lease, which was taken before the write began, was still held then. */
nilas_status nl_pg_check_lease(const nl_pg_txn *txn, const nl_lease *lease, nilas_error *err);

/* How much is fetched along with a key that the mirror lacks. */
typedef enum nl_pg_reach {
    NL_PG_KEY,     /* Nothing. */
    NL_PG_GROWING, /* Some of the keys after it: the more often that happens, the more. */
    NL_PG_SPACE    /* The same, but first the start of its space, which is likely to be all of it. */
} nl_pg_reach;

nilas_status nl_pg_get(nl_pg_txn *txn, nl_view key, nl_pg_reach reach, nl_view *out, nilas_error *err);
/* A value with no data deletes. */
nilas_status nl_pg_put(nl_pg_txn *txn, nl_pair pair, nilas_error *err);

typedef nilas_status (*nl_pg_visit_fn)(void *arg, nl_view key, nl_view value, bool *stop, nilas_error *err);
/* The keys that start with `prefix`, each without its first `skip` bytes. */
nilas_status nl_pg_scan(nl_pg_txn *txn, nl_view prefix, size_t skip, bool backwards, nl_pg_visit_fn visit,
                        void *arg, nilas_error *err);

#endif

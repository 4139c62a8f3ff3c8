#include "catalog/postgres/schema.h"

#define TEXT_OF(word) #word
#define NUMBER(macro) TEXT_OF(macro)
/* Among the database's advisory locks, which last one transaction here: "nilas" in ASCII. */
#define LOCK "pg_advisory_xact_lock(474181689715)"
#define DURABLY                                               \
    " IF current_setting('synchronous_commit') = 'off' THEN " \
    "PERFORM set_config('synchronous_commit', 'on', true); END IF;"
/* A plan that was made while the tables were small must not scan them once they are large. */
#define BY_INDEX "SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off "

/* clang-format off */
static const char *const definitions[] = {
    /* One row, whose lock is the writer's. A stamp counts writes, and a token is drawn at random for each. */
    "CREATE TABLE nilas.head (version bigint NOT NULL, stamp bigint NOT NULL DEFAULT 0,"
    " token bigint NOT NULL DEFAULT 0, horizon bigint NOT NULL DEFAULT 0,"
    " lease interval NOT NULL DEFAULT '20 s')",
    "INSERT INTO nilas.head (version) VALUES (" NUMBER(NL_SCHEMA_VERSION) ")",

    "CREATE TABLE nilas.records (key bytea PRIMARY KEY, born bigint NOT NULL, value bytea NOT NULL)",
    /* What was replaced or deleted since the horizon. Erasure overwrites values, or makes them null. */
    "CREATE TABLE nilas.former (key bytea NOT NULL, born bigint NOT NULL, died bigint NOT NULL, value bytea)",
    "CREATE INDEX ON nilas.former (died)",
    /* Statistics would keep samples of erased values. */
    "ALTER TABLE nilas.records ALTER value SET STATISTICS 0, ALTER value SET STORAGE MAIN,"
    " SET (toast_tuple_target = 8160)",
    "ALTER TABLE nilas.former ALTER value SET STATISTICS 0",
    /* Since the horizon. One that changed very many keys lists none. */
    "CREATE TABLE nilas.writes (stamp bigint PRIMARY KEY, token bigint NOT NULL, at timestamptz NOT NULL,"
    " size bigint NOT NULL, keys bytea[] NOT NULL)",
    "ALTER TABLE nilas.writes ALTER keys SET STORAGE MAIN, SET (toast_tuple_target = 8160)",
    "CREATE TABLE nilas.leases (id bigint PRIMARY KEY, kind bigint NOT NULL, alone boolean NOT NULL,"
    " ends timestamptz NOT NULL)",
    "CREATE TABLE nilas.claims (name bytea PRIMARY KEY, token bigint NOT NULL, at timestamptz NOT NULL)",
    "CREATE INDEX ON nilas.claims (at)",

    /* First a row with no key, for the head; see hear() in store.c. Then, if the caller can follow from where it
     * stands, each key that has changed since. */
    "CREATE FUNCTION nilas.news(since bigint, its_token bigint) RETURNS TABLE (k bytea, v bytea)"
    " LANGUAGE plpgsql STABLE AS $$ DECLARE h nilas.head; follows boolean; BEGIN"
    " SELECT * INTO STRICT h FROM nilas.head;"
    " follows := h.stamp = since AND h.token = its_token;"
    " IF h.stamp > since AND h.stamp - since <= " NUMBER(NL_SCHEMA_MAX_NEWS) " THEN"
    "  follows := nilas.can_follow(since, its_token);"
    " END IF;"
    " v := int8send(h.version) || int8send(h.stamp) || int8send(h.token)"
    "  || int8send((extract(epoch FROM clock_timestamp()) * 1000000)::bigint)"
    "  || oidsend((SELECT oid FROM pg_database WHERE datname = current_database()))"
    "  || oidsend('nilas.head'::regclass) || boolsend(follows)"
    "  || boolsend(EXISTS (SELECT FROM nilas.leases WHERE kind = 1));"
    " RETURN NEXT;"
    " IF follows AND h.stamp > since THEN RETURN QUERY SELECT * FROM nilas.changed(since); END IF;"
    " END $$",

    "CREATE FUNCTION nilas.can_follow(since bigint, its_token bigint) RETURNS boolean"
    " LANGUAGE plpgsql STABLE " BY_INDEX "AS $$ BEGIN"
    " RETURN EXISTS (SELECT FROM nilas.writes WHERE stamp = since AND token = its_token)"
    "  AND (SELECT sum(size) FROM nilas.writes WHERE stamp > since) <= " NUMBER(NL_SCHEMA_MAX_NEWS) ";"
    " END $$",

    "CREATE FUNCTION nilas.changed(since bigint) RETURNS TABLE (k bytea, v bytea)"
    " LANGUAGE plpgsql STABLE " BY_INDEX "AS $$ BEGIN"
    " RETURN QUERY SELECT c.key, (SELECT r.value FROM nilas.records r WHERE r.key = c.key)"
    "  FROM (SELECT DISTINCT unnest(keys) AS key FROM nilas.writes WHERE stamp > since) c;"
    " END $$",

    /* Keys from `low` up to but not `high`, as of a stamp. A row with no value means that this is past knowing. */
    "CREATE FUNCTION nilas.page(as_of bigint, low bytea, high bytea, backwards boolean, most bigint)"
    " RETURNS TABLE (k bytea, v bytea) LANGUAGE plpgsql STABLE " BY_INDEX "AS $$ BEGIN"
    " IF NOT EXISTS (SELECT FROM nilas.head WHERE as_of BETWEEN horizon AND stamp) THEN RETURN NEXT;"
#define PAGE(order) \
    " RETURN QUERY (SELECT key, value FROM nilas.records" \
    "   WHERE key >= low AND key < high AND born <= as_of ORDER BY key " order " LIMIT most)" \
    "  UNION ALL SELECT key, value FROM nilas.former" \
    "   WHERE died > as_of AND key >= low AND key < high AND born <= as_of ORDER BY 1 " order " LIMIT most;"
    " ELSIF backwards THEN" PAGE("DESC") " ELSE" PAGE("ASC") " END IF;"
    " END $$",

    /* The database ends the turn of a writer that has been silent for `patience` ms, unless that is 0. */
    "CREATE FUNCTION nilas.take_turn(patience bigint) RETURNS SETOF bigint LANGUAGE plpgsql AS $$ BEGIN"
    " PERFORM set_config('idle_in_transaction_session_timeout', patience::text, true);" DURABLY
    " PERFORM FROM nilas.head FOR UPDATE;"
    " RETURN QUERY SELECT id FROM nilas.leases;"
    " END $$",

    /* A null value deletes. No key comes twice in one write. */
    "CREATE FUNCTION nilas.store(new_stamp bigint, ks bytea[], vs bytea[]) RETURNS void"
    " LANGUAGE plpgsql " BY_INDEX "AS $$ BEGIN"
    " WITH gone AS (DELETE FROM nilas.records WHERE key = ANY (ks) RETURNING key, born, value)"
    "  INSERT INTO nilas.former SELECT key, born, new_stamp, value FROM gone;"
    " INSERT INTO nilas.records SELECT k, new_stamp, v FROM (SELECT unnest(ks) AS k, unnest(vs) AS v) c"
    "  WHERE v IS NOT NULL;"
    " END $$",

    /* Ends a write. Every state of the last hour stays readable. */
    "CREATE FUNCTION nilas.seal(new_stamp bigint, new_token bigint, changes bigint, ks bytea[]) RETURNS void"
    " LANGUAGE plpgsql " BY_INDEX "AS $$ DECLARE oldest bigint; BEGIN"
    " INSERT INTO nilas.writes VALUES (new_stamp, new_token, clock_timestamp(), changes, ks);"
    " UPDATE nilas.head SET stamp = new_stamp, token = new_token WHERE stamp = new_stamp - 1"
    "  RETURNING horizon INTO STRICT oldest;"
    " IF (SELECT at FROM nilas.writes WHERE stamp = oldest + 1) < now() - interval '61 min' THEN"
    "  SELECT stamp - 1 INTO oldest FROM nilas.writes WHERE stamp > oldest AND at > now() - interval '1 h'"
    "   ORDER BY stamp LIMIT 1;"
    "  UPDATE nilas.head SET horizon = oldest;"
    "  DELETE FROM nilas.writes WHERE stamp < oldest;"
    "  DELETE FROM nilas.former WHERE died <= oldest;"
    " END IF;"
    " END $$",

    /* See leases.h. A lease that has run out is ended only in a writer's turn, and only if it is in the way. */
    "CREATE FUNCTION nilas.take_lease(its_id bigint, its_kind bigint, is_alone boolean, at_gate boolean)"
    " RETURNS bigint LANGUAGE plpgsql AS $$ DECLARE rivals bigint[]; BEGIN"
    " PERFORM " LOCK ";" DURABLY
    " IF EXISTS (SELECT FROM nilas.leases WHERE id = its_id) THEN RETURN 1; END IF;"
    " rivals := ARRAY(SELECT id FROM nilas.leases"
    "  WHERE (kind = its_kind AND (alone OR is_alone)) OR (kind = 1 AND at_gate));"
    " IF EXISTS (SELECT FROM nilas.leases WHERE id = ANY (rivals) AND ends < clock_timestamp()) THEN"
    "  PERFORM FROM nilas.head FOR UPDATE;"
    "  DELETE FROM nilas.leases WHERE id = ANY (rivals) AND ends < clock_timestamp();"
    " END IF;"
    " IF EXISTS (SELECT FROM nilas.leases WHERE id = ANY (rivals)) THEN RETURN 0; END IF;"
    " INSERT INTO nilas.leases SELECT its_id, its_kind, is_alone, clock_timestamp() + lease FROM nilas.head;"
    " RETURN 1;"
    " END $$",

    /* Gives those that are still held. */
    "CREATE FUNCTION nilas.tend_leases(kept bigint[], ended bigint[]) RETURNS SETOF bigint"
    " LANGUAGE plpgsql AS $$ BEGIN"
    " DELETE FROM nilas.leases WHERE id = ANY (ended);"
    " RETURN QUERY UPDATE nilas.leases SET ends = clock_timestamp() + lease FROM nilas.head"
    "  WHERE id = ANY (kept) RETURNING id;"
    " END $$",

    /* Gives the token of the first to claim the name in the last day. */
    "CREATE FUNCTION nilas.claim(its_name bytea, its_token bigint) RETURNS bigint"
    " LANGUAGE plpgsql " BY_INDEX "AS $$ BEGIN" DURABLY
    " DELETE FROM nilas.claims WHERE name = ANY (ARRAY(SELECT name FROM nilas.claims"
    "  WHERE at < now() - interval '1 day' LIMIT 16 FOR UPDATE SKIP LOCKED));"
    " INSERT INTO nilas.claims VALUES (its_name, its_token, now()) ON CONFLICT DO NOTHING;"
    " RETURN (SELECT token FROM nilas.claims WHERE name = its_name);"
    " END $$",
};
/* clang-format on */

nilas_status nl_schema_check_version(const nl_sql *sql, uint64_t version, nilas_error *err)
{
    if (version == NL_SCHEMA_VERSION) return NILAS_OK;
    if (!version) return nl_fail(err, NILAS_CORRUPT, "%s: the table nilas.head has no version", sql->name);
    return nl_fail(err, NILAS_UNSUPPORTED,
                   "%s has schema version %llu, and this nilas reads up to version %d; upgrade nilas",
                   sql->name, (unsigned long long)version, NL_SCHEMA_VERSION);
}

static nilas_status look(nl_sql *sql, nilas_error *err)
{
    nl_sql_failure failure;
    nl_statement query = {"SELECT version FROM nilas.head"};
    if (!nl_sql_try(sql, &query, 1, 0, NULL, &failure))
        return strcmp(failure.state, "42P01") == 0 ? NILAS_NOT_FOUND : nl_sql_fail(&failure, err);
    uint64_t version = nl_statement_number(&query, 0, 0);
    nl_statements_clear(&query, 1);
    return nl_schema_check_version(sql, version, err);
}

/* Making a schema takes a right on the database even if it is there, which its owner need not have. */
static nilas_status define(nl_sql *sql, nilas_error *err)
{
    nl_sql_failure failure;
    nl_statement all[NL_COUNT(definitions) + 4] = {
        {NL_SQL_BEGIN},
        {"SELECT " LOCK},
        {"DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'nilas') THEN CREATE SCHEMA "
         "nilas; END IF; END $$"}};
    for (size_t i = 0; i < NL_COUNT(definitions); i++) all[i + 3].sql = definitions[i];
    all[NL_COUNT(all) - 1].sql = "COMMIT";
    bool is_done = nl_sql_try(sql, all, NL_COUNT(all), 0, NULL, &failure);
    nl_statements_clear(all, NL_COUNT(all));
    /* Another may have come first. */
    return is_done || look(sql, NULL) == NILAS_OK ? NILAS_OK : nl_sql_fail(&failure, err);
}

nilas_status nl_schema_open(nl_sql *sql, bool create, nilas_error *err)
{
    nilas_status status = look(sql, err);
    if (status != NILAS_NOT_FOUND) return status;
    return create ? define(sql, err) : nl_fail(err, NILAS_NOT_FOUND, "%s has no schema nilas", sql->name);
}

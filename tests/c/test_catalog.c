#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/str.h"
#include "catalog/history/history.h"
#include "catalog/history/merge.h"
#include "catalog/store/record.h"
#include "catalog/upkeep/upkeep.h"
#include "iceberg/update/update.h"
#include "ops/tables/alter.h"
#include "scratch_warehouse.h"

#define TREE_KEYS 700
#define THREADS 16
#define COMMITS_EACH 8

static void names_round_trip_or_are_refused(void **state)
{
    static const char *const good[] = {"a",           "a.b.c",   "\"a.b\".c", "\"say \"\"hi\"\"\".t",
                                       "db.\"../x\"", "db. é/☃ "};
    static const char *const bad[] = {"",    ".",      "a.",   ".a",     "a..b",
                                      "\"a", "\"a\"b", "a\"b", "a.\"\"", "a.\xff"};
    nl_arena arena = {0};
    nl_key key;
    for (size_t i = 0; i < NL_COUNT(good); i++) {
        OK(nl_key_parse(good[i], &key, err));
        assert_true(nl_key_valid(nl_key_view(&key)));
        assert_string_equal(nl_key_text(nl_key_view(&key), &arena), good[i]);
    }
    for (size_t i = 0; i < NL_COUNT(bad); i++)
        assert_int_equal(nl_key_parse(bad[i], &key, NULL), NILAS_INVALID);
    char *longest = nl_arena_printf(&arena, "a.%0*d", NL_NAME_MAX_BYTES - 1, 0);
    assert_int_equal(nl_key_parse(longest, &key, NULL), NILAS_INVALID);
    longest[NL_NAME_MAX_BYTES] = 0;
    OK(nl_key_parse(longest, &key, err));
    nl_arena_free(&arena);
}

typedef struct tree_model {
    char keys[TREE_KEYS][8];
    uint8_t before[TREE_KEYS]; /* 0: absent. */
    uint8_t after[TREE_KEYS];
    size_t visits;
} tree_model;

static nl_tree_edit edit_of(const tree_model *model, size_t index)
{
    return (nl_tree_edit){nl_view_of(model->keys[index], 6),
                          model->after[index] ? nl_view_of(&model->after[index], 1) : (nl_view){0}};
}

static nilas_status expect_difference(void *arg, nl_view key, nl_view from, nl_view to, nilas_error *err)
{
    tree_model *model = arg;
    size_t index = strtoul((const char *)key.data + 1, NULL, 10);
    assert_int_equal(from.data ? from.data[0] : 0, model->before[index]);
    assert_int_equal(to.data ? to.data[0] : 0, model->after[index]);
    model->visits++;
    return NILAS_OK;
}

static void a_trees_root_depends_only_on_its_content(void **state)
{
    scratch_warehouse *w = *state;
    tree_model model = {0};
    nl_tree_edit edits[TREE_KEYS];
    nl_db_txn txn;
    nl_id empty;
    uint64_t seed = 7;
    for (unsigned i = 0; i < TREE_KEYS; i++) (void)snprintf(model.keys[i], sizeof model.keys[i], "\1%04u", i);
    OK(nl_db_write(w->catalog->db, &txn, err));
    OK(nl_tree_empty(&txn, &empty, err));
    nl_id root = empty;
    for (size_t round = 0; round < 400; round++) {
        /* Runs of keys come and go together, so that trees grow tall and shrink to nothing. */
        size_t start = pick_below(&seed, 3) ? pick_below(&seed, TREE_KEYS) : 0;
        size_t span = pick_below(&seed, 3) ? 1 + pick_below(&seed, 4)
                                           : TREE_KEYS - pick_below(&seed, 2) * pick_below(&seed, TREE_KEYS);
        size_t values = 1 + pick_below(&seed, 3);
        size_t count = 0;
        size_t differing = 0;
        for (size_t i = start; i < NL_MIN(start + span, (size_t)TREE_KEYS); i++) {
            model.after[i] = (uint8_t)pick_below(&seed, values);
            differing += model.after[i] != model.before[i];
            edits[count++] = edit_of(&model, i);
        }
        nl_id next;
        nl_id at_once;
        OK(nl_tree_apply(&txn, &root, edits, count, &next, err));
        for (size_t i = 0; i < TREE_KEYS; i++) edits[i] = edit_of(&model, i);
        OK(nl_tree_apply(&txn, &empty, edits, TREE_KEYS, &at_once, err));
        assert_true(nl_id_equal(&next, &at_once));
        model.visits = 0;
        OK(nl_tree_diff(&txn, &root, &next, expect_difference, &model, err));
        assert_int_equal(model.visits, differing);
        for (size_t i = round % 13; i < TREE_KEYS; i += 13) {
            nl_view value;
            OK(nl_tree_get(&txn, &next, edits[i].key, &value, err));
            assert_true(nl_view_equal(value, edits[i].value));
        }
        memcpy(model.before, model.after, sizeof model.before);
        root = next;
    }
    nl_db_end(&txn);
}

static nl_txn *begin(scratch_warehouse *w, const char *branch)
{
    nl_txn *txn = NULL;
    OK(nl_txn_begin(&w->ctx, w->catalog, branch, &txn, err));
    return txn;
}

static nilas_status finish(nl_txn *txn)
{
    nilas_status status = nl_txn_commit(txn, NULL, NULL, NULL);
    nl_txn_free(txn);
    return status;
}

static nl_txn *with_table(nl_txn *txn, const char *name)
{
    nl_field *schema = NULL;
    OK(nl_schema_parse("id:long", &schema, err));
    OK(nl_create_table(txn, name, schema, NULL, 0, NULL, err));
    nl_field_free(schema);
    return txn;
}

static nilas_status plan_increment(void *runs, nl_metadata *base, nl_writes *writes, json_t *updates,
                                   nilas_error *err)
{
    char text[24];
    if (runs) ++*(int *)runs;
    if (!base) return nl_fail(err, NILAS_NOT_FOUND, "no table");
    (void)snprintf(text, sizeof text, "%lld", (long long)nl_metadata_property_int(base, "count", 0) + 1);
    return nl_updates_set_property(updates, "count", text, err);
}

static nilas_status increment(scratch_warehouse *w, const char *table, const char *once)
{
    nl_txn *txn = NULL;
    nilas_status status = nl_txn_begin(&w->ctx, w->catalog, NULL, &txn, NULL);
    if (status == NILAS_OK) status = nl_txn_change_table(txn, table, plan_increment, NULL, NULL, NULL);
    if (status == NILAS_OK) status = nl_txn_commit(txn, &(nl_commit_options){.once = once}, NULL, NULL);
    nl_txn_free(txn);
    return status;
}

static int64_t count_of(scratch_warehouse *w, const char *name)
{
    nl_revision main;
    nl_metadata *table = NULL;
    OK(nl_catalog_resolve(w->catalog, NULL, &main, err));
    OK(nl_catalog_load_table(&w->ctx, w->catalog, &main, name, &table, err));
    int64_t count = nl_metadata_property_int(table, "count", 0);
    nl_metadata_release(table);
    return count;
}

static nl_entry_kind kind_of(scratch_warehouse *w, const char *ref, const char *name)
{
    nl_entry_kind kind = NL_ENTRY_NONE;
    OK(nl_catalog_kind(w->catalog, ref, name, &kind, err));
    return kind;
}

static void only_the_plans_of_moved_tables_run_again(void **state)
{
    scratch_warehouse *w = *state;
    int runs[2] = {0};
    assert_int_equal(finish(with_table(with_table(begin(w, NULL), "db.a"), "db.b")), NILAS_OK);
    nl_txn *txn = begin(w, NULL);
    OK(nl_txn_change_table(txn, "db.a", plan_increment, &runs[0], NULL, err));
    OK(nl_txn_change_table(txn, "db.b", plan_increment, &runs[1], NULL, err));
    assert_int_equal(increment(w, "db.a", NULL), NILAS_OK);
    assert_int_equal(count_of(w, "db.b"), 0);
    assert_int_equal(finish(txn), NILAS_OK);
    assert_int_equal(runs[0], 2);
    assert_int_equal(runs[1], 1);
    assert_int_equal(count_of(w, "db.a"), 2);
    assert_int_equal(count_of(w, "db.b"), 1);
    OK(nl_fsck(&w->ctx, w->catalog, NULL, err));
}

static void a_lost_race_changes_nothing(void **state)
{
    scratch_warehouse *w = *state;
    nl_txn *loser = with_table(with_table(begin(w, NULL), "db.own"), "db.t");
    assert_int_equal(finish(with_table(begin(w, NULL), "db.t")), NILAS_OK);
    assert_int_equal(finish(loser), NILAS_EXISTS);
    assert_int_equal(kind_of(w, NULL, "db.own"), NL_ENTRY_NONE);

    nl_txn *dropper = begin(w, NULL);
    assert_int_equal(nl_txn_drop(dropper, NL_ENTRY_NAMESPACE, "db", NULL), NILAS_CONFLICT);
    OK(nl_txn_drop(dropper, NL_ENTRY_TABLE, "db.t", err));
    OK(nl_txn_drop(dropper, NL_ENTRY_NAMESPACE, "db", err));
    assert_int_equal(finish(with_table(begin(w, NULL), "db.late")), NILAS_OK);
    assert_int_equal(finish(dropper), NILAS_CONFLICT);
    assert_int_equal(kind_of(w, NULL, "db.t"), NL_ENTRY_TABLE);
}

static void *commit_in_thread(void *arg)
{
    static atomic_int next;
    char name[24];
    (void)snprintf(name, sizeof name, "db.t%d", next++ % THREADS);
    bool failed = increment(arg, "db.once", "key") != NILAS_OK;
    for (int i = 0; i < COMMITS_EACH; i++)
        failed |= increment(arg, i % 2 ? name : "db.shared", NULL) != NILAS_OK;
    return failed ? arg : NULL;
}

static void threads_lose_no_commit_and_repeat_none(void **state)
{
    scratch_warehouse *w = *state;
    pthread_t threads[THREADS];
    char name[24];
    nl_txn *txn = with_table(with_table(begin(w, NULL), "db.shared"), "db.once");
    for (int i = 0; i < THREADS; i++) {
        (void)snprintf(name, sizeof name, "db.t%d", i);
        with_table(txn, name);
    }
    assert_int_equal(finish(txn), NILAS_OK);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, commit_in_thread, w), 0);
    OK(nl_gc(&w->ctx, w->catalog, &(nl_gc_options){0}, NULL, err));
    for (int i = 0; i < THREADS; i++) {
        void *failed = NULL;
        pthread_join(threads[i], &failed);
        assert_null(failed);
    }
    assert_int_equal(count_of(w, "db.shared"), THREADS * COMMITS_EACH / 2);
    assert_int_equal(count_of(w, "db.t3"), COMMITS_EACH / 2);
    assert_int_equal(count_of(w, "db.once"), 1);
    OK(nl_fsck(&w->ctx, w->catalog, NULL, err));
}

static void a_forked_childs_commit_shows_at_once(void **state)
{
    scratch_warehouse *w = *state;
    assert_int_equal(finish(with_table(begin(w, NULL), "db.old")), NILAS_OK);
    OK(nl_ref_create(&w->ctx, w->catalog, NL_REF_TAG, "then", NULL, NULL, err));
    /* Often enough that the answers come from the index. */
    for (int i = 0; i < 200; i++) assert_int_equal(kind_of(w, NULL, "db.new"), NL_ENTRY_NONE);
    nl_txn *parents = with_table(begin(w, NULL), "db.parents");
    pid_t pid = fork();
    if (pid == 0) {
        nl_txn *txn = NULL;
        bool worked = finish(parents) == NILAS_INVALID &&
                      nl_txn_begin(&w->ctx, w->catalog, NULL, &txn, NULL) == NILAS_OK &&
                      nl_txn_rename(txn, NL_ENTRY_TABLE, "db.old", "db.new", NULL) == NILAS_OK &&
                      finish(txn) == NILAS_OK;
        _exit(!worked);
    }
    int ending = -1;
    assert_int_equal(waitpid(pid, &ending, 0), pid);
    assert_int_equal(ending, 0);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(kind_of(w, NULL, "db.new"), NL_ENTRY_TABLE);
        assert_int_equal(kind_of(w, NULL, "db.old"), NL_ENTRY_NONE);
        assert_int_equal(kind_of(w, "then", "db.old"), NL_ENTRY_TABLE);
    }
    assert_int_equal(finish(parents), NILAS_OK);
    OK(nl_fsck(&w->ctx, w->catalog, NULL, err));
}

static void set_property(scratch_warehouse *w, const char *branch, const char *key, const char *value)
{
    nl_txn *txn = begin(w, branch);
    json_t *set = json_pack("{ss}", key, value);
    OK(nl_txn_set_properties(txn, "db", set, NULL, err));
    assert_int_equal(finish(txn), NILAS_OK);
    json_decref(set);
}

static void namespace_properties_merge_by_key(void **state)
{
    scratch_warehouse *w = *state;
    nl_entry entry;
    assert_int_equal(finish(with_table(begin(w, NULL), "db.t")), NILAS_OK);
    OK(nl_ref_create(&w->ctx, w->catalog, NL_REF_BRANCH, "dev", NULL, NULL, err));
    set_property(w, "main", "z", "1");
    set_property(w, "dev", "a", "2");
    OK(nl_merge(&w->ctx, w->catalog, "dev", NULL, NULL, err));
    nl_txn *txn = begin(w, NULL);
    OK(nl_txn_lookup(txn, "db", &entry, err));
    assert_string_equal(entry.properties, "{\"a\":\"2\",\"z\":\"1\"}");
    nl_txn_free(txn);
    set_property(w, "dev", "z", "3");
    assert_int_equal(nl_merge(&w->ctx, w->catalog, "dev", NULL, NULL, NULL), NILAS_CONFLICT);
}

static nilas_status race_the_merge(void *arg, nl_txn *merged, nilas_error *err)
{
    static int calls;
    return calls++ ? NILAS_OK : increment(arg, "db.other", NULL);
}

static void a_fast_forward_that_is_overtaken_becomes_a_merge(void **state)
{
    scratch_warehouse *w = *state;
    json_t *result = NULL;
    assert_int_equal(finish(with_table(begin(w, NULL), "db.other")), NILAS_OK);
    OK(nl_ref_create(&w->ctx, w->catalog, NL_REF_BRANCH, "dev", NULL, NULL, err));
    assert_int_equal(finish(with_table(begin(w, "dev"), "db.new")), NILAS_OK);
    OK(nl_merge(&w->ctx, w->catalog, "dev", &(nl_merge_options){.check = race_the_merge, .check_arg = w},
                &result, err));
    assert_string_equal(nl_json_str(result, "result", ""), "merged");
    assert_int_equal(count_of(w, "db.other"), 1);
    assert_int_equal(kind_of(w, NULL, "db.new"), NL_ENTRY_TABLE);
    json_decref(result);
}

static void a_listing_pages_through_nested_namespaces(void **state)
{
    static const char *const names[] = {"a.t", "ab.t", "a.b.t", "a.b.u", "a.b.c.t"};
    scratch_warehouse *w = *state;
    nl_txn *txn = begin(w, NULL);
    nl_arena arena = {0};
    nl_entries entries = {0};
    nl_revision main;
    for (size_t i = NL_COUNT(names); i--;) with_table(txn, names[i]);
    assert_int_equal(finish(txn), NILAS_OK);
    OK(nl_catalog_resolve(w->catalog, NULL, &main, err));
    nl_list_options options = {.recursive = true, .kinds = NL_ENTRY_TABLE, .limit = 1};
    for (size_t i = 0; i < NL_COUNT(names); i++) {
        OK(nl_catalog_list(w->catalog, &main, &options, &arena, &entries, err));
        assert_int_equal(entries.len, i + 1);
        assert_string_equal(entries.items[i].name, names[i]);
        options.after = names[i];
    }
    entries.len = 0;
    OK(nl_catalog_list(w->catalog, &main, &(nl_list_options){.parent = "a", .kinds = ~0U}, &arena, &entries,
                       err));
    assert_int_equal(entries.len, 2);
    assert_string_equal(entries.items[0].leaf, "b");
    free(entries.items);
    nl_arena_free(&arena);
}

static void a_newer_format_is_refused_by_name(void **state)
{
    scratch_warehouse *w = *state;
    nl_db_txn txn;
    json_t *settings = NULL;
    nl_catalog *again = NULL;
    nilas_error error;
    OK(nl_db_write(w->catalog->db, &txn, err));
    OK(nl_settings_load(&txn, &settings, err));
    json_object_set_new(settings, "format-version", json_integer(3));
    OK(nl_settings_store(&txn, settings, err));
    OK(nl_db_commit(&txn, err));
    assert_int_equal(nl_catalog_open(w->address, &again, &error), NILAS_UNSUPPORTED);
    assert_non_null(strstr(error.message, "format version 3"));
    json_decref(settings);
}

#define WITH_WAREHOUSE(test) \
    cmocka_unit_test_setup_teardown(test, scratch_warehouse_setup, scratch_warehouse_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_round_trip_or_are_refused),
        WITH_WAREHOUSE(a_trees_root_depends_only_on_its_content),
        WITH_WAREHOUSE(only_the_plans_of_moved_tables_run_again),
        WITH_WAREHOUSE(a_lost_race_changes_nothing),
        WITH_WAREHOUSE(threads_lose_no_commit_and_repeat_none),
        WITH_WAREHOUSE(a_forked_childs_commit_shows_at_once),
        WITH_WAREHOUSE(namespace_properties_merge_by_key),
        WITH_WAREHOUSE(a_fast_forward_that_is_overtaken_becomes_a_merge),
        WITH_WAREHOUSE(a_listing_pages_through_nested_namespaces),
        WITH_WAREHOUSE(a_newer_format_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

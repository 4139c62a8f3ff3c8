/* Making a warehouse, and looking after its files. */
#include "catalog/upkeep/upkeep.h"

#include "ops/define/operations.h"

typedef struct place_args {
    const char *folder;
    const char *storage;
    const char *backup;
    const char *recover;
    bool take_over;
} place_args;

/* clang-format off */
static const nl_option init_options[] = {
    {"folder", "DIR", "Where the warehouse is to be: a folder, or postgresql://HOST/DB", NL_AS_TEXT(place_args, folder), .required = true},
    {"storage", "URL", "Keep the tables here: an s3://, gs:// or abfss:// location, or another folder", NL_AS_TEXT(place_args, storage)},
    {"from", "BACKUP", "Restore what `nilas backup` wrote", NL_AS_TEXT(place_args, backup)},
    {"recover", "STORAGE", "Rebuild a lost or damaged catalog from the journal beside its tables",
     NL_AS_TEXT(place_args, recover)},
    {"take-over", NULL, "Let the copied warehouse in DIR write to its storage, in place of the original",
     NL_AS_SWITCH(place_args, take_over)},
    {0},
};

static const nl_option gc_options[] = {
    {"keep", "AGE", "Keep commits and dropped branches this recent (30d)", NL_AS_AGE(nl_gc_options, keep_ms)},
    {"grace", "AGE", "Spare files this recent, which a REST client may be about to commit (3d)",
     NL_AS_AGE(nl_gc_options, grace_ms)},
    {"dry-run", NULL, "List the files, and delete nothing", NL_AS_SWITCH(nl_gc_options, dry_run)},
    {0},
};

static const nl_option backup_options[] = {
    {"destination", "DEST", "A folder, or an s3://, gs:// or abfss:// location", NL_AS_TEXT(place_args, backup), .required = true},
    {0},
};
/* clang-format on */

static nilas_status check_init(nl_op_call *call, nilas_error *err)
{
    const place_args *args = call->args;
    if (args->recover && (args->storage || args->backup || args->take_over))
        return nl_fail(err, NILAS_INVALID,
                       NL_OPTION("recover") " names the storage, and goes with no other option");
    if (!args->take_over || (!args->storage && !args->backup)) return NILAS_OK;
    return nl_fail(err, NILAS_INVALID,
                   NL_SWITCH("take-over") " goes with neither " NL_OPTION("storage") " nor a backup");
}

static nilas_status run_init(nl_op_call *call, nilas_error *err)
{
    const place_args *args = call->args;
    nl_catalog *catalog = NULL;
    if (args->recover)
        NL_TRY(nl_catalog_recover(call->ctx, args->folder, args->recover, err));
    else if (args->take_over)
        NL_TRY(nl_owner_take_over(call->ctx, args->folder, err));
    else if (args->backup)
        NL_TRY(nl_backup_restore(call->ctx, args->backup, args->folder, args->storage, err));
    else
        NL_TRY(nl_catalog_init(call->ctx, args->folder, args->storage, err));
    NL_TRY(nl_catalog_open(args->folder, &catalog, err));
    call->result = json_pack("{so so ss}", "warehouse", nl_json_text(nl_catalog_folder(catalog)), "storage",
                             nl_json_text(nl_catalog_storage(catalog)), "uuid", nl_catalog_uuid(catalog));
    nl_catalog_close(catalog);
    NL_TRY_ALLOC(call->result);
    return NILAS_OK;
}

const nl_op nl_op_init = {
    .name = "init",
    .scope = NL_ON_NOTHING,
    .options = {init_options},
    .args_size = sizeof(place_args),
    .local = true,
    .check = check_init,
    .run = run_init,
};

static nilas_status run_gc(nl_op_call *call, nilas_error *err)
{
    nl_gc_options *options = call->args;
    if (!nl_op_given(call, "keep")) options->keep_ms = NL_GC_KEEP_MS;
    if (!nl_op_given(call, "grace")) options->grace_ms = NL_GC_GRACE_MS;
    return nl_gc(call->ctx, call->catalog, options, &call->result, err);
}

const nl_op nl_op_gc = {
    .name = "gc",
    .scope = NL_ON_WAREHOUSE,
    .right = NL_FOR_ADMINS,
    .options = {gc_options},
    .args_size = sizeof(nl_gc_options),
    .run = run_gc,
};

static nilas_status run_fsck(nl_op_call *call, nilas_error *err)
{
    return nl_fsck(call->ctx, call->catalog, &call->result, err);
}

const nl_op nl_op_fsck = {.name = "fsck", .scope = NL_ON_WAREHOUSE, .right = NL_FOR_ADMINS, .run = run_fsck};

static nilas_status run_backup(nl_op_call *call, nilas_error *err)
{
    const place_args *args = call->args;
    NL_TRY(nl_catalog_need_local(call->catalog, "a backup", err));
    return nl_backup(call->ctx, call->catalog, args->backup, &call->result, err);
}

const nl_op nl_op_backup = {
    .name = "backup",
    .scope = NL_ON_WAREHOUSE,
    .options = {backup_options},
    .args_size = sizeof(place_args),
    .local = true,
    .run = run_backup,
};

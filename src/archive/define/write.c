/* Making and changing archives. */
#include "archive/define/operations.h"
#include "archive/format/input.h"
#include "archive/format/signature.h"
#include "archive/live/live.h"
#include "archive/plugins/run.h"
#include "archive/report.h"
#include "base/str.h"
#include "io/path.h"

typedef struct write_args {
    const char *input;
    const char *const *inputs;
    const char *const *more_inputs;
    const char *location;
    nl_archive_options options;
    const char *const *plugin_files;
    enum { SEALED, LIVE } meta_format;
    const char *namespace_name;
    int64_t commit_every_ms;
    nl_commit_options commit;
    const char *const *patterns;
    const char *key;
    nl_catalog *catalog; /* Of a live archive. */
} write_args;

/* clang-format off */
static const nl_option folder_options[] = {
    {"input", "PATH", "A folder or a file to read, or - for standard input", 'i', NL_AS_LIST(write_args, inputs),
     .required = true},
    {"more", "PATH", "Further inputs", NL_AS_LIST(write_args, more_inputs)},
    {"exclude", "GLOB", "Leave out the paths or names that match", NL_AS_LIST(write_args, options.excludes)},
    {"plugin", "LIBRARY", "Add index columns with this shared library", NL_AS_LIST(write_args, plugin_files)},
    {0},
};

static const nl_option compress_options[] = {
    {"output", "FILE", "The archive to write, - for standard output, or the sidecar of a live one", 'o',
     NL_AS_TEXT(write_args, location), .required = true},
    {"level", "N", "The zstd level, from 1 to 22 (default: 3)", NL_AS_INTEGER(write_args, options.level), .min = 1,
     .max = NL_ARCHIVE_MAX_LEVEL},
    {"preserve", NULL, "Keep full modes and modification times", NL_AS_SWITCH(write_args, options.preserve)},
    {"exact", NULL, "Keep those, and owners, extended attributes, hard links and devices",
     NL_AS_SWITCH(write_args, options.exact)},
    {"tar", NULL, "The input is a tar stream, which may be compressed", NL_AS_SWITCH(write_args, options.tar)},
    {"format-version", "N", "1 or 2 (default: 1; with --exact, a pipe or S3, 2)",
     NL_AS_INTEGER(write_args, options.format_version), .min = 1, .max = NL_ARCHIVE_VERSION},
    {"meta-format", "sealed|iceberg", "Keep the index in the file, or in a warehouse",
     NL_AS_CHOICE(write_args, meta_format)},
    {"commit-every", "AGE", "How often to commit the live index (default: 100ms, rising to 30s)",
     NL_AS_AGE(write_args, commit_every_ms)},
    {0},
};

static const nl_option label_options[] = {
    {"message", "TEXT", "A note to store in the archive, or for a live one's commits", 'm',
     NL_AS_TEXT(write_args, commit.message)},
    {"meta", "KEY=VALUE", "A label for the same", NL_AS_PAIRS(write_args, commit.meta)},
    {0},
};

static const nl_option namespace_options[] = {
    {"namespace", "NAME", "Where the live index's tables are (default: archive, if it is free)",
     NL_AS_TEXT(write_args, namespace_name)},
    {0},
};

static const nl_option append_options[] = {
    {"output", "FILE", "The archive to add to", 'o', NL_AS_TEXT(write_args, location), .required = true},
    {0},
};

static const nl_option seal_options[] = {
    {"input", "SIDECAR", "The live archive's blobs", 'i', NL_AS_TEXT(write_args, input), .required = true},
    {"output", "FILE", "The archive to write", 'o', NL_AS_TEXT(write_args, location), .required = true},
    {0},
};

static const nl_option file_options[] = {
    {"file", "FILE", "The archive", NL_AS_TEXT(write_args, location), .required = true},
    {0},
};

static const nl_option remove_options[] = {
    {"patterns", "GLOB", "The paths to drop", NL_AS_LIST(write_args, patterns)},
    {0},
};

static const nl_option sign_options[] = {
    {"key", "SECRET", "The secret key, from keygen or openssl", NL_AS_TEXT(write_args, key), .required = true},
    {0},
};

static const nl_option keygen_options[] = {
    {"name", "NAME", "The files are NAME.key and NAME.pub", NL_AS_TEXT(write_args, key), .required = true},
    {0},
};
/* clang-format on */

static nilas_status give(nl_op_call *call, const nl_archive_result *result, nilas_error *err)
{
    NL_TRY_ALLOC(call->result = nl_archive_result_json(result));
    return NILAS_OK;
}

bool nl_archive_output_is_stdout(const nl_op_call *call)
{
    const char *output = nl_json_str(call->request, "output", "");
    return nl_archive_is_dash(output) || strcmp(output, "/dev/stdout") == 0;
}

nilas_status nl_archive_check_output(nl_op_call *call, nilas_error *err)
{
    if (!call->stdout_is_taken || !nl_archive_output_is_stdout(call)) return NILAS_OK;
    return nl_fail(err, NILAS_INVALID, "standard output cannot take both the bytes and the result as JSON");
}

static nilas_status join_inputs(nl_op_call *call, nilas_error *err)
{
    write_args *args = call->args;
    size_t first = 0, more = 0;
    while (args->inputs[first]) first++;
    while (args->more_inputs[more]) more++;
    const char **all = NL_ARENA_NEW(&call->arena, const char *, first + more + 1);
    NL_TRY_ALLOC(all);
    for (size_t i = 0; i < first + more; i++)
        all[i] = i < first ? args->inputs[i] : args->more_inputs[i - first];
    args->inputs = all;
    return NILAS_OK;
}

static nilas_status load_plugins(nl_op_call *call, nilas_error *err)
{
    write_args *args = call->args;
    const nilas_archive_plugin *const *attached = call->attached;
    size_t own = 0, files = 0;
    while (attached && attached[own]) own++;
    while (args->plugin_files[files]) files++;
    const nilas_archive_plugin **all =
        NL_ARENA_NEW(&call->arena, const nilas_archive_plugin *, own + files + 1);
    NL_TRY_ALLOC(all);
    for (size_t i = 0; i < own; i++) all[i] = attached[i];
    for (size_t i = 0; i < files; i++) NL_TRY(nl_plugin_load(args->plugin_files[i], &all[own + i], err));
    args->options.plugins = all;
    return NILAS_OK;
}

static nilas_status open_or_create(nl_op_call *call, nl_catalog **out, nilas_error *err)
{
    nilas_status status = nl_catalog_open(call->warehouse, out, err);
    if (status != NILAS_NOT_FOUND || !call->warehouse || !nl_path_local(call->warehouse)) return status;
    status = nl_catalog_init(call->ctx, call->warehouse, NULL, err);
    if (status == NILAS_OK) nl_ctx_message(call->ctx, "Created the warehouse %s", call->warehouse);
    return status == NILAS_OK || status == NILAS_EXISTS ? nl_catalog_open(call->warehouse, out, err) : status;
}

static void close_warehouse(nl_op_call *call)
{
    nl_catalog_close(((write_args *)call->args)->catalog);
}

static nilas_status compress_live(nl_op_call *call, nilas_error *err)
{
    write_args *args = call->args;
    nl_live_result result;
    char commit[NL_ID_TEXT_SIZE];
    NL_TRY(open_or_create(call, &args->catalog, err));
    NL_TRY(nl_catalog_need_local(args->catalog, "a live archive", err));
    nl_live_target target = {args->catalog, call->ref, args->namespace_name, args->location};
    NL_TRY(nl_live_compress(call->ctx, args->inputs, &target, &args->options, &args->commit,
                            args->commit_every_ms, &result, err));
    NL_TRY(give(call, &result.archive, err));
    json_t *more = json_pack(
        "{ss sI sI sI ss}", "namespace", args->namespace_name ? args->namespace_name : result.namespace_name,
        "files_read", (json_int_t)result.files_read, "dead_bytes", (json_int_t)result.dead_bytes, "commits",
        (json_int_t)result.commits, "commit", nl_id_text(&result.commit, commit));
    NL_TRY_ALLOC(json_object_update_new(call->result, more) == 0);
    return NILAS_OK;
}

static nilas_status check_compress(nl_op_call *call, nilas_error *err)
{
    const write_args *args = call->args;
    NL_TRY(nl_archive_check_output(call, err));
    if (args->meta_format == LIVE && args->options.tar)
        return nl_fail(err, NILAS_INVALID,
                       "a live archive mirrors files, so it does not go with " NL_SWITCH("tar"));
    if (args->meta_format == LIVE || (!args->namespace_name && !nl_op_given(call, "commit-every")))
        return NILAS_OK;
    return nl_fail(err, NILAS_INVALID, "%s goes only with " NL_OPTION_IS("meta-format", "iceberg"),
                   NL_SPELT_OPTION(args->namespace_name ? "namespace" : "commit-every"));
}

static nilas_status run_compress(nl_op_call *call, nilas_error *err)
{
    write_args *args = call->args;
    nl_archive_result result;
    NL_TRY(join_inputs(call, err));
    NL_TRY(load_plugins(call, err));
    if (args->meta_format == LIVE) return compress_live(call, err);
    args->options.meta = args->commit.meta;
    args->options.message = args->commit.message;
    NL_TRY(nl_archive_compress(call->ctx, args->inputs, args->location, &args->options, &result, err));
    return give(call, &result, err);
}

static nilas_status run_append(nl_op_call *call, nilas_error *err)
{
    const write_args *args = call->args;
    nl_archive_result result;
    NL_TRY(join_inputs(call, err));
    NL_TRY(load_plugins(call, err));
    NL_TRY(nl_archive_append(call->ctx, args->inputs, args->location, &args->options, &result, err));
    return give(call, &result, err);
}

static nilas_status run_seal(nl_op_call *call, nilas_error *err)
{
    write_args *args = call->args;
    nl_archive_result result;
    NL_TRY(nl_catalog_open(call->warehouse, &args->catalog, err));
    nl_live_target target = {args->catalog, call->ref, args->namespace_name, args->input};
    NL_TRY(nl_live_seal(call->ctx, &target, args->location,
                        &(nl_archive_options){.meta = args->commit.meta, .message = args->commit.message},
                        &result, err));
    return give(call, &result, err);
}

static nilas_status run_remove(nl_op_call *call, nilas_error *err)
{
    const write_args *args = call->args;
    nl_archive_result result;
    NL_TRY(nl_archive_remove(call->ctx, args->location, args->patterns, &result, err));
    return give(call, &result, err);
}

static nilas_status compact_live(nl_op_call *call, nilas_error *err)
{
    write_args *args = call->args;
    uint64_t size = 0, freed = 0;
    NL_TRY(nl_catalog_open(call->warehouse, &args->catalog, err));
    NL_TRY(nl_catalog_need_local(args->catalog, "a live archive", err));
    NL_TRY(nl_live_compact(call->ctx, args->catalog, args->location, &size, &freed, err));
    NL_TRY_ALLOC(call->result =
                     json_pack("{sI sI}", "size", (json_int_t)size, "freed_bytes", (json_int_t)freed));
    return NILAS_OK;
}

static nilas_status run_compact(nl_op_call *call, nilas_error *err)
{
    const write_args *args = call->args;
    nl_archive_result result;
    if (nl_live_is_sidecar(call->ctx, args->location)) return compact_live(call, err);
    NL_TRY(nl_archive_compact(call->ctx, args->location, &result, err));
    return give(call, &result, err);
}

static nilas_status give_key(nl_op_call *call, const char *name, const uint8_t key[NL_KEY_SIZE],
                             nilas_error *err)
{
    char text[2 * NL_KEY_SIZE + 1];
    nl_hex_encode(key, NL_KEY_SIZE, text);
    NL_TRY_ALLOC(call->result = json_pack("{ss}", name, text));
    return NILAS_OK;
}

static nilas_status run_sign(nl_op_call *call, nilas_error *err)
{
    const write_args *args = call->args;
    uint8_t key[NL_KEY_SIZE];
    NL_TRY(nl_archive_sign(call->ctx, args->location, args->key, key, err));
    return give_key(call, "signed_by", key, err);
}

static nilas_status run_keygen(nl_op_call *call, nilas_error *err)
{
    const write_args *args = call->args;
    uint8_t key[NL_KEY_SIZE];
    NL_TRY(nl_archive_keygen(args->key, key, err));
    return give_key(call, "public_key", key, err);
}

#define ON_FILES .scope = NL_ON_NOTHING, .args_size = sizeof(write_args), .local = true
#define MAY_BE_LIVE \
    .scope = NL_ON_ITS_OWN, .args_size = sizeof(write_args), .local = true, .end = close_warehouse

/* clang-format off */
const nl_op nl_op_archive_compress = {"archive compress", MAY_BE_LIVE,
                                      .options = {folder_options, compress_options, label_options, namespace_options},
                                      .check = check_compress, .run = run_compress};
const nl_op nl_op_archive_seal = {"archive seal", MAY_BE_LIVE, .options = {seal_options, label_options, namespace_options},
                                  .check = nl_archive_check_output, .run = run_seal};
const nl_op nl_op_archive_append = {"archive append", ON_FILES, .options = {folder_options, append_options},
                                    .run = run_append};
const nl_op nl_op_archive_remove = {"archive remove", ON_FILES, .options = {file_options, remove_options},
                                    .run = run_remove};
const nl_op nl_op_archive_compact = {"archive compact", MAY_BE_LIVE, .options = {file_options}, .run = run_compact};
const nl_op nl_op_archive_sign = {"archive sign", ON_FILES, .options = {file_options, sign_options}, .run = run_sign};
const nl_op nl_op_archive_keygen = {"archive keygen", ON_FILES, .options = {keygen_options}, .run = run_keygen};
/* clang-format on */

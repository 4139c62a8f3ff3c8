/* Sending a table's or a view's metadata. A metadata file never changes, so its location makes the ETag, and
 * a reply is printed once and then sent from the cache. */
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/str.h"
#include "iceberg/excerpt.h"
#include "io/path.h"
#include "server/rest.h"

static nilas_status put_table(nl_request *request, nl_buf *text, const nl_metadata *table, bool only_refs,
                              nilas_error *err)
{
    json_t *members = nl_guard_served_members(request->server, table);
    NL_TRY_ALLOC(members);
    nl_metadata_put_excerpt(text, table, members, only_refs);
    json_decref(members);
    return NILAS_OK;
}

static nilas_status print_entry(nl_request *request, const nl_entry *entry, bool only_refs, nilas_error *err)
{
    nl_server *server = request->server;
    nl_metadata *table = NULL;
    json_t *view = NULL;
    nl_buf text = {0};
    nilas_status status = NILAS_OK;
    nl_buf_put_str(&text, "{\"metadata-location\":");
    nl_buf_put_json_string(&text, nl_view_str(entry->metadata_location));
    nl_buf_put_str(&text, ",\"metadata\":");
    if (entry->kind == NL_ENTRY_VIEW) {
        NL_CHECK(nl_catalog_load_view(&server->ctx, entry, &view, err));
        nl_buf_put_json(&text, view);
    } else {
        NL_CHECK(
            nl_catalog_load_metadata(&server->ctx, server->catalog, entry->metadata_location, &table, err));
        NL_CHECK(put_table(request, &text, table, only_refs, err));
    }
    nl_buf_put_str(&text, ",\"config\":{}}");
    status = nl_reply_buf_take(request, "application/json", &text, err);
cleanup:
    nl_buf_free(&text);
    nl_metadata_release(table);
    json_decref(view);
    return status;
}

nilas_status nl_rest_reply_staged(nl_request *request, const nl_metadata *table, nilas_error *err)
{
    nl_buf text = {0};
    nl_buf_put_str(&text, "{\"metadata\":");
    nilas_status status = put_table(request, &text, table, false, err);
    nl_buf_put_str(&text, ",\"config\":{}}");
    if (status == NILAS_OK) status = nl_reply_buf_take(request, "application/json", &text, err);
    nl_buf_free(&text);
    return status;
}

static nilas_status reply_entry(nl_request *request, const nl_entry *entry, bool only_refs,
                                const char *known_etags, nilas_error *err)
{
    nl_server *server = request->server;
    uint64_t variant = only_refs + 2u * server->options.client_deletes;
    XXH128_hash_t hash =
        XXH3_128bits_withSeed(entry->metadata_location, strlen(entry->metadata_location), variant);
    nl_body_tag tag = {{hash.low64, hash.high64}};
    char digits[2 * sizeof tag + 1];
    nl_hex_encode(&tag, sizeof tag, digits);
    snprintf(request->etag, sizeof request->etag, "\"%s\"", digits);
    if (known_etags && strstr(known_etags, digits)) {
        request->code = 304;
        return NILAS_OK;
    }

    uint64_t key =
        nl_hash64(entry->name, strlen(entry->name)) + nl_hash64(request->ref, strlen(request->ref)) + variant;
    request->content_type = "application/json";
    request->reply = nl_body_cache_get(&server->cache, key, tag);
    if (request->reply) return NILAS_OK;
    NL_TRY(print_entry(request, entry, only_refs, err));
    nl_body_cache_put(&server->cache, key, tag, request->reply);
    return NILAS_OK;
}

nilas_status nl_rest_reply_entry(nl_request *request, const nl_revision *at, nilas_error *err)
{
    nl_entry entry;
    NL_TRY(nl_rest_lookup(request, at, request->name, request->kind, &entry, err));
    return reply_entry(request, &entry, false, NULL, err);
}

nilas_status nl_rest_load(nl_request *request, nilas_error *err)
{
    const char *snapshots = NULL;
    nl_revision version;
    nl_entry entry;
    NL_TRY(nl_request_query(request, "snapshots", &snapshots, err));
    bool only_refs = nl_str_equal(snapshots, "refs");
    if (snapshots && !only_refs && strcmp(snapshots, "all") != 0)
        return nl_fail(err, NILAS_INVALID, "snapshots must be all or refs");
    NL_TRY(nl_rest_resolve(request, &version, err));
    NL_TRY(nl_rest_lookup(request, &version, request->name, request->kind, &entry, err));

    /* The cache must not hide the loss of a file, where finding out costs next to nothing. */
    const char *path = nl_path_local(entry.metadata_location);
    if (path && access(path, F_OK) != 0 && errno == ENOENT)
        return nl_refuse(request, 404, "NotFoundException", err,
                         "Failed to open input stream for file: %s; run `nilas fsck`",
                         entry.metadata_location);
    return reply_entry(request, &entry, only_refs, nl_request_header(request, "If-None-Match"), err);
}

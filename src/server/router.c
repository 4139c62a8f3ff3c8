#include "server/router.h"

#include "base/str.h"
#include "catalog/upkeep/upkeep.h"
#include "io/link.h"
#include "server/assets.h"
#include "server/history/history.h"
#include "server/jobs/job.h"
#include "server/rest/rest.h"

#define REST "/v1/{prefix}"
#define IN_NAMESPACE REST "/namespaces/{namespace}"
#define API "/api/v1"
#define PAGE_POLICY "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
/* To sign in, the page asks the provider, whose endpoints may lie on any of its hosts. */
#define SIGN_IN_POLICY PAGE_POLICY "; connect-src 'self' https: http://127.0.0.1:* http://localhost:*"

static nl_handler health, asset;

const nl_route nl_routes[] = {
    {"GET", IN_NAMESPACE "/tables/{table}", NL_ACCESS_READ, NL_ENTRY_TABLE, nl_rest_load},
    {"POST", IN_NAMESPACE "/tables/{table}", NL_ACCESS_WRITE, NL_ENTRY_TABLE, nl_rest_commit},
    {"HEAD", IN_NAMESPACE "/tables/{table}", NL_ACCESS_READ, NL_ENTRY_TABLE, nl_rest_exists},
    {"DELETE", IN_NAMESPACE "/tables/{table}", NL_ACCESS_WRITE, NL_ENTRY_TABLE, nl_rest_drop},
    /* A client's report of a scan is accepted, and not kept. */
    {"POST", IN_NAMESPACE "/tables/{table}/metrics", NL_ACCESS_READ, NL_ENTRY_TABLE, nl_rest_exists},
    {"GET", IN_NAMESPACE "/tables/{table}/credentials", NL_ACCESS_READ, NL_ENTRY_TABLE, nl_rest_credentials},
    {"GET", IN_NAMESPACE "/tables", NL_ACCESS_READ, NL_ENTRY_TABLE, nl_rest_list},
    {"POST", IN_NAMESPACE "/tables", NL_ACCESS_WRITE, NL_ENTRY_TABLE, nl_rest_create},
    {"POST", IN_NAMESPACE "/register", NL_ACCESS_WRITE, NL_ENTRY_TABLE, nl_rest_register},
    {"POST", REST "/tables/rename", NL_ACCESS_WRITE, NL_ENTRY_TABLE, nl_rest_rename},
    {"POST", REST "/transactions/commit", NL_ACCESS_WRITE, NL_ENTRY_TABLE, nl_rest_transaction},

    {"GET", IN_NAMESPACE "/views/{view}", NL_ACCESS_READ, NL_ENTRY_VIEW, nl_rest_load},
    {"POST", IN_NAMESPACE "/views/{view}", NL_ACCESS_WRITE, NL_ENTRY_VIEW, nl_rest_commit},
    {"HEAD", IN_NAMESPACE "/views/{view}", NL_ACCESS_READ, NL_ENTRY_VIEW, nl_rest_exists},
    {"DELETE", IN_NAMESPACE "/views/{view}", NL_ACCESS_WRITE, NL_ENTRY_VIEW, nl_rest_drop},
    {"GET", IN_NAMESPACE "/views", NL_ACCESS_READ, NL_ENTRY_VIEW, nl_rest_list},
    {"POST", IN_NAMESPACE "/views", NL_ACCESS_WRITE, NL_ENTRY_VIEW, nl_rest_create},
    {"POST", IN_NAMESPACE "/register-view", NL_ACCESS_WRITE, NL_ENTRY_VIEW, nl_rest_register},
    {"POST", REST "/views/rename", NL_ACCESS_WRITE, NL_ENTRY_VIEW, nl_rest_rename},

    {"GET", REST "/namespaces", NL_ACCESS_READ, NL_ENTRY_NAMESPACE, nl_rest_list},
    {"POST", REST "/namespaces", NL_ACCESS_WRITE, NL_ENTRY_NAMESPACE, nl_rest_create_namespace},
    {"GET", IN_NAMESPACE, NL_ACCESS_READ, NL_ENTRY_NAMESPACE, nl_rest_load_namespace},
    {"HEAD", IN_NAMESPACE, NL_ACCESS_READ, NL_ENTRY_NAMESPACE, nl_rest_exists},
    {"DELETE", IN_NAMESPACE, NL_ACCESS_WRITE, NL_ENTRY_NAMESPACE, nl_rest_drop},
    {"POST", IN_NAMESPACE "/properties", NL_ACCESS_WRITE, NL_ENTRY_NAMESPACE, nl_rest_set_properties},

    {"GET", "/v1/config", NL_ACCESS_READ, NL_ENTRY_NONE, nl_rest_config},
    {"POST", "/v1/oauth/tokens", NL_ACCESS_OPEN, NL_ENTRY_NONE, nl_oauth_token},

    {"GET", API "/refs", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_refs},
    {"POST", API "/refs", NL_ACCESS_WRITE, NL_ENTRY_NONE, nl_route_create_ref},
    {"DELETE", API "/refs/{ref}", NL_ACCESS_WRITE, NL_ENTRY_NONE, nl_route_drop_ref},
    {"GET", API "/log", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_log},
    {"GET", API "/commits/{ref}", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_commit},
    {"GET", API "/diff", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_diff},
    {"GET", API "/merge-base", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_merge_base},
    /* It needs a writer unless it is a dry run. */
    {"POST", API "/merge", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_merge},
    {"GET", API "/tables", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_tables},
    {"GET", API "/tables/{name}", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_table},
    {"GET", API "/tables/{name}/snapshots", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_snapshots},
    {"GET", API "/tables/{name}/rows", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_rows},
    {"GET", API "/tables/{name}/state", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_state},
    {"GET", API "/tables/{name}/pairs", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_pairs},
    {"GET", API "/tables/{name}/diff", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_diff_rows},
    {"GET", API "/tables/{name}/blame", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_blame},

    {"GET", API "/sign-in", NL_ACCESS_OPEN, NL_ENTRY_NONE, nl_route_sign_in},
    {"GET", API "/whoami", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_whoami},
    {"GET", API "/warehouse", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_warehouse},
    {"GET", API "/revision", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_revision},
    {"GET", API "/entry", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_entry},
    {"GET", API "/metadata", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_metadata},
    {"GET", API "/file", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_file},
    /* Each step needs what its operation does. */
    {"POST", API "/jobs/{name}", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_job_step},
    {"DELETE", API "/jobs/{name}", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_job_end},
    {"PUT", API "/jobs/{name}/file", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_job_put},
    {"GET", API "/jobs/{name}/file", NL_ACCESS_READ, NL_ENTRY_NONE, nl_route_job_file},

    {"GET", "/health", NL_ACCESS_OPEN, NL_ENTRY_NONE, health},
    {"GET", "/metrics", NL_ACCESS_READ, NL_ENTRY_NONE, nl_server_metrics_report},
    {"GET", "/", NL_ACCESS_OPEN, NL_ENTRY_NONE, asset},
    {"GET", "/{name}", NL_ACCESS_OPEN, NL_ENTRY_NONE, asset},
};
const size_t nl_route_count = NL_COUNT(nl_routes);
_Static_assert(NL_COUNT(nl_routes) < NL_METRICS_ROUTES, "each route needs a slot for its counts");

static nilas_status health(nl_request *request, nilas_error *err)
{
    NL_TRY(nl_catalog_probe(request->server->catalog, err));
    return nl_reply_json_take(request, json_pack("{s:s}", "status", "ok"), err);
}

static nilas_status no_route(nl_request *request, nilas_error *err)
{
    return nl_refuse(request, 404, "NotFoundException", err,
                     "there is no route %.200s; see /v1/config and /openapi.yaml", request->path);
}

static nilas_status asset(nl_request *request, nilas_error *err)
{
    static const char *const TYPES[][2] = {{".html", "text/html; charset=utf-8"},
                                           {".css", "text/css; charset=utf-8"},
                                           {".js", "text/javascript; charset=utf-8"},
                                           {".svg", "image/svg+xml"},
                                           {".yaml", "application/yaml"}};
    const char *name = request->name ? request->name : "index.html";
    const nl_asset *file = nl_assets;
    nl_buf provider = {0};
    nl_signin_advertise(request->server->signin, &provider);
    request->header.name = "Content-Security-Policy";
    request->header.value = provider.len ? SIGN_IN_POLICY : PAGE_POLICY;
    nl_buf_free(&provider);
    while (file->name && strcmp(file->name, name) != 0) file++;
    for (size_t i = 0; file->name && i < NL_COUNT(TYPES); i++)
        if (nl_ends_with(name, TYPES[i][0]))
            return nl_reply_bytes(request, TYPES[i][1], nl_view_of(file->data, file->size), err);
    return no_route(request, err);
}

/* The placeholders' text, as it stands in the path; `data` is NULL where the pattern has none. */
typedef struct captures {
    nl_view prefix, levels, leaf, ref, name;
} captures;

static nl_view *capture_for(captures *found, const char *placeholder)
{
    if (nl_starts_with(placeholder, "{prefix}")) return &found->prefix;
    if (nl_starts_with(placeholder, "{namespace}")) return &found->levels;
    if (nl_starts_with(placeholder, "{ref}")) return &found->ref;
    return nl_starts_with(placeholder, "{name}") ? &found->name : &found->leaf;
}

static bool matches(const char *pattern, const char *path, captures *found)
{
    *found = (captures){0};
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++) return false;
            continue;
        }
        nl_view *capture = capture_for(found, pattern);
        pattern = strchr(pattern, '}') + 1;
        if (capture == &found->prefix && nl_rest_is_unprefixed(path)) {
            pattern++;
            continue;
        }
        *capture = nl_view_of(path, strcspn(path, "/"));
        if (capture->len == 0) return false;
        path += capture->len;
    }
    return *path == '\0';
}

static nilas_status decode_prefix(nl_request *request, nl_view prefix, nilas_error *err)
{
    char *text = nl_arena_copy(&request->arena, prefix.data, prefix.len);
    NL_TRY_ALLOC(text);
    for (char *at = text; (at = strchr(at, '~'));) *at = '%';
    return nl_request_decode(request, nl_view_str(text), &request->ref, err);
}

static nilas_status bind_captures(nl_request *request, const captures *found, nilas_error *err)
{
    const char *levels = NULL;
    request->ref = NL_MAIN_BRANCH;
    if (found->prefix.data) NL_TRY(decode_prefix(request, found->prefix, err));
    if (found->ref.data) NL_TRY(nl_request_decode(request, found->ref, &request->ref, err));
    if (found->name.data) NL_TRY(nl_request_decode(request, found->name, &request->name, err));
    if (!found->levels.data) return NILAS_OK;
    NL_TRY(nl_request_decode(request, found->levels, &levels, err));
    NL_TRY(nl_rest_name_of_levels(request, levels, &request->name, err));
    if (!found->leaf.data) return NILAS_OK;
    NL_TRY(nl_request_decode(request, found->leaf, &request->leaf, err));
    request->parent = request->name;
    return nl_rest_name_below(request, request->parent, request->leaf, &request->name, err);
}

static nilas_status admit(nl_request *request, nilas_error *err)
{
    captures found = {0};
    bool path_exists = false, is_head = strcmp(request->method, "HEAD") == 0;
    for (const nl_route *route = nl_routes; route < nl_routes + nl_route_count && !request->route; route++) {
        if (!matches(route->pattern, request->path, &found)) continue;
        path_exists = true;
        bool head_as_get = is_head && route->kind == NL_ENTRY_NONE;
        if (strcmp(route->method, head_as_get ? "GET" : request->method) == 0) request->route = route;
    }
    NL_TRY(nl_access_check(request, request->route ? request->route->access : NL_ACCESS_READ, err));
    if (!path_exists) return no_route(request, err);
    if (!request->route)
        return nl_refuse(request, 405, "UnsupportedOperationException", err, "%.200s does not take %.20s",
                         request->path, request->method);
    request->kind = request->route->kind;
    return bind_captures(request, &found, err);
}

static void name_subject(const nl_request *request, nl_audit_event *event)
{
    const nl_route *route = request->route;
    if (route->handle == nl_route_job_step) {
        const char *action = nl_json_str(request->json, "action", event->action);
        event->action = nl_json_str(request->json, "operation", action);
        event->options = json_object_get(request->json, "options");
        event->ref = nl_json_str(request->json, "ref", NULL);
    } else if (route->kind != NL_ENTRY_NONE) {
        event->ref = request->ref;
        bool is_table = request->kind != NL_ENTRY_NAMESPACE && (request->leaf || request->json);
        *(is_table ? &event->table : &event->name) = request->name;
    } else {
        event->options = request->json;
        event->name = strstr(route->pattern, "{ref}") ? request->ref : NULL;
        event->table = strstr(route->pattern, "/tables/") ? request->name : NULL;
    }
}

/* The path is not logged as it came, since anything may stand in it. A job's steps log themselves. */
static void audit(nl_request *request, const nilas_error *failure)
{
    char action[128];
    const nl_route *route = request->route;
    bool is_refusal = request->code == 401 || request->code == 403 ||
                      (request->code == 404 && request->trail.visitor.was_denied);
    if (!is_refusal && !(route && nl_request_writes(request))) return;
    snprintf(action, sizeof action, "%s %s", route ? route->method : "no", route ? route->pattern : "route");
    nl_audit_event event = {request->caller, request->address, action, .commit = request->commit,
                            .trail = &request->trail};
    nilas_error setback = {.status = request->setback, .message = "the token is not known"};
    event.outcome = request->commit ? "done" : "staged";
    if (route) name_subject(request, &event);
    if (request->code >= 400) nl_audit_judge(&event, is_refusal, failure ? failure : &setback);
    nl_audit_record(&request->server->audit, request->server->owner, &event);
}

bool nl_request_admit(nl_request *request)
{
    nilas_error err;
    request->code = 200;
    request->route = NULL;
    request->would_wait = false;
    if (admit(request, &err) == NILAS_OK) return true;
    if (request->would_wait) return false;
    nl_reply_error(request, &err);
    audit(request, &err);
    return false;
}

static nilas_status parse_body(nl_request *request, nilas_error *err)
{
    if (request->json || strcmp(request->method, "POST") != 0 || request->route->handle == nl_oauth_token)
        return NILAS_OK;
    nilas_status status =
        nl_json_parse(nl_buf_view(&request->upload), "the request's body", &request->json, err);
    if (status == NILAS_CORRUPT) return err->status = NILAS_INVALID;
    NL_TRY(status);
    return json_is_object(request->json)
               ? NILAS_OK
               : nl_fail(err, NILAS_INVALID, "the request's body must be a JSON object");
}

void nl_request_handle(nl_request *request)
{
    nilas_error err;
    nl_spelling own = nl_spelling_swap(nl_link_spelling(nl_request_header(request, NL_LINK_HEADER)));
    request->would_wait = false;
    bool failed = parse_body(request, &err) != NILAS_OK || request->route->handle(request, &err) != NILAS_OK;
    if (failed)
        nl_reply_error(request, &err);
    else if (!request->reply && request->code == 200)
        request->code = 204;
    nl_spelling_swap(own);
    audit(request, failed ? &err : NULL);
}

bool nl_request_writes(const nl_request *request)
{
    if (request->route->handle == nl_route_merge)
        return nl_access_of(&nl_op_merge, request->json) > NL_ACCESS_READ;
    return request->route->access > NL_ACCESS_READ;
}

bool nl_request_handle_at_once(nl_request *request)
{
    /* A shared catalog has to be asked first, and an event loop must not wait for the network. */
    return request->route->handle == nl_rest_load && !nl_catalog_is_shared(request->catalog) &&
           nl_rest_load_cached(request);
}

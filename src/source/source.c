#include "source/source.h"

typedef struct local_source {
    nl_source source;
    nl_ctx *ctx;
    nl_catalog *catalog; /* NULL when names are paths. */
    nl_revision revision;
    char commit[NL_ID_TEXT_SIZE];
} local_source;

nilas_status nl_source_load_path(nl_ctx *ctx, const char *path, nl_metadata **out, nilas_error *err)
{
    char *file = NULL;
    NL_TRY(nl_metadata_find(ctx, path, &file, err));
    nilas_status status = nl_metadata_load(ctx, file, NULL, out, err);
    free(file);
    return status;
}

static nilas_status local_load(nl_source *source, const char *name, nl_metadata **out, nilas_error *err)
{
    local_source *self = (local_source *)source;
    if (!self->catalog) return nl_source_load_path(self->ctx, name, out, err);
    return nl_catalog_load_table(self->ctx, self->catalog, &self->revision, name, out, err);
}

static void local_close(nl_source *source)
{
    free(source);
}

nilas_status nl_source_of_paths(nl_ctx *ctx, nl_source **out, nilas_error *err)
{
    local_source *self = malloc(sizeof *self);
    NL_TRY_ALLOC(self);
    *self = (local_source){.source = {.load = local_load, .close = local_close}, .ctx = ctx};
    *out = &self->source;
    return NILAS_OK;
}

nilas_status nl_source_of_catalog(nl_ctx *ctx, nl_catalog *catalog, const char *ref, nl_source **out,
                                  nilas_error *err)
{
    nl_revision revision;
    NL_TRY(nl_catalog_resolve(catalog, ref, &revision, err));
    NL_TRY(nl_source_of_paths(ctx, out, err));
    local_source *self = (local_source *)*out;
    self->catalog = catalog;
    self->revision = revision;
    self->source.version = nl_id_text(&revision.commit, self->commit);
    return NILAS_OK;
}

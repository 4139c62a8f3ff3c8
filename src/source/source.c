#include "source/source.h"

typedef struct catalog_source {
    nl_source source;
    nl_ctx *ctx;
    nl_catalog *catalog;
    nl_revision revision;
    char commit[NL_ID_TEXT_SIZE];
} catalog_source;

nilas_status nl_source_load_path(nl_ctx *ctx, const char *path, nl_metadata **out, nilas_error *err)
{
    char *file = NULL;
    NL_TRY(nl_metadata_find(ctx, path, &file, err));
    nilas_status status = nl_metadata_load(ctx, file, NULL, out, err);
    free(file);
    return status;
}

static nilas_status catalog_load(nl_source *source, const char *name, nl_metadata **out, nilas_error *err)
{
    catalog_source *self = (catalog_source *)source;

    return nl_catalog_load_table(self->ctx, self->catalog, &self->revision, name, out, err);
}

static void catalog_close(nl_source *source)
{
    free(source);
}

nilas_status nl_source_of_catalog(nl_ctx *ctx, nl_catalog *catalog, const char *ref, nl_source **out,
                                  nilas_error *err)
{
    nl_revision revision;
    NL_TRY(nl_catalog_resolve(catalog, ref, &revision, err));
    catalog_source *self = malloc(sizeof *self);
    NL_TRY_ALLOC(self);
    *self = (catalog_source){{self->commit, catalog_load, catalog_close}, ctx, catalog, revision};
    nl_id_text(&revision.commit, self->commit);
    *out = &self->source;
    return NILAS_OK;
}

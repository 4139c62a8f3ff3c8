#include "ops/rows/salvage.h"

#include "formats/parquet/remains.h"
#include "io/path.h"
#include "ops/rows/fit.h"

void nl_salvage_turn(nl_salvage *salvage)
{
    if (salvage->remains) salvage->rows = nl_parquet_remains_turn(salvage->remains);
}

/* Fetching chunks back from an object store would take longer than encoding them. */
static bool is_worth_it(const nl_write_target *target)
{
    char *path = nl_write_target_path(target, "", "");
    bool local = path && nl_path_local(path);
    free(path);
    return local && !target->metadata->spec->field_count;
}

nilas_status nl_salvage_apply(nl_salvage *salvage, const nl_stream *pass, const nl_field *chosen,
                              nl_write_target *target, nilas_error *err)
{
    if (!(salvage->rows || nl_input_may_widen(salvage->input)) || !is_worth_it(target)) return NILAS_OK;
    if (!salvage->remains) NL_TRY_ALLOC(salvage->remains = nl_parquet_remains_new(target->ctx));
    target->remains = salvage->remains;
    const nl_field *table = target->metadata->schema->root;
    for (size_t i = 0; salvage->rows && i < table->child_count; i++) {
        int among_chosen = nl_fit_partner(table, i, chosen);
        int source = among_chosen < 0 ? -1 : nl_fit_partner(chosen, (size_t)among_chosen, pass->schema);
        /* A required column would be refused for the nulls that stand in for it. */
        if (source >= 0 && !table->children[i]->required &&
            nl_input_repeats(salvage->input, (size_t)source, salvage->rows) &&
            nl_parquet_remains_take(salvage->remains, table->children[i]))
            nl_input_skip_repeated(salvage->input, (size_t)source);
    }
    return NILAS_OK;
}

void nl_salvage_free(nl_salvage *salvage)
{
    nl_parquet_remains_free(salvage->remains);
}

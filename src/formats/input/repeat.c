#include "formats/input/repeat.h"

/* All that a column's values depend on. */
typedef struct nl_column_way {
    nl_buf fixed;
    /* Marks and orders. While one is 0, values that need it are refused, so it may then become any. */
    nl_buf choices;
} way;

static void put_text(nl_buf *buf, nl_view text)
{
    nl_buf_put_varint(buf, text.len);
    nl_buf_put_view(buf, text);
}

static void describe_plan(const nl_conversion *plan, way *out)
{
    nl_buf_put_u8(&out->fixed, plan->field != NULL); /* Not in a file that lacks the column. */
    if (!plan->field) return;
    nl_buf_put_u8(&out->fixed, (uint8_t)plan->origin);
    nl_buf_put(&out->choices, (uint8_t[]){plan->mark, plan->order, plan->drops_currency}, 3);
    for (size_t i = 0; i < plan->member_count; i++) {
        put_text(&out->fixed, plan->members[i].name);
        nl_buf_put_u32(&out->fixed, (uint32_t)plan->members[i].child);
    }
    for (size_t i = 0; plan->children && i < plan->field->child_count; i++)
        describe_plan(&plan->children[i], out);
}

static void describe_columns(const nl_conversion *row, way *ways, size_t count)
{
    for (size_t i = 0; i < row->member_count; i++)
        if (row->members[i].child >= 0) put_text(&ways[row->members[i].child].fixed, row->members[i].name);
    for (size_t i = 0; row->children && i < count; i++) describe_plan(&row->children[i], &ways[i]);
}

static void free_ways(way *ways, size_t count)
{
    for (size_t i = 0; ways && i < count; i++) {
        nl_buf_free(&ways[i].fixed);
        nl_buf_free(&ways[i].choices);
    }
    free(ways);
}

/* One for each column, of the files up to `last_file`. NULL when memory ran out. */
static way *describe(const nl_input_files *files, const nl_input_layout *layout, size_t last_file)
{
    const nl_field *schema = layout->schema.fields;
    size_t count = schema->child_count;
    way *ways = calloc(count + 1, sizeof *ways);
    if (!ways) return NULL;
    for (size_t file = 0; file <= last_file; file++) {
        const char *encoding = files->list.items[file].encoding;
        for (size_t i = 0; i < count; i++) put_text(&ways[i].fixed, nl_view_str(encoding ? encoding : ""));
        describe_columns(&layout->plans[file].columns, ways, count);
        describe_columns(&layout->plans[file].folders, ways, count);
    }
    bool failed = false;
    for (size_t i = 0; i < count; i++) {
        nl_buf_put_type(&ways[i].fixed, schema->children[i]);
        failed |= ways[i].fixed.failed || ways[i].choices.failed;
    }
    if (failed) free_ways(ways, count);
    return failed ? NULL : ways;
}

void nl_input_repeat_note(nl_input_repeat *repeat, const nl_input_files *files, const nl_input_layout *layout,
                          const nl_pass_fault *failure)
{
    const nl_field *schema = layout->schema.fields;
    nl_input_repeat_reset(repeat);
    if (!failure->rows_before) return;
    repeat->file = (size_t)(failure->file - files->list.items);
    repeat->offset = failure->row_offset;
    repeat->ways = describe(files, layout, repeat->file);
    repeat->way_count = schema->child_count;
    for (size_t i = 0; repeat->ways && i < schema->child_count; i++) {
        nl_map_entry *entry = nl_map_put(&repeat->by_name, nl_view_str(schema->children[i]->name), NULL);
        if (!entry) return;
        entry->pointer = &repeat->ways[i];
    }
    if (repeat->ways) repeat->rows = failure->rows_before;
}

static bool gives_same_values(const way *then, const way *now)
{
    bool same = nl_view_equal(nl_buf_view(&then->fixed), nl_buf_view(&now->fixed)) &&
                then->choices.len == now->choices.len;
    for (size_t i = 0; same && i < now->choices.len; i++)
        same = !then->choices.data[i] || then->choices.data[i] == now->choices.data[i];
    return same;
}

void nl_input_repeat_compare(nl_input_repeat *repeat, const nl_input_files *files,
                             const nl_input_layout *layout)
{
    const nl_field *schema = layout->schema.fields;
    if (!repeat->rows) return;
    way *ways = describe(files, layout, repeat->file);
    repeat->columns = calloc(schema->child_count + 1, sizeof *repeat->columns);
    if (!ways || !repeat->columns) repeat->rows = 0;
    for (size_t i = 0; repeat->rows && i < schema->child_count; i++) {
        const nl_map_entry *then = nl_map_find(&repeat->by_name, nl_view_str(schema->children[i]->name));
        repeat->columns[i].same = then && gives_same_values(then->pointer, &ways[i]);
    }
    free_ways(ways, schema->child_count);
}

static bool is_skipped(const nl_input_repeat *repeat, const nl_conversion *whole, size_t member)
{
    int child = member < whole->member_count ? whole->members[member].child : -1;
    return child >= 0 && repeat->columns[child].skipped;
}

bool nl_input_repeat_plan(const nl_input_repeat *repeat, const nl_conversion *whole, nl_arena *arena,
                          nl_conversion *out)
{
    *out = *whole;
    out->members = NL_ARENA_NEW(arena, nl_conversion_member, whole->member_count);
    for (size_t i = 0; out->members && i < whole->member_count; i++) {
        out->members[i] = whole->members[i];
        if (is_skipped(repeat, whole, i)) out->members[i].child = NL_MEMBER_EXCLUDED;
    }
    return out->members;
}

void nl_input_repeat_tally(const nl_input_repeat *repeat, const nl_conversion *whole, nl_csv_tally *tally)
{
    nl_csv_tally kept = {.shapes = tally->shapes};
    kept.seen[NL_CSV_NEEDLESS_QUOTES] = tally->seen[NL_CSV_NEEDLESS_QUOTES];
    for (size_t i = 0; i < kept.shapes.len; i++)
        if (!is_skipped(repeat, whole, i)) kept.shapes.data[i] = 0;
    *tally = kept;
}

void nl_input_repeat_reset(nl_input_repeat *repeat)
{
    free_ways(repeat->ways, repeat->way_count);
    nl_map_free(&repeat->by_name);
    free(repeat->columns);
    *repeat = (nl_input_repeat){0};
}

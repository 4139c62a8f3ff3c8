/* All rows of a leaf, from where it stands. */
#include "base/prefault.h"
#include "formats/parquet/bits.h"
#include "formats/parquet/leaf_state.h"

/* A few bytes of levels can claim billions of nulls, and a row cannot be split. */
#define MAX_ROW_VALUES ((size_t)1 << 26)

static nilas_status damaged_levels(nilas_error *err)
{
    return nl_fail(err, NILAS_CORRUPT, "a page's levels are damaged or cut short");
}

nilas_status nl_pq_leaf_open(const nl_parquet_reader *reader, size_t group, const nl_pq_node *node,
                             const nl_pq_span *loaded, nl_pq_leaf **out, nilas_error *err)
{
    nl_pq_leaf *leaf = calloc(1, sizeof *leaf);
    NL_TRY_ALLOC(leaf);
    leaf->node = leaf->decoder.leaf = node;
    leaf->chunk_left = nl_pq_chunk_at(reader, group, node)->value_count;
    leaf->rows = leaf->rows_left = reader->groups.items[group].rows;
    leaf->reader = reader;
    leaf->group = group;
    nl_pq_node_path(node, leaf->path);
    for (size_t i = 0; i < node->depth; i++) leaf->element_def[leaf->path[i]->rep] = leaf->path[i]->slot_def;
    nilas_status status = nl_pq_pages_start(&leaf->pages, reader, group, node, loaded, err);
    if (status == NILAS_OK)
        *out = leaf;
    else
        nl_pq_leaf_close(leaf);
    return status;
}

void nl_pq_leaf_close(nl_pq_leaf *leaf)
{
    if (!leaf) return;
    nl_pq_pages_end(&leaf->pages);
    nl_pq_decoder_end(&leaf->decoder);
    free(leaf->verdicts);
    free(leaf);
}

nilas_status nl_pq_leaf_count_page(nl_pq_leaf *leaf, size_t count, nilas_error *err)
{
    if ((int64_t)count > leaf->chunk_left)
        return nl_fail(err, NILAS_CORRUPT, "its pages hold more values than the footer says");
    leaf->chunk_left -= (int64_t)count;
    return NILAS_OK;
}

nilas_status nl_pq_leaf_next_page(nl_pq_leaf *leaf, nilas_error *err)
{
    nl_pq_page page;
    NL_TRY(nl_pq_pages_next(&leaf->pages, &page, err));
    if (leaf->node->field->kind != NL_UNKNOWN && (page.count || page.is_dictionary))
        NL_TRY(nl_pq_decoder_start(&leaf->decoder, &page, err));
    if (page.is_dictionary) return NILAS_OK;
    NL_TRY(nl_pq_leaf_count_page(leaf, page.count, err));
    leaf->reps = nl_pq_runs_of(page.reps, nl_pq_bit_width(leaf->node->rep));
    leaf->defs = nl_pq_runs_of(page.defs, nl_pq_bit_width(leaf->node->def));
    leaf->page_left = page.count;
    return NILAS_OK;
}

nilas_status nl_pq_leaf_flat_levels(nl_pq_leaf *leaf, nl_pq_levels *step, nilas_error *err)
{
    uint8_t highest = leaf->node->def;
    step->all_defined = !highest || nl_pq_runs_skip_equal(&leaf->defs, step->count, highest);
    if (step->all_defined || nl_pq_runs_read_bytes(&leaf->defs, step->defs, step->count, highest + 1U))
        return NILAS_OK;
    return damaged_levels(err);
}

/* Shortens the step so that at most *rows rows start in it, and sets *rows to how many do. */
static nilas_status read_repeated_levels(nl_pq_leaf *leaf, nl_pq_levels *step, size_t *rows, nilas_error *err)
{
    const nl_pq_node *node = leaf->node;
    nl_pq_runs ahead = leaf->reps;
    if (!nl_pq_runs_read_bytes(&ahead, step->reps, step->count, node->rep + 1U)) return damaged_levels(err);
    size_t count = 0;
    size_t started = 0;
    for (; count < step->count && started + !step->reps[count] <= *rows; count++)
        started += !step->reps[count];
    if (count == step->count)
        leaf->reps = ahead;
    else
        nl_pq_runs_read_bytes(&leaf->reps, step->reps, count, node->rep + 1U);
    if (!nl_pq_runs_read_bytes(&leaf->defs, step->defs, count, node->def + 1U)) return damaged_levels(err);
    /* An entry can only continue a list that has an element both here and just before. */
    bool broken = false;
    uint8_t last_def = leaf->last_def;
    for (size_t i = 0; i < count; last_def = step->defs[i++])
        broken |= NL_MIN(last_def, step->defs[i]) < leaf->element_def[step->reps[i]];
    leaf->last_def = last_def;
    step->count = count;
    step->all_defined = false;
    *rows = started;
    return broken ? damaged_levels(err) : NILAS_OK;
}

/* Keeps the definition levels of the entries that start a row of `node`; returns them. */
static const uint8_t *slot_levels(const nl_pq_leaf *leaf, const nl_pq_node *node, const nl_pq_levels *step,
                                  uint8_t *scratch, size_t *out_count)
{
    *out_count = step->count;
    if (!leaf->node->rep) return step->all_defined ? NULL : step->defs;
    size_t count = 0;
    uint8_t rep = node->rep;
    uint8_t slot_def = node->slot_def;
    for (size_t i = 0; i < step->count; i++) {
        scratch[count] = step->defs[i];
        count += (step->reps[i] <= rep) & (step->defs[i] >= slot_def);
    }
    *out_count = count;
    return scratch;
}

/* Adds `count` rows to `column`. `defs` is NULL when all have values. A required field has no nulls even
 * under a null struct, and a bitmap is kept only from the first null on. */
static nilas_status add_rows(const nl_pq_node *node, const uint8_t *defs, size_t count, nl_column *column,
                             nilas_error *err)
{
    size_t start = column->length;
    column->length += count;
    if (node->field->required) {
        bool stored_optional = node->def > NL_MAX(node->slot_def, node->parent->def);
        if (defs && stored_optional && memchr(defs, node->def - 1, count))
            return nl_fail(err, NILAS_CORRUPT, "'%s' must have a value, but is null", node->field->name);
        return NILAS_OK;
    }
    if (!count || (!defs && !column->null_count)) return NILAS_OK;
    nl_buf *bits = &column->validity;
    size_t filled = bits->len;
    nl_buf_fill(bits, 0xff, (column->length + 7) / 8 - filled);
    NL_TRY_ALLOC(!bits->failed);
    if (filled > start / 8) bits->data[start / 8] |= (uint8_t)(0xff << start % 8);
    if (defs) column->null_count += count - nl_pq_bits_from_bytes(defs, count, node->def, bits->data, start);
    if (!column->null_count) bits->len = 0;
    return NILAS_OK;
}

static nilas_status add_offsets(const nl_pq_node *list, const nl_pq_levels *step, nl_column *column,
                                nilas_error *err)
{
    NL_TRY_ALLOC(nl_buf_reserve(&column->offsets, step->count * 4 + 4));
    uint32_t *first = (uint32_t *)(void *)(column->offsets.data + column->offsets.len) - 1;
    uint32_t *last = first;
    uint32_t end = *last;
    nl_pq_node at = *list;
    for (size_t i = 0; i < step->count; i++) {
        last += (step->reps[i] <= at.rep) & (step->defs[i] >= at.slot_def);
        *last = end += (step->reps[i] <= at.rep + 1) & (step->defs[i] > at.def);
    }
    column->offsets.len += (size_t)(last - first) * 4;
    return NILAS_OK;
}

static inline void spread(uint8_t *slots, size_t width, const uint8_t *defs, uint8_t def, size_t count,
                          size_t present)
{
    static const uint8_t zeros[16];
    for (size_t i = count; i > present;) {
        bool has_value = defs[--i] == def;
        present -= has_value;
        if (width <= sizeof zeros)
            memmove(slots + i * width, has_value ? slots + present * width : zeros, width);
        else if (has_value)
            memmove(slots + i * width, slots + present * width, width);
        else
            memset(slots + i * width, 0, width);
    }
}

/* Moves the last `present` values of `column` apart, to make slots for the nulls among them. */
static nilas_status make_null_slots(const nl_pq_node *node, const uint8_t *defs, size_t count, size_t present,
                                    nl_column *column, nilas_error *err)
{
    size_t width = nl_pq_slot_width(node);
    uint8_t def = node->def;
    if (!width) {
        uint32_t *gap = nl_buf_extend(&column->offsets, (count - present) * 4);
        NL_TRY_ALLOC(gap);
        uint32_t *starts = gap - present - 1;
        for (size_t i = count; i > present; present -= defs[--i] == def) starts[i] = starts[present];
        return NILAS_OK;
    }
    uint8_t *gap = nl_buf_extend(&column->data, (count - present) * width);
    NL_TRY_ALLOC(gap);
    uint8_t *slots = gap - present * width;
    switch (width) {
    case 1: spread(slots, 1, defs, def, count, present); break;
    case 4: spread(slots, 4, defs, def, count, present); break;
    case 8: spread(slots, 8, defs, def, count, present); break;
    case 16: spread(slots, 16, defs, def, count, present); break;
    default: spread(slots, width, defs, def, count, present);
    }
    return NILAS_OK;
}

static nilas_status add_values(nl_pq_leaf *leaf, const uint8_t *defs, size_t count, const nl_pq_among *among,
                               nl_column *column, nilas_error *err)
{
    if (column->kind == NL_UNKNOWN) {
        column->null_count = column->length += count;
        return NILAS_OK;
    }
    uint16_t defined = 0;
    uint8_t def = leaf->node->def;
    for (size_t i = 0; defs && i < count; i++) defined += defs[i] == def;
    size_t present = defs ? defined : count;
    NL_TRY(nl_pq_decode(&leaf->decoder, among ? among->count : present, among ? among->picks : NULL, present,
                        column, err));
    if (present < count) NL_TRY(make_null_slots(leaf->node, defs, count, present, column, err));
    return add_rows(leaf->node, present < count ? defs : NULL, count, column, err);
}

nilas_status nl_pq_piece_add(nl_pq_leaf *leaf, const nl_pq_levels *step, const nl_pq_among *among,
                             nl_pq_piece *to, nilas_error *err)
{
    uint8_t scratch[NL_PQ_STEP];
    for (size_t depth = 0;; depth++) {
        const nl_pq_node *node = leaf->path[depth];
        nl_column *link = to->links[depth];
        size_t count = 0;
        const uint8_t *defs = slot_levels(leaf, node, step, scratch, &count);
        if (node == leaf->node) return add_values(leaf, defs, count, among, link, err);
        NL_TRY(add_rows(node, defs, count, link, err));
        if (link->kind == NL_LIST) NL_TRY(add_offsets(node, step, link, err));
    }
}

static size_t piece_bytes(const nl_pq_leaf *leaf, const nl_pq_piece *at)
{
    return at->values->data.len + (leaf->node->rep ? at->entries * 4 : 0);
}

bool nl_pq_piece_is_full(const nl_pq_leaf *leaf, const nl_pq_piece *at, size_t max_bytes)
{
    size_t coming = NL_MAX(nl_cursor_left(&leaf->decoder.bytes), leaf->decoder.value_bytes);
    return at->rows && (piece_bytes(leaf, at) >= max_bytes || at->values->data.len + coming > INT32_MAX);
}

void nl_pq_piece_reserve(const nl_pq_piece *at, size_t rows, size_t max_bytes)
{
    nl_buf *buffers[] = {&at->values->data, &at->values->offsets};
    for (size_t i = 0; i < NL_COUNT(buffers) && at->rows < rows; i++) {
        size_t more = buffers[i]->len * (rows - at->rows) / at->rows;
        /* A guess at strings that falls short would cost a copy of them all. */
        bool varies = i == 0 && nl_kind_is_bytes(at->values->kind);
        more = NL_MIN(varies ? more + more / 16 : more, max_bytes);
        if (more && buffers[i]->cap) nl_buf_reserve_to_fill(buffers[i], more);
    }
}

size_t nl_pq_leaf_step(const nl_pq_leaf *leaf, size_t max_bytes)
{
    size_t value_bytes = NL_MAX(NL_MAX(leaf->decoder.value_bytes, nl_field_width(leaf->node->field)), 1);
    return NL_MIN(NL_MIN(leaf->page_left, NL_PQ_STEP), NL_MAX(max_bytes / value_bytes, 1));
}

static nilas_status fill(nl_pq_leaf *leaf, size_t rows, size_t max_bytes, nl_pq_piece *to, nilas_error *err)
{
    bool repeats = leaf->node->rep > 0;
    size_t row_entries = 0;
    nl_pq_levels step;
    while (to->rows < rows || repeats) {
        while (!leaf->page_left && leaf->chunk_left) NL_TRY(nl_pq_leaf_next_page(leaf, err));
        if (!repeats && !to->rows && leaf->page_left >= rows) nl_pq_decoder_lend(&leaf->decoder, to->values);
        if (nl_pq_piece_is_full(leaf, to, max_bytes)) rows = to->rows;
        size_t started = rows - to->rows;
        step.count = nl_pq_leaf_step(leaf, max_bytes);
        if (!repeats) started = step.count = NL_MIN(step.count, started);
        NL_TRY(repeats ? read_repeated_levels(leaf, &step, &started, err)
                       : nl_pq_leaf_flat_levels(leaf, &step, err));
        if (!step.count) break;
        row_entries = started ? 0 : row_entries + step.count;
        if (row_entries > MAX_ROW_VALUES || to->values->data.len > INT32_MAX)
            return nl_fail(err, NILAS_UNSUPPORTED, "one row holds more than %zu values or 2 GiB",
                           MAX_ROW_VALUES);
        NL_TRY(nl_pq_piece_add(leaf, &step, NULL, to, err));
        leaf->page_left -= step.count;
        to->entries += step.count;
        to->rows += started;
        if (to->entries == step.count && started) nl_pq_piece_reserve(to, rows, max_bytes);
    }
    leaf->rows_left -= (int64_t)to->rows;
    if (to->rows < rows) return nl_fail(err, NILAS_CORRUPT, "it has fewer rows than its row group");
    if (!leaf->rows_left && (leaf->page_left || leaf->chunk_left))
        return nl_fail(err, NILAS_CORRUPT, "it has more rows than its row group");
    return NILAS_OK;
}

static nl_column *new_link(const nl_field *field)
{
    if (!nl_kind_is_nested(field->kind)) return nl_column_new(field);
    nl_column *link = nl_batch_new(1, 0);
    if (!link || !nl_kind_has_offsets(field->kind)) return link;
    link->kind = NL_LIST;
    nl_buf_put_u32(&link->offsets, 0);
    if (!link->offsets.failed) return link;
    nl_column_release(link);
    return NULL;
}

static nilas_status pack_booleans(nl_column *column, nilas_error *err)
{
    nl_buf bits = {0};
    NL_TRY_ALLOC(nl_buf_extend(&bits, (column->length + 7) / 8));
    nl_pq_bits_from_bytes(column->data.data, column->length, 1, bits.data, 0);
    nl_buf_free(&column->data);
    column->data = bits;
    return NILAS_OK;
}

nilas_status nl_pq_piece_start(const nl_pq_leaf *leaf, nl_pq_piece *piece, nilas_error *err)
{
    nl_column **slot = &piece->links[0];
    for (size_t depth = 0; slot; depth++) {
        NL_TRY_ALLOC(*slot = piece->links[depth] = piece->values = new_link(leaf->path[depth]->field));
        slot = piece->values->children;
    }
    return NILAS_OK;
}

nilas_status nl_pq_piece_end(nl_pq_piece *piece, nilas_status status, nl_column **out, nilas_error *err)
{
    if (status == NILAS_OK && piece->values->kind == NL_BOOL) status = pack_booleans(piece->values, err);
    if (status == NILAS_OK)
        *out = piece->links[0];
    else
        nl_column_release(piece->links[0]);
    return status;
}

nilas_status nl_pq_leaf_read(nl_pq_leaf *leaf, size_t rows, size_t max_bytes, nl_column **out,
                             nilas_error *err)
{
    nl_pq_piece built = {0};
    nilas_status status = nl_pq_piece_start(leaf, &built, err);
    if (status == NILAS_OK) status = fill(leaf, rows, max_bytes, &built, err);
    return nl_pq_piece_end(&built, status, out, err);
}

bool nl_pq_leaf_holds_rest(const nl_pq_leaf *leaf)
{
    size_t width = nl_pq_slot_width(leaf->node);
    return !leaf->chunk_left && !leaf->node->rep && width &&
           leaf->page_left * width <= nl_cursor_left(&leaf->decoder.bytes);
}

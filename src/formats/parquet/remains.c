#include "formats/parquet/remains.h"

#include "base/arena.h"
#include "base/map.h"
#include "formats/parquet/encode.h"

typedef struct old_file {
    const char *location;
    nl_file *open;
} old_file;

typedef struct old_chunk {
    /* Its bounds and page marks are in the arena. Its other buffers have a length, and no bytes. */
    nl_pq_encoded model;
    int64_t offset;
} old_chunk;

struct nl_pq_old_group {
    const old_file *file;
    size_t rows;
    old_chunk *chunks;
};

typedef struct old_column {
    const nl_field *field;
    size_t first_leaf;
    bool taken;
} old_column;

typedef struct attempt {
    nl_arena arena;
    nl_field *schema;
    nl_map columns; /* By name; only once it is held. */
    NL_VEC(old_file *) files;
    NL_VEC(nl_pq_old_group) groups;
    bool given_up;
    bool held;
} attempt;

struct nl_parquet_remains {
    nl_ctx *ctx;
    attempt now;
    attempt before;
    bool copies;       /* Some column is taken. */
    size_t next_group; /* Of `before`, */
    size_t next_row;   /* and in that group. */
};

static void clear(attempt *one)
{
    for (size_t i = 0; i < one->files.len; i++) nl_file_close(one->files.items[i]->open);
    free((void *)one->files.items);
    free(one->groups.items);
    nl_map_free(&one->columns);
    nl_field_free(one->schema);
    nl_arena_free(&one->arena);
    *one = (attempt){0};
}

static void give_up(attempt *one)
{
    clear(one);
    one->given_up = true;
}

nl_parquet_remains *nl_parquet_remains_new(nl_ctx *ctx)
{
    nl_parquet_remains *remains = calloc(1, sizeof *remains);
    if (remains) remains->ctx = ctx;
    return remains;
}

void nl_parquet_remains_free(nl_parquet_remains *remains)
{
    if (!remains) return;
    clear(&remains->now);
    clear(&remains->before);
    free(remains);
}

static size_t count_leaves(const nl_field *field)
{
    size_t count = !field->child_count;
    for (size_t i = 0; i < field->child_count; i++) count += count_leaves(field->children[i]);
    return count;
}

void nl_pq_remains_note_file(nl_parquet_remains *remains, const char *location, const nl_field *schema)
{
    attempt *now = &remains->now;
    if (now->given_up) return;
    if (!now->schema) now->schema = nl_field_copy(schema);
    old_file *file = NL_ARENA_NEW(&now->arena, old_file, 1);
    if (file) file->location = nl_arena_str(&now->arena, location);
    if (!now->schema || now->arena.failed || now->files.len == NL_MAX_REMAINING_FILES ||
        !NL_VEC_PUSH(&now->files, file))
        give_up(now);
}

static nl_buf length_of(const nl_buf *buf)
{
    return (nl_buf){.len = buf->len};
}

static nl_buf kept_in(nl_arena *arena, const nl_buf *buf)
{
    return (nl_buf){(uint8_t *)nl_arena_copy(arena, buf->data, buf->len), buf->len};
}

static nl_pq_encoded model_of(const nl_pq_encoded *chunk, nl_arena *arena)
{
    const nl_pq_indexes *indexes = &chunk->indexes;
    nl_pq_encoded model = *chunk;
    model.pages = length_of(&chunk->pages);
    model.bounds.lower = kept_in(arena, &chunk->bounds.lower);
    model.bounds.upper = kept_in(arena, &chunk->bounds.upper);
    model.indexes.bloom_filter = length_of(&indexes->bloom_filter);
    model.indexes.column_index = length_of(&indexes->column_index);
    model.indexes.offset_index = length_of(&indexes->offset_index);
    model.indexes.page_filters = length_of(&indexes->page_filters);
    nl_pq_page_mark *marks = NL_ARENA_NEW(arena, nl_pq_page_mark, indexes->pages.len);
    for (size_t i = 0; marks && i < indexes->pages.len; i++) marks[i] = indexes->pages.items[i];
    model.indexes.pages.items = marks;
    return model;
}

void nl_pq_remains_note_group(nl_parquet_remains *remains, const nl_pq_encoded *chunks, size_t rows,
                              int64_t offset)
{
    attempt *now = &remains->now;
    if (now->given_up) return;
    size_t count = count_leaves(now->schema);
    nl_pq_old_group group = {now->files.items[now->files.len - 1], rows,
                             NL_ARENA_NEW(&now->arena, old_chunk, count)};
    for (size_t i = 0; group.chunks && i < count; offset += (int64_t)chunks[i++].pages.len)
        group.chunks[i] = (old_chunk){model_of(&chunks[i], &now->arena), offset};
    if (now->arena.failed || now->arena.total_bytes > remains->ctx->memory_bytes / 8 ||
        !NL_VEC_PUSH(&now->groups, group))
        give_up(now);
}

static bool index_columns(attempt *one)
{
    for (size_t i = 0, leaf = 0; i < one->schema->child_count; i++) {
        const nl_field *field = one->schema->children[i];
        old_column *column = NL_ARENA_NEW(&one->arena, old_column, 1);
        nl_map_entry *entry = column ? nl_map_put(&one->columns, nl_view_str(field->name), NULL) : NULL;
        if (!entry) return false;
        *column = (old_column){field, leaf};
        entry->pointer = column;
        leaf += count_leaves(field);
    }
    return true;
}

static old_column *find_column(const nl_parquet_remains *remains, const char *name)
{
    const nl_map_entry *entry = nl_map_find(&remains->before.columns, nl_view_str(name));
    return entry ? entry->pointer : NULL;
}

void nl_parquet_remains_hold(nl_parquet_remains *remains)
{
    attempt *now = &remains->now;
    now->held = now->schema && index_columns(now);
    for (size_t i = 0; now->held && i < now->files.len; i++) {
        old_file *file = now->files.items[i];
        now->held = nl_file_open(remains->ctx, file->location, &file->open, NULL) == NILAS_OK;
    }
}

uint64_t nl_parquet_remains_turn(nl_parquet_remains *remains)
{
    if (!remains->now.held) clear(&remains->now);
    clear(&remains->before);
    *remains = (nl_parquet_remains){remains->ctx, .before = remains->now};
    uint64_t rows = 0;
    for (size_t i = 0; i < remains->before.groups.len; i++) rows += remains->before.groups.items[i].rows;
    return rows;
}

/* Which members are required decides the levels that are stored. */
static bool is_stored_alike(const nl_field *a, const nl_field *b)
{
    bool alike = a->required == b->required;
    for (size_t i = 0; alike && i < a->child_count; i++)
        alike = is_stored_alike(a->children[i], b->children[i]);
    return alike;
}

bool nl_parquet_remains_take(nl_parquet_remains *remains, const nl_field *column)
{
    old_column *old = find_column(remains, column->name);
    if (!old || !nl_field_same_type(old->field, column) || !is_stored_alike(old->field, column)) return false;
    remains->copies = old->taken = true;
    return true;
}

void nl_pq_remains_pair(const nl_parquet_remains *remains, const nl_field *schema, ptrdiff_t *out)
{
    for (size_t i = 0; i < schema->child_count; i++) {
        const old_column *old = find_column(remains, schema->children[i]->name);
        for (size_t leaf = 0, count = count_leaves(schema->children[i]); leaf < count; leaf++)
            *out++ = old && old->taken ? (ptrdiff_t)(old->first_leaf + leaf) : -1;
    }
}

size_t nl_parquet_remains_due(const nl_parquet_remains *remains)
{
    if (!remains || !remains->copies || remains->next_group == remains->before.groups.len) return 0;
    return remains->before.groups.items[remains->next_group].rows - remains->next_row;
}

const nl_pq_old_group *nl_pq_remains_advance(nl_parquet_remains *remains, size_t rows)
{
    const nl_pq_old_group *group = &remains->before.groups.items[remains->next_group];
    remains->next_row += rows;
    if (remains->next_row < group->rows) return group;
    remains->next_group++;
    remains->next_row = 0;
    return group;
}

/* Fills `out` with as many bytes as `model` had, from *offset, and moves that on. */
static nilas_status read_back(nl_file *file, int64_t *offset, const nl_buf *model, nl_buf *out,
                              nilas_error *err)
{
    if (model->len) NL_TRY(nl_file_read_append(file, (uint64_t)*offset, model->len, out, err));
    *offset += (int64_t)model->len;
    return NILAS_OK;
}

nilas_status nl_pq_remains_read(const nl_pq_old_group *group, size_t leaf, nl_pq_encoded *out,
                                nilas_error *err)
{
    const nl_pq_encoded *model = &group->chunks[leaf].model;
    const nl_pq_indexes *indexes = &model->indexes;
    nl_file *file = group->file->open;
    *out = *model;
    out->pages = (nl_buf){0};
    out->indexes = (nl_pq_indexes){0};
    for (size_t i = 0; i < indexes->pages.len; i++)
        NL_TRY_ALLOC(NL_VEC_PUSH(&out->indexes.pages, indexes->pages.items[i]));
    int64_t offset = group->chunks[leaf].offset;
    NL_TRY(read_back(file, &offset, &model->pages, &out->pages, err));
    offset = indexes->offset;
    NL_TRY(read_back(file, &offset, &indexes->bloom_filter, &out->indexes.bloom_filter, err));
    NL_TRY(read_back(file, &offset, &indexes->column_index, &out->indexes.column_index, err));
    offset += (int64_t)indexes->offset_index.len; /* Made anew for the chunk's new place. */
    return read_back(file, &offset, &indexes->page_filters, &out->indexes.page_filters, err);
}
